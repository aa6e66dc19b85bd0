"""What a commit does to a folder: which files it adds, keeps and replaces."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from rowmill import Context, JobError, RunError, Schema, Start
from rowmill.toolkit import RESET_ADVICE
from rowmill_files import manifest, paths
from rowmill_files.folder import Folder, unlisted_part_error
from rowmill_files.folder_checkpoint import FolderCheckpoint
from rowmill_files.manifest import FileSeries, Journal, Manifest, Move, TableEntry
from rowmill_files.parts import Output, Receipt, StagedLoad

Mode = Literal["replace", "append"]


class FolderLoad(StagedLoad):
    """Several jobs may share a folder: each file belongs to the job that wrote it."""

    def __init__(
        self,
        output: Output,
        folder: Folder[Any],
        schemas: Sequence[Schema],
        context: Context,
        *,
        suffix: str,
        mode: Mode | None,
    ) -> None:
        super().__init__(output, folder.staging)
        self._folder = folder
        self._schemas = {schema.table: schema for schema in schemas}
        self._format = suffix
        self._suffix = suffix + paths.GZIP_SUFFIX * output.gzip
        self._mode = mode
        self._job = context.job
        self._start = Start.FULL
        self._has_committed = False
        self._replaced: set[str] = set()
        self.checkpoints = self._checkpoint = FolderCheckpoint(folder, self._schemas, context)
        current = folder.committed()
        if self._checkpoint.find_in(current):
            # RESET passes the most checks. `start` checks again once the real value is known.
            self._start = Start.RESET
        self._check(current)
        self._check_files()
        first = manifest.part_name(1, self._suffix)
        self.locations = sorted(
            str((folder.table_path(table) / name).resolve())
            for table in self._schemas
            for name in {"", first, *current.sizes(table)}
        )

    def start(self, start: Start, *, reconciles: bool) -> None:
        super().start(start, reconciles=reconciles)
        self._start = (
            Start.RESET if start is Start.FIRST and self._checkpoint.files_were_removed else start
        )
        if self._has_committed:
            return
        if start is Start.RESUME and (resume_problem := self._checkpoint.resume_problem):
            raise JobError(f"{resume_problem}; undo that, or {RESET_ADVICE}")
        self._check(self._folder.committed())

    def leftovers(self, schema: Schema) -> str | None:
        kept = self._kept(schema.table, self._folder.committed().series(schema.table))
        if not any(series.job == self._job for series in kept):
            return None
        place = paths.display_name(self._folder.table_path(schema.table))
        return f"its files in {place} would stay; run 'rowmill reset' to have them replaced"

    def recover(self) -> None:
        with paths.errors_named(self._output.name):
            self._folder.recover(self._schemas)

    def begin(self) -> None:
        with paths.errors_named(self._output.name):
            self._folder.begin()

    def commit(self, receipts: Sequence[Receipt], context: Context) -> None:
        filled = {receipt.table for receipt in receipts}
        self._replaced = {receipt.table for receipt in receipts if receipt.replaces}
        staged: dict[str, Path] = {}

        def staged_file(table: str) -> Path:
            if table not in staged:
                path = self._folder.staging / str(len(staged))
                staged[table] = self._output.combine_parts(
                    self._schemas[table], receipts, path, context
                )
            return staged[table]

        with paths.errors_named(self._output.name):
            for table in filled:
                staged_file(table)
            # The files are listed only once, or each later round would be slower.
            if not self._has_committed:
                self._check_files()
            self._folder.publish(lambda current: self._revised(current, filled, staged_file))
        self._folder.end()
        if not self._has_committed:
            self._note(context)
        self._checkpoint.mark_committed()
        self._has_committed = True

    def abort(self) -> None:
        self._folder.end()

    def _kept(self, table: str, old: Sequence[FileSeries]) -> list[FileSeries]:
        """Choose the earlier files of a table that stay."""
        start = Start.RESET if table in self._replaced else self._start
        if start is Start.RESUME or (self._mode == "append" and start is not Start.RESET):
            return list(old)
        if self._mode == "replace" or start is Start.FULL:
            return []
        return [series for series in old if series.job != self._job]

    def _check(self, current: Manifest) -> None:
        is_settled = self._start is not Start.FULL and self._checkpoint.find_in(current)
        for table in self._schemas:
            place, old = paths.display_name(self._folder.table_path(table)), current.series(table)
            others = {series.job for series in old} - {self._job}
            if others and self._mode is None and not is_settled:
                raise JobError(
                    f"{place} was written by the job {min(others)!r}; choose another folder, "
                    "or set 'mode' to replace or append"
                )
            if any(
                paths.format_suffix(Path(s.first)) != self._format for s in self._kept(table, old)
            ):
                remedy = "run 'rowmill reset'" if self._start is Start.RESUME else "replace"
                raise JobError(f"{place} holds another format; choose another folder, or {remedy}")

    def _check_files(self) -> None:
        for table, names in self._folder.unlisted_parts(self._schemas).items():
            for name in sorted(names):
                if paths.format_suffix(Path(name)) == self._format:
                    raise unlisted_part_error(self._folder.table_path(table) / name)

    def _revised(
        self, current: Manifest, filled: Collection[str], staged_file: Callable[[str], Path]
    ) -> Journal:
        self._check(current)
        tables, moves = dict(current.tables), []
        for table, schema in self._schemas.items():
            old = current.series(table)
            kept = self._kept(table, old)
            if kept and len(kept) == len(old) and table not in filled:
                continue
            replaced = () if len(kept) == len(old) else tuple(s for s in old if s not in kept)
            name, staged = self._folder.next_name(old, kept, self._suffix), staged_file(table)
            added = FileSeries(self._job, name, (staged.stat().st_size,))
            if kept and kept[-1].is_followed_by(self._job, name):
                last = kept.pop()
                added = FileSeries(self._job, last.first, last.sizes + added.sizes)
            tables[table] = TableEntry(self._output.written(schema).key, (*kept, added))
            moves.append(Move(f"{staged.parent.name}/{staged.name}", table, name, replaced))
        return self._checkpoint.journal(current, tables, moves)

    def _note(self, context: Context) -> None:
        if self._checkpoint.files_were_removed:
            context.note("its earlier files were removed, so it started over")
        if self._start is Start.RESUME and self._mode == "replace":
            context.note("the new rows were appended; 'replace' applies to a first load or a reset")
        # The rows are already published, so a failure here must not fail the run.
        with suppress(OSError, RunError):
            published = self._folder.committed()
            for name, table in published.tables.items():
                place = paths.display_name(self._folder.table_path(name))
                if name in self._schemas:
                    if others := self._folder.present(name) - manifest.names(table.files):
                        context.note(f"{place} also holds {len(others)} file(s) from elsewhere")
                elif len(self._kept(name, table.files)) < len(table.files) and any(
                    series.job == self._job for series in table.files
                ):
                    context.note(f"{place} was not part of this output, and stays as it was")
