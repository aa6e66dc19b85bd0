"""The `rest` source."""

from rowmill import Context, Reader, Source, component
from rowmill_rest.options import RestOptions


@component
class Rest(RestOptions, Source):
    """Read the records of a JSON API, page by page."""

    def open(self, context: Context) -> Reader:
        from rowmill_rest.reader import RestReader

        return RestReader(self, context)
