"""Spares a run the imports that libraries make in case they are needed. Each would add a tenth to a short run."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def hide_pandas(arguments: list[str]) -> None:
    """Keep Arrow from importing pandas, which it does wherever that is installed, only to ask if a value is a Series.

    A policy of `bandit` is the user's own code, and Dask is a large program, so those still get it.
    """
    may_need_it = arguments[:1] == ["bandit"] or any(word.startswith("--scheduler") for word in arguments)
    if not may_need_it:
        sys.meta_path.insert(0, _PandasHider())


class _PandasHider:
    """Is asked first about every import, and answers for pandas that it is not installed."""

    def find_spec(self, name: str, *_: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the dmtool command does without pandas", name=name)


def convert_plain_values_directly(parameter: Any) -> None:
    """Keep Typer from importing Pydantic for a parameter's value, as long as that is plainly valid.

    This replaces a private method. A release of Typer that lacks it is left as it is.
    """
    if hasattr(parameter, "get_runtime_param") and hasattr(parameter, "type_descriptor"):
        converter = _PlainConverter(parameter.type_descriptor, parameter.get_runtime_param)
        parameter.get_runtime_param = lambda: converter


class _PlainConverter:
    """Converts strings, choices and numbers. It leaves all else to Typer's converter, which words the refusals."""

    def __init__(self, kind: Any, typers_converter: Callable[[], Any]) -> None:
        self._kind = kind
        self._typers_converter = typers_converter

    def coerce(self, value: Any, **context: Any) -> Any:
        if value is None:
            return None
        with suppress(ValueError, AttributeError):
            return list(map(self._convert, value)) if self._kind.is_variadic else self._convert(value)
        return self._typers_converter().coerce(value, **context)

    def _convert(self, value: Any) -> Any:
        wanted = self._kind.item_type
        if self._kind.choices is not None and value in self._kind.choices:
            return value
        is_number = wanted in (int, float) and not self._kind.is_ranged and str(value).isascii()
        if is_number or (wanted in (str, bool) and type(value) is wanted):
            return wanted(value)
        raise ValueError(value)
