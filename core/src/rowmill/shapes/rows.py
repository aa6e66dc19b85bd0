"""`RowTransform`: turns each row into one row, no row or several."""

from abc import abstractmethod
from collections.abc import Iterator

from rowmill.contracts.context import Context
from rowmill.contracts.transform import Step, Transform
from rowmill.data.batch import Batch
from rowmill.data.schema import Schema
from rowmill.data.values import Row, own_row


class RowTransform(Transform):
    """Transforms one row at a time. It gets a copy of each row, which it may change."""

    @abstractmethod
    def apply(self, row: Row) -> Row | list[Row] | Iterator[Row] | None:
        """Return a row, None to filter it out, or a list or iterator of rows."""

    def output(self, schema: Schema) -> Schema:
        """Describe the results. The default is an open schema, which promises nothing."""
        return schema.opened()

    def bind(self, schema: Schema, context: Context) -> Step:
        """Return the step for one table. Subclasses need not override this."""
        return _RowStep(self, schema, context)


class _RowStep(Step):
    def __init__(self, transform: RowTransform, schema: Schema, context: Context) -> None:
        self.schema = transform.output(schema)
        self._apply = transform.apply
        self._context = context

    def apply(self, batch: Batch) -> Batch:
        apply = self._apply
        # Rows made from columns are new; documents may be shared with the source or a sibling.
        rows = batch.documents() if batch.is_columnar else map(own_row, batch.documents())
        results: list[Row] = []
        origins: list[int] = []
        for index, row in enumerate(rows):
            try:
                result = apply(row)
                if type(result) is not dict and isinstance(result, list | Iterator):
                    many = [own_row(each) for each in result]
                    results += many
                    origins += [index] * len(many)
                elif result is not None:
                    results.append(own_row(result))
                    origins.append(index)
            except (Exception, SystemExit) as error:  # caught here so no row is passed twice
                self._context.reject(batch, index, error)
        if origins != list(range(len(batch))):
            batch = batch.take(origins)
        return batch.with_documents(self.schema, results)
