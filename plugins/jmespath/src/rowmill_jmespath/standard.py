"""JMESPath's standard functions, extended to decimals and dates. Their errors quote no value."""

import re
from collections.abc import Callable, Collection
from decimal import Context, Decimal, Inexact, Overflow, localcontext
from typing import Any, Final, TypeVar

from jmespath import exceptions, functions

from rowmill import BadRowError
from rowmill.toolkit import decode_json, encode_json
from rowmill_jmespath.values import Dialect, as_decimal, kind_named, kind_of

_Method = TypeVar("_Method", bound=Callable[..., Any])

_EXACT: Final = Context(prec=10_000, traps=[Inexact, Overflow])
_NUMBER: Final = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?\s*", re.ASCII)


def takes(*arguments: str) -> Callable[[_Method], _Method]:
    """Declare a function's arguments, as in "string|null"; a leading "?" makes one optional."""
    parsed: list[Any] = [
        {"types": [] if text == "any" else text.lstrip("?").split("|"), "optional": "?" in text}
        for text in arguments
    ]
    return functions.signature(*parsed)


class StandardFunctions(functions.Functions):
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect

    def call_function(self, function_name: str, resolved_args: Any) -> Any:
        entry: Any = self.FUNCTION_TABLE[function_name]
        arguments = list(resolved_args)
        signature = entry["signature"]
        for at, argument in enumerate(arguments):
            if kinds := signature[min(at, len(signature) - 1)]["types"]:
                arguments[at] = self._checked(argument, kinds, function_name)
        try:
            return entry["function"](self, *arguments)
        except exceptions.JMESPathTypeError as error:
            raise _wrong_type(function_name, error.expected_types, error.actual_type) from None
        except (ValueError, TypeError, ArithmeticError, LookupError, re.error) as error:
            raise BadRowError(
                f"{function_name}() cannot take this row's value ({type(error).__name__})"
            ) from None

    def _checked(self, value: Any, kinds: Collection[str], function: str) -> Any:
        value = self.dialect.view(value)
        kind = kind_of(value)
        if kind in kinds:
            return value
        if kind == "array":
            items = [self.dialect.view(item) for item in value]
            inner = {f"array-{kind_of(item)}" for item in items}
            if any(option.startswith("array-") and inner <= {option} for option in kinds):
                return items
            kind = " and ".join(sorted(inner)) or kind
        raise _wrong_type(function, kinds, kind)

    def _convert_to_jmespath_type(self, pyobject: str) -> str:
        return kind_named(pyobject)

    @takes("any")
    def _func_type(self, value: Any) -> str:
        return kind_of(self.dialect.view(value))

    @takes("any")
    def _func_to_string(self, value: Any) -> str:
        value = self.dialect.view(value)
        if isinstance(value, str):
            return value
        return self.dialect.json(value, sort_keys=False, ensure_ascii=True)

    @takes("any")
    def _func_to_number(self, value: Any) -> Any:
        value = self.dialect.view(value)
        if not isinstance(value, str):
            return value if kind_of(value) == "number" else None
        if self.dialect.float_fractions:
            return functions.Functions().call_function("to_number", [value])
        return decode_json(encode_json(Decimal(value))) if _NUMBER.fullmatch(value) else None

    @takes("number")
    def _func_abs(self, number: Any) -> Any:
        return number.copy_abs() if isinstance(number, Decimal) else abs(number)

    @takes("array-number")
    def _func_sum(self, numbers: list[Any]) -> Any:
        if not any(isinstance(number, Decimal) for number in numbers):
            return sum(numbers)
        with localcontext(_EXACT):
            return sum(map(as_decimal, numbers))

    @takes("array-number")
    def _func_avg(self, numbers: list[Any]) -> Any:
        return self._func_sum(numbers) / len(numbers) if numbers else None

    @takes("array|string", "any")
    def _func_contains(self, subject: Any, wanted: Any) -> bool:
        if isinstance(subject, str):
            return self.dialect.view(wanted) in subject
        pairs = (self.dialect.compared(item, wanted) for item in subject)
        return any(left == right for left, right in pairs)


def _wrong_type(function: str, wanted: Collection[str], found: str) -> BadRowError:
    return BadRowError(f"{function}() takes {' or '.join(wanted)}, but was given {found}")
