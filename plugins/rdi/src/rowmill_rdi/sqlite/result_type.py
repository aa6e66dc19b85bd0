"""The type of an expression's results where it is certain, so that rows can stay in columns."""

from collections.abc import Sequence
from typing import Any, Final

from rowmill import Type

_FUNCTIONS: Final = {
    name: logical
    for logical, names in {
        Type.TEXT: "char concat concat_ws current_date current_time current_timestamp date "
        "datetime format hex json_array json_object lower ltrim printf quote rtrim strftime time "
        "trim typeof upper",
        Type.INTEGER: "glob instr json_array_length length like random sign unicode",
        Type.FLOAT: "exp julianday ln log log10 log2 mod pow power round sqrt",
    }.items()
    for name in names.split()
}
# In any other instruction, p2 may be an address to jump to. Once skips only what has run before.
_STRAIGHT: Final = frozenset(
    {"Variable", "Integer", "Int64", "Real", "String8", "Null", "Copy", "SCopy", "Cast", "Once"}
    | {"Function", "Concat", "Add", "Subtract", "Multiply", "Divide", "Remainder"}
)
_CASTS: Final = {ord("B"): Type.TEXT, ord("D"): Type.INTEGER, ord("E"): Type.FLOAT}


def result_type(program: Sequence[Any]) -> Type | None:
    """Find the type from the last instruction of SQLite's program, if every path ends there.

    Arithmetic has no certain type, since integers overflow into reals.
    """
    ends = [each for each in program if each.opcode == "ResultRow"]
    if len(ends) != 1:
        return None
    last, register = program[ends[0].addr - 1], ends[0].p1
    if last.opcode == "Copy" and last.p2 == register:
        last, register = program[last.addr - 1], last.p1
    jumps = (each.p2 for each in program if each.opcode not in _STRAIGHT)
    if any(last.addr < target <= ends[0].addr for target in jumps):
        return None
    match last.opcode:
        case "Concat" if last.p3 == register:
            return Type.TEXT
        case "Function" if last.p3 == register:
            return _FUNCTIONS.get(last.p4.partition("(")[0])
        case "Cast" if last.p1 == register:
            return _CASTS.get(last.p2)
    return None
