"""What a statement in the log does to the followed tables. Its text may hold values."""

import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import Final

_TOKEN: Final = re.compile(
    r"""/\*M?!\d*|\*/|/\*.*?\*/|(?:--\s|\#)[^\n]*+|'(?:[^'\\]|\\.)*+'"""
    r"""|(`(?:[^`]|``)*+`|"(?:[^"\\]|""|\\.)*+"|[\w$\x80-\U0010ffff]++|[.,()])""",
    re.DOTALL,
)
_WRITING: Final = {"INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD", "SELECT", "WITH", "DO", "CALL"}
_MODIFIERS: Final = {"OR", "REPLACE", "ONLINE", "IGNORE", "IF", "NOT", "EXISTS"}
_KEEPS_VALUES: Final = re.compile(
    r"(ADD|DROP|RENAME|ALTER) ((UNIQUE|FULLTEXT|SPATIAL) )?(INDEX|KEY)\b|ADD UNIQUE\b"
    r"|(ADD|REORGANIZE|COALESCE|REBUILD|ANALYZE|OPTIMIZE) PARTITION\b|(EN|DIS)ABLE KEYS"
    r"|(ALGORITHM|LOCK|COMMENT|AUTO_INCREMENT|FORCE|ROW_FORMAT|ENGINE)\b|DROP FOREIGN KEY"
    r"|ALTER (COLUMN )?\S+ (SET|DROP) DEFAULT"
)
_LOSES_ROWS: Final = re.compile(
    r"\b((DROP|TRUNCATE|EXCHANGE|CONVERT|DISCARD|IMPORT) (PARTITION|TABLESPACE|TABLE)\b"
    r"|RENAME (?!COLUMN|INDEX|KEY))"
)

Name = tuple[str, str]


class Effect(Enum):
    TRUNCATED = auto()
    REDEFINED = auto()
    """Its rows are as they were, but it has lost an index or a constraint."""
    ALTERED = auto()
    """Its rows may have other columns or values."""
    REPLACED = auto()
    """It may have other rows."""
    WRITTEN = auto()
    """Rows may have been written, and only the statement was logged."""


class Statement:
    """A logged SQL statement. It is not parsed in full, so in doubt a table counts as affected."""

    def __init__(self, text: str, database: str) -> None:
        tokens = [token for token in _TOKEN.findall(text) if token]
        words = [token.upper() for token in tokens]
        if words[:2] == ["SET", "STATEMENT"] and "FOR" in words:
            tokens, words = tokens[words.index("FOR") + 1 :], words[words.index("FOR") + 1 :]
        self._tokens, self._words, self._database = tokens, words, database
        self._verb = words[0] if words else ""
        self._object_at = self._past_modifiers(1)
        self._object = "".join(words[self._object_at : self._object_at + 1])

    def _past_modifiers(self, at: int) -> int:
        while at < len(self._words) and self._words[at] in _MODIFIERS:
            at += 1
        return at

    def _names(self, start: int) -> Iterator[tuple[Name, int]]:
        """Yield each token as a table's name, with where that ends."""
        tokens, at = self._tokens, start
        while at < len(tokens):
            if tokens[at + 1 : at + 2] == ["."] and at + 2 < len(tokens):
                yield (_unquoted(tokens[at]), _unquoted(tokens[at + 2])), (at := at + 3)
            else:
                yield (self._database, _unquoted(tokens[at])), (at := at + 1)

    @property
    def _is_about_tables(self) -> bool:
        return self._object in ("TABLE", "TABLES")

    def may_add_table(self, databases: set[str]) -> bool:
        """Any ALTER may: a table that is being rebuilt can be missing from the catalog's list."""
        return (
            self._is_about_tables
            and self._verb in ("CREATE", "RENAME", "ALTER")
            and any(database in databases for (database, _), _ in self._names(self._object_at))
        )

    def effects(self, tables: "FollowedTables") -> Mapping[str, Effect]:
        verb, start = self._verb, self._past_modifiers(self._object_at + 1)
        if verb == "TRUNCATE":
            name, _ = next(self._names(1 + (self._object == "TABLE")))
            return dict.fromkeys(tables.called(name), Effect.TRUNCATED)
        if verb in _WRITING:  # through a trigger, a view or a function, it may reach any of them
            homes = {self._database, *(home for (home, _), _ in self._names(1))}
            return dict.fromkeys(tables.within(homes), Effect.WRITTEN)
        if verb in ("DROP", "CREATE") and self._object in ("DATABASE", "SCHEMA"):
            is_dropped = verb == "DROP" or "REPLACE" in self._words[:3]
            homes = {_unquoted(self._tokens[start])} if is_dropped else set()
            return dict.fromkeys(tables.within(homes), Effect.REPLACED)
        if verb == "DROP" and self._object == "INDEX":
            mentioned = (table for name, _ in self._names(start) for table in tables.called(name))
            return dict.fromkeys(mentioned, Effect.REDEFINED)
        if not self._is_about_tables or verb not in ("CREATE", "DROP", "RENAME", "ALTER", "REPAIR"):
            return {}
        names = list(self._names(start))
        first = tables.called(names[0][0])
        if verb == "CREATE":
            is_replaced = "REPLACE" in self._words[:3]
            return dict.fromkeys(first if is_replaced else (), Effect.REPLACED)
        rest = self._words[names[0][1] :]
        if verb != "ALTER" or "IGNORE" in self._words[:3] or _LOSES_ROWS.search(" ".join(rest)):
            mentioned = (table for name, _ in names for table in tables.called(name))
            return dict.fromkeys(mentioned, Effect.REPLACED)
        if not all(_KEEPS_VALUES.match(" ".join(words)) for words in _clauses(rest)):
            return dict.fromkeys(first, Effect.ALTERED)
        return dict.fromkeys(first if "DROP" in rest else (), Effect.REDEFINED)

    def columns_given_values(self) -> set[str]:
        """For an ALTER, return in upper case every word that may name a column that gets new
        values."""
        _, end = next(self._names(self._past_modifiers(self._object_at + 1)))
        names: set[str] = set()
        for words in _clauses(self._words[end:]):
            is_conversion = words[:1] == ["MODIFY"] and "AS" not in words
            if not (is_conversion or _KEEPS_VALUES.match(" ".join(words))):
                names.update(map(_unquoted, words[:-2] if words[-2:-1] == ["AFTER"] else words))
        return names


class FollowedTables:
    """The followed tables, by the names that the server has for them."""

    def __init__(self, names: Mapping[Name, str], *, ignores_case: bool) -> None:
        self._fold = str.lower if ignores_case else str
        self._names = {(self._fold(a), self._fold(b)): table for (a, b), table in names.items()}

    def called(self, name: Name) -> list[str]:
        table = self._names.get((self._fold(name[0]), self._fold(name[1])))
        return [table] if table else []

    def within(self, databases: set[str]) -> list[str]:
        folded = set(map(self._fold, databases))
        return [table for (database, _), table in self._names.items() if database in folded]


def _unquoted(token: str) -> str:
    return token[1:-1].replace(token[0] * 2, token[0]) if token[0] in '`"' else token


def _clauses(words: list[str]) -> Iterator[list[str]]:
    clause: list[str] = []
    depth = 0
    for word in [*words, ","]:
        depth += (word == "(") - (word == ")")
        if word == "," and depth <= 0:
            yield clause
            clause = []
        else:
            clause.append(word)
