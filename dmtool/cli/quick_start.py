"""Spares a run the imports that libraries make in case they are needed. Each would add a tenth to a short run."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partialmethod
from typing import Any

from typer.core import TyperArgument, TyperOption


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


def convert_plain_values_directly() -> None:
    """Keep Typer from importing Pydantic for the values of parameters, as long as those are plainly valid.

    This overrides a private method. A release of Typer that lacks it is left as it is.
    """
    parameter_classes: list[Any] = [TyperArgument, TyperOption]
    for parameter_class in parameter_classes:
        if typers_method := getattr(parameter_class, "get_runtime_param", None):
            parameter_class.get_runtime_param = partialmethod(_PlainConverter, typers_method)


class _PlainConverter:
    """Converts strings, choices and numbers. It leaves all else to Typer's converter, which words the refusals."""

    def __init__(self, parameter: Any, typers_method: Callable[[Any], Any]) -> None:
        self._parameter = parameter
        self._typers_method = typers_method

    def coerce(self, value: Any, **context: Any) -> Any:
        if value is None:
            return None
        with suppress(ValueError, AttributeError):
            kind = self._parameter.type_descriptor
            return (
                [self._convert(kind, item) for item in value]
                if kind.is_variadic
                else self._convert(kind, value)
            )
        return self._typers_method(self._parameter).coerce(value, **context)

    def _convert(self, kind: Any, value: Any) -> Any:
        wanted = kind.item_type
        if kind.choices is not None and value in kind.choices:
            return value
        is_number = wanted in (int, float) and not kind.is_ranged and str(value).isascii()
        if is_number or (wanted in (str, bool) and type(value) is wanted):
            return wanted(value)
        raise ValueError(value)
