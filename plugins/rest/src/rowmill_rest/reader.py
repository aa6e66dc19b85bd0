"""The `rest` source's reader, which turns pages into batches."""

from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from rowmill import BATCH_ROWS, BadRowError, Batch, Context, Demand, Reader, Row, Schema
from rowmill.toolkit import Lookback, encode_json
from rowmill_rest.client import Client, with_params
from rowmill_rest.options import RestOptions
from rowmill_rest.paging import Page, pages


class RestReader(Reader):
    repeatable = True

    def __init__(self, source: RestOptions, context: Context) -> None:
        self._source, self._context = source, context
        self._client = Client(source, context)
        table = source.table or PurePosixPath(self._client.first.path).stem or "records"
        self._schema = Schema(table, key=source.key, open=True)
        self.schemas = [self._schema]
        self.resumes = source.incremental is not None
        self._passes: dict[int, Lookback] = {}
        self._pass_count = 0
        self._window: Lookback | None = None

    def partitions(self, demand: Demand) -> list[int]:
        self._pass_count += 1
        if options := self._source.incremental:
            request = f"{self._client.without_secrets(self._client.first)} {self._source.records}"
            self._passes[self._pass_count] = Lookback(
                demand,
                self._schema.table,
                options.cursor,
                request=request,
                parameter=options.param,
                seconds=options.lookback_seconds,
                values=options.lookback_values,
            )
        return [self._pass_count]

    def read(self, partition: int) -> Iterator[Batch]:
        first = self._client.first
        window = self._window = self._passes.pop(partition) if self.resumes else None
        if window and (options := self._source.incremental):
            after = window.after or options.start
            first = with_params(first, {} if after is None else {options.param: str(after)})
        last: set[bytes] = set()
        for page in pages(self._client, self._source, first):
            self._context.count("pages")
            repeats: set[int] = set()
            if self._source.key and page.records:
                # A record that is inserted during the paging pushes others onto the next page.
                texts = list(map(encode_json, page.records))
                repeats = {n for n, text in enumerate(texts, start=1) if text in last}
                last = set(texts)
            yield from self._batches(page, repeats, window)

    def _batches(self, page: Page, repeats: set[int], window: Lookback | None) -> Iterator[Batch]:
        place = f"{self._schema.table}, {page}, record"
        rows: list[Row] = []
        numbers: list[int] = []
        for number, record in enumerate(page.records, start=1):
            try:
                if type(record) is not dict:
                    raise BadRowError("the record is not a JSON object; check 'records'")
                if number in repeats:
                    self._context.count("repeats of the page before left out")
                elif window is None or window.is_new(record):
                    rows.append(record)
                    numbers.append(number)
            except BadRowError as error:
                self._context.reject_unread(self._schema.table, f"{place} {number}", error)
        for start in range(0, len(rows), BATCH_ROWS):
            cut = slice(start, start + BATCH_ROWS)
            yield Batch.from_documents(self._schema, rows[cut]).located(place, numbers[cut])

    def position(self) -> Any:
        return self._window.position() if self._window else None

    def describe(self, position: Any) -> Mapping[str, str]:
        return Lookback.describe(position)

    def close(self) -> None:
        self._client.close()
