"""Finding signs of further pages in a response, such as `has_more` or a `next` link."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any, Final, NamedTuple

_ROWS: Final = "(pages?|results?|records?|items?|rows|data|entries|elements|hits|values|batch)"
_POINTER: Final = "(url|uri|link|href|path|cursor|token|offset|marker|key|id|number|num|params)"


class _Names(NamedTuple):
    """The usual names of one paging field, without letter case and punctuation."""

    anywhere: str
    near: str = "(?!)"
    """Ambiguous names, which count only beside the records or within a paging object."""


_MORE: Final = _Names(
    f"(has|have|is|are)(more|next|another|additional){_ROWS}?(available)?|istruncated"
    f"|more{_ROWS}(available|exists?|remaining)?|(more|next(page)?)(available|exists)",
    "more|truncated|exceededtransferlimit",
)
_END: Final = _Names(
    f"is(last|final){_ROWS}?|(last|final)(page|batch)|endof(stream|list|{_ROWS})|nomore{_ROWS}?",
    "last|final|eof|(is)?(end|done|complete|finished)",
)
_NEXT: Final = _Names(
    f"(odata)?next{_ROWS}?(start)?{_POINTER}?|(continuation|continue){_POINTER}|continuation"
    "|lastevaluatedkey",
    "continue",
)
# Some APIs send a cursor on the last page too, so any other sign overrides these.
_CURSOR: Final = _Names(
    f"(after|end|forward|scroll|resume)(cursor|token)|after{_POINTER}|scrollid|cursor(after|next)"
    "|(page|paging|pagination)(token|cursor|key)|(starting|start|search)after|nextcursormark",
    "after|cursor|marker|bookmark",
)
_OFFSET: Final = _Names("offset")
_TOTAL: Final = _Names(f"total(count|size|(?!page){_ROWS}(count)?)?|odatacount|numfound|nbhits")
_COUNT: Final = _Names("(?!)", f"((?!page){_ROWS})?count|resultsizeestimate")
_TOTAL_PAGES: Final = _Names("totalpages?(count)?|(page|pages)count|lastpage|(num|nb)(berof)?pages")
_PAGES: Final = _Names("(?!)", "pages")
_REMAINING: Final = _Names(f"remaining{_ROWS}|{_ROWS}remaining", "remaining")
_VERDICT: Final = _Names("(?!)", "errors?|message|msg|detail|fault|status|code|ok|success")

_PAGING: Final = re.compile("meta|pag(e|ing|inat)|cursor|link|^(info|response|result|continue)$")
_ABOUT_PAGING: Final = re.compile("pag(e|ing|inat)|cursor|token|next|prev|total|count|limit|offset")
_HEADER_PREFIX: Final = re.compile("^x-(wp-|pagination-)?", re.IGNORECASE)
_YES, _NO = ("true", "yes", "y", "1"), ("false", "no", "n", "0")


class _Member(NamedTuple):
    path: tuple[str, ...]
    folded: str
    value: Any
    is_near: bool


class Signs:
    """The signs in one response. Methods return only well-known names, which cannot be data."""

    def __init__(self, body: Any, records: str | None, headers: Mapping[str, str]) -> None:
        self._body = list(_members(body, (), records, is_paging=False))
        self._headers = [
            _Member((name,), _folded(_HEADER_PREFIX.sub("", name)), value, True)
            for name, value in headers.items()
        ]

    def _named(self, names: _Names) -> Iterator[_Member]:
        for each in (*self._body, *self._headers):
            pattern = f"{names.anywhere}|{names.near}" if each.is_near else names.anywhere
            if re.fullmatch(pattern, each.folded):
                yield each

    def _flags(self, *, more: bool) -> list[_Member]:
        found = [
            each
            for each in self._named(_MORE)
            if each.value is not None and _is_set(each.value) is more
        ]
        for each in self._named(_END):
            word = str(each.value).lower()
            is_page_number = word.isdecimal() and not each.folded.startswith("is")
            if word in (_NO if more else _YES) and not is_page_number:
                found.append(each)
        return found

    def _numbers(self, *kinds: _Names) -> Iterator[tuple[_Member, Decimal]]:
        for each in (each for names in kinds for each in self._named(names)):
            value = each.value.get("value") if type(each.value) is dict else each.value
            if type(value) in (int, str) and str(value).isdecimal():
                yield each, Decimal(str(value))

    def flag(self) -> str | None:
        """Find a truth value such as `has_more: true` or `isLast: false`."""
        return _first(self._flags(more=True))

    def total_beyond(self, records: int) -> str | None:
        return _first([each for each, total in self._numbers(_TOTAL) if total > records])

    def denies_more(self) -> bool:
        return any(each.is_near for each in self._flags(more=False))

    def is_complete(self, records: int) -> bool:
        totals = [total for each, total in self._numbers(_TOTAL) if each.is_near]
        return self.denies_more() or records in totals

    def more(self, records: int, pages: int) -> str | None:
        """Find a certain sign of more, given the counts of records and pages (0 if unknown)."""
        signs = [each for each, last in self._numbers(_TOTAL_PAGES) if 0 < pages < last]
        if not self.denies_more():
            signs += (each for each in self._named(_NEXT) if _is_set(each.value))
            # An offset that is no number is a cursor.
            texts = (each for each in self._named(_OFFSET) if type(each.value) is str)
            signs += (each for each in texts if each.value and not each.value.isdecimal())
        return self.flag() or _first(signs) or self.total_beyond(records)

    def hint(self, records: int) -> str | None:
        """Find a weak sign of more, which counts only on a first page that has records."""
        if not records or self.is_complete(records):
            return None
        limits = ((_COUNT, records), (_PAGES, 1), (_REMAINING, 0))
        signs = [each for names, most in limits for each, n in self._numbers(names) if n > most]
        if not any(each.is_near for each in self._named(_NEXT)):  # or it is there, and empty
            cursors = (each for each in self._named(_CURSOR) if type(each.value) is not dict)
            signs += (each for each in cursors if _is_set(each.value))
        return _first(signs)

    def is_empty_page(self, earlier: "Signs | None") -> bool:
        """Say whether a response that lacks the list of records is an empty page, not an error."""
        before = {each.path: each.value for each in earlier._body} if earlier else {}
        new = [each for each in self._body if each.path not in before]
        for each in self._named(_VERDICT):
            is_other = each not in self._headers and each.value != before.get(each.path)
            if is_other and (each.value or each.value is False):
                return False
        if any(type(each.value) is list and (each.value or not earlier) for each in new):
            return False
        if self.denies_more() or any(n == 0 for _, n in self._numbers(_TOTAL, _COUNT)):
            return True
        leaves = (each for each in new if each.value and type(each.value) is not dict)
        return bool(earlier) and all(_ABOUT_PAGING.search(each.folded) for each in leaves)


def _members(
    value: Any, path: tuple[str, ...], records: str | None, *, is_paging: bool
) -> Iterator[_Member]:
    """Yield the response's fields outside the records. Only lists about paging are searched."""
    if records is None or ".".join(path) == records:
        return
    if type(value) is list and is_paging:
        for item in value:
            if type(item) is dict and "next" in (item.get("rel"), item.get("relation")):
                yield _Member((*path, "next"), "next", item.get("href") or item.get("url"), True)
            yield from _members(item, path, records, is_paging=True)
    elif type(value) is dict:
        is_near = is_paging or not path or records.startswith(f"{'.'.join(path)}.")
        for name, item in value.items():
            folded, inner = _folded(name), (*path, name)
            if ".".join(inner) != records:
                yield _Member(inner, folded, item, is_near)
            is_about_paging = bool(_PAGING.search(folded)) or (is_paging and "limit" not in folded)
            yield from _members(item, inner, records, is_paging=is_about_paging)


def _folded(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


def _is_set(value: Any) -> bool:
    if type(value) is dict:
        return any(map(_is_set, value.values()))
    return bool(value) and str(value).lower() not in (*_NO, "null", "none", "-1")


def _first(members: list[_Member]) -> str | None:
    return repr(members[0].path[-1]) if members else None
