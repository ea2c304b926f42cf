"""A batch's columns. A job asks the same things of a column from CSV, JSON, Parquet or memory."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dmtool.engine import Array, offsets_of
from dmtool.io.strings import Strings
from dmtool.kernels.tables import NO_SEPARATOR, parse_records
from dmtool.kernels.text import SPACE

MISSING, NUMBER, TEXT, LIST, OBJECT = range(5)
LIST_SEPARATORS = b"|,;\t"  # A later one outranks an earlier one, and any of them white space.
NUMBER_PATTERN = r"[-+−]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
TRUTH_VALUES = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}

# Groups of thousands, where the first mark is not the decimal one.
GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}([,.'’ \u00a0\u202f])\d{3}((?:\1\d{3})*)((?!\1)[.,]\d+)?")

_NUMBER = re.compile(rf"{NUMBER_PATTERN}|(?!\S* \d+(?: |$)){GROUPED.pattern}")  # 100 200 may be two numbers.
_NO_VALUE = re.compile(r"|[-+]?(nan|inf|infinity)|n/?a|null|none|\?|#(n/a|name\?|\S+!)", re.IGNORECASE)


@dataclass(frozen=True)
class Column:
    """An array of numbers. The columns of other kinds keep this interface."""

    rows: Array  # The record that each value belongs to. In JSON, and inside lists, that is not one each.
    values: Any

    @classmethod
    def of(cls, values: Any) -> Self:
        return cls(np.arange(len(values)), values)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Array) -> Self:
        return replace(self, rows=self.rows[which], values=self.values[which])

    def kinds(self) -> Array:
        return np.full(len(self), NUMBER)

    def numbers(self) -> Array:
        """NaN for what is no number."""
        return self.values

    def texts(self) -> Strings:
        """Whole numbers without a point, and NaN as nothing."""
        distinct, codes = np.unique(self.values, return_inverse=True)
        items = [item.decode() if isinstance(item, bytes) else item for item in distinct.tolist()]
        if distinct.dtype.kind == "f":
            items = ["" if np.isnan(value) else str(value).removesuffix(".0") for value in distinct]
        return Strings.of(map(str, items))[codes.reshape(-1)]

    def items(self) -> tuple[Array, "Column"]:
        """Each list's offset, and the items of them all. Any other value is a list of one."""
        return np.arange(len(self) + 1), self

    def fields(self) -> dict[str, "Column"]:
        """The values under each key of the objects."""
        return {}


class Cells(Column):
    """Text, as `Strings`."""

    def kinds(self) -> Array:
        return np.full(len(self), TEXT)

    def numbers(self, decimal: str = ".", has_thousands: bool = False) -> Array:
        numbers, no_texts = np.empty((len(self) + 1, 1)), np.empty((len(self) + 1, 0, 2), np.int64)
        texts = self.texts()
        states = parse_records(
            texts.data,
            texts.starts,
            texts.ends,
            texts.ends,
            NO_SEPARATOR,
            ord(decimal),
            np.zeros(1, np.int64),
            0,
            numbers,
            no_texts,
        )[2]
        if len(doubtful := np.flatnonzero(states)):
            cells, codes = texts[doubtful].categories()
            values = [
                TRUTH_VALUES.get(cell.lower(), as_number(cell, decimal, has_thousands)) for cell in cells
            ]
            numbers[doubtful, 0] = np.array(values, float)[codes]
        return numbers[:-1, 0]

    def texts(self) -> Strings:
        return self.values

    def items(self) -> tuple[Array, Column]:
        """Of cells such as `1 2 3`, `a;b` or `['a', 'b']`."""
        lists = _without(self.texts(), b"[({", b"])}")
        separators = np.full(len(lists), SPACE)
        separators[np.isin(lists.data[lists.starts], list(b"'"))] = NO_SEPARATOR
        for mark in LIST_SEPARATORS:
            separators[lists.count(mark) > 0] = mark
        offsets, cells = lists.split(separators)
        is_item = cells.lengths > 0
        rows = np.repeat(self.rows, np.diff(offsets))
        return offsets_of(is_item)[offsets], Cells(rows, _without_type(_without(cells, b"'", b"'")))[is_item]


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_missing(cell: str) -> bool:
    return bool(_NO_VALUE.fullmatch(cell))


def is_gap(cell: str) -> bool:
    """A value that is not known. An infinite one is a fault."""
    return is_missing(cell := cell.strip()) and "inf" not in cell.lower()


def as_number(cell: str, decimal: str = ".", has_thousands: bool = False) -> float | None:
    """1,234 needs to be told that its comma marks thousands; 1,234.5 and 1,234,567 show it."""
    if not is_number(cell):
        return None
    grouped = GROUPED.fullmatch(cell)
    if (
        grouped
        and grouped[1] != decimal
        and (has_thousands or grouped[2] or grouped[3] or grouped[1] not in ",.")
    ):
        cell = cell.replace(grouped[1], "")
    if ("." if decimal == "," else ",") in cell or cell.count(decimal) > 1:
        return None
    return float(cell.replace(",", ".").replace("−", "-"))


def tidied(category: str) -> str:
    """Stray, no-break and zero-width spaces make no new category."""
    return " ".join(category.replace("\u200b", "").replace("\ufeff", "").split())


def _without_type(items: Strings) -> Strings:
    """NumPy prints the items of a list as np.float64(0.5)."""
    data, starts, ends = items.spans
    is_typed = (data[starts] == ord("n")) & (data[ends - 1] == ord(")"))
    for place, byte in enumerate(b"np.float") if is_typed.any() else ():
        is_typed &= data[starts + place] == byte
    return Strings(data, starts + len("np.float64(") * is_typed, ends - is_typed)


def _without(strings: Strings, openers: bytes, closers: bytes) -> Strings:
    """Takes off a pair of brackets or quotes."""
    data, starts, ends = strings.spans
    is_wrapped = (
        np.isin(data[starts], list(openers)) & np.isin(data[ends - 1], list(closers)) & (ends - starts > 1)
    )
    return Strings(data, starts + is_wrapped, ends - is_wrapped)
