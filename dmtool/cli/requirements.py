"""--require: conditions on the summary, parsed and never evaluated."""

import dataclasses
import operator
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from dmtool.errors import InputError, require

_OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_FORM = re.compile(
    rf"\s*([\w.]+)\s*({'|'.join(_OPERATORS)})\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*"
)


class Requirement:
    def __init__(self, text: str, keys: Collection[str]) -> None:
        match = _FORM.fullmatch(text)
        if not match:
            raise InputError(
                f"--require {text!r}: expected KEY OP NUMBER, with OP one of {' '.join(_OPERATORS)}"
            )
        self.text, self.key = text, match[1]
        self._compare, self._number = _OPERATORS[match[2]], float(match[3])
        require(
            self.key in keys, f"--require {text!r}: unknown key {self.key!r}; this run has {', '.join(keys)}"
        )

    def failure(self, figures: Mapping[str, Any]) -> str | None:
        value = figures[self.key]
        if value is not None and self._compare(value, self._number):
            return None
        return f"--require {self.text!r} is not met: {self.key} is {'unknown' if value is None else value}"


def numeric_keys(summary: Any) -> Iterator[str]:
    """The figures that a summary class will hold. A nested one is named like `dropped.tiny`."""
    for field in dataclasses.fields(summary):
        if dataclasses.is_dataclass(field.type):
            yield from (f"{field.name}.{key}" for key in numeric_keys(field.type))
        elif field.type in (int, float, bool, int | None, float | None):
            yield field.name


def flatten(summary: Mapping[str, Any]) -> dict[str, Any]:
    """A summary's single values, without its tables."""
    flat = {}
    for key, value in summary.items():
        if isinstance(value, dict):
            flat.update({f"{key}.{inner}": figure for inner, figure in value.items()})
        elif not isinstance(value, list | tuple):
            flat[key] = value
    return flat
