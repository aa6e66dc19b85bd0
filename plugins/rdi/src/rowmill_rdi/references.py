"""The fields that one of a job's expressions names."""

import re
from collections.abc import Iterator
from typing import Final

from rowmill_jmespath import Reference, field_references
from rowmill_rdi.sqlite.statement import prepare

_SQL_NULL_TEST: Final = (
    r"(?i)\b(coalesce|ifnull)\s*\(([^()]*,)?\s*:{0}\s*,|:{0}\s+(is|isnull|notnull|not\s+null)\b"
)


def references(text: str, language: str) -> Iterator[Reference]:
    if language == "jmespath":
        yield from field_references(text)
        return
    statement = prepare(text)
    for parameter, name in statement.references.items():
        test = re.search(_SQL_NULL_TEST.format(parameter), statement.sql)
        yield Reference(tuple(name.split(".")), bool(test))
