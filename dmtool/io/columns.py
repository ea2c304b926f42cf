"""The columns of a batch, and how a cell's text is read as a number or as a missing value.

A job asks the same questions of a column whether it came from CSV, JSON, Parquet or memory.
"""

import re
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Self

import numpy as np

from dmtool.engine import Array, offsets_of
from dmtool.errors import InputError
from dmtool.io.strings import Strings
from dmtool.kernels.tables import NO_SEPARATOR, PARSED, parse_records
from dmtool.kernels.text import SPACE

# These are the kinds of value.
MISSING, NUMBER, TEXT, LIST, OBJECT = range(5)

# These may separate the items of a list in a cell. If a cell has several, a later one here wins over an earlier one,
# so `1,5;2,5` has two items. If it has none, white space separates the items.
LIST_SEPARATORS = b"|,;\t"

TRUTH_VALUES = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}

# This matches a number with either decimal mark, whose digits are not grouped.
NUMBER_PATTERN = r"[-+−]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"

# This matches a number whose digits are grouped in thousands, such as 1,234,567.5 or 1 234,5.
GROUPED = re.compile(
    r"[-+−]?[1-9]\d{0,2}"
    r"([,.'’ \u00a0\u202f])\d{3}"  # Group 1 is the mark between thousands.
    r"((?:\1\d{3})*)"  # Group 2 is any further thousands.
    r"((?!\1)[.,]\d+)?"  # Group 3 is any fraction, which must have another mark.
)

# Digits that only plain spaces group, as in 100 200, may well be several numbers. With a fraction, they are one.
# So this refuses a text whose first space is followed by a group of bare digits.
_NOT_SEVERAL_NUMBERS = r"(?!\S* \d+(?: |$))"
_NUMBER = re.compile(f"{NUMBER_PATTERN}|{_NOT_SEVERAL_NUMBERS}{GROUPED.pattern}")

# Accountants write a negative number in round brackets.
_BRACKETED = re.compile(r"\((?P<digits>[\d.,][^()]*)\)")

# A currency's sign may stand before or after an amount, and inside or outside its minus or brackets. Some dollars
# have letters too, as R$ and US$ do. A percent sign stands behind.
_CURRENCY = r"(?:[A-Z]{0,2}\$|[¢£¤¥\u20a0-\u20c0])"
UNIT = re.compile(f"{_CURRENCY}|%")
_SIGN_IN_FRONT = re.compile(rf"(?P<before>[-+−(]?){_CURRENCY}\s*(?P<digits>.+)")
_SIGN_BEHIND = re.compile(rf"(?P<digits>[-+−(\d.,].*?)\s?(?:{_CURRENCY}|%)(?P<after>\)?)")

_NO_VALUE = re.compile(
    r"|[-+]?(nan|inf|infinity)|n/?a|null|none|\?"  # The first choice is the empty cell.
    r"|#(n/a|name\?|\S+!)",  # These are the errors of spreadsheets, such as #DIV/0!.
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Column:
    """A column whose values are a NumPy array. Its subclasses hold other kinds of values, and keep its interface.

    Attributes:
        rows: For each value, the place of its record in the batch. A JSON record may lack a field, and the items of
            a list share a record, so there need not be one value for each record.
        values: The values, in a form that only the class itself knows.
    """

    rows: Array
    values: Any

    @classmethod
    def of(cls, values: Any) -> Self:
        """Make a column that has one value for each record."""
        return cls(np.arange(len(values)), values)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Array) -> Self:
        """Select values by a mask or by their indices. They keep their `rows`."""
        return replace(self, rows=self.rows[which], values=self.values[which])

    def kinds(self) -> Array:
        """Return the kind of each value: MISSING, NUMBER, TEXT, LIST or OBJECT."""
        return np.full(len(self), NUMBER)

    def numbers(self) -> Array:
        """Return each value as a number, or as NaN if it is none."""
        return self.values

    def texts(self) -> Strings:
        """Return each value as text. A whole number is spelled without a point, and NaN is empty."""
        distinct, codes = np.unique(self.values, return_inverse=True)
        if distinct.dtype.kind == "f":
            spellings = ["" if np.isnan(value) else str(value).removesuffix(".0") for value in distinct]
        else:
            spellings = [
                value.decode() if isinstance(value, bytes) else str(value) for value in distinct.tolist()
            ]
        return Strings.of(spellings)[codes.reshape(-1)]

    def items(self) -> tuple[Array, "Column"]:
        """Return the offsets of each list's items, and all the items. Any other value counts as a list of one."""
        return np.arange(len(self) + 1), self

    def fields(self) -> dict[str, "Column"]:
        """Return, for each key that the column's objects have, the column of the values under it."""
        return {}

    def binaries(self) -> list[bytes | None] | None:
        """Return each value's bytes, or None for a null. A column that holds no files' contents returns None itself."""
        return None


class Binaries(Column):
    """A column of whole files, whose `values` are an array of `bytes` objects."""

    def texts(self) -> Strings:
        raise InputError("a column of pictures cannot be read as text")

    def binaries(self) -> list[bytes | None]:
        return self.values.tolist()


class Cells(Column):
    """A column of text, whose `values` are `Strings`."""

    def kinds(self) -> Array:
        return np.full(len(self), TEXT)

    def numbers(self, decimal: str = ".", has_thousands: bool = False) -> Array:
        """Return each cell as a number or a truth value, or else as NaN. The arguments are those of `as_number`."""
        texts = self.texts()
        rows = len(texts) + 1  # The tokeniser needs a spare row.
        numbers = np.empty((rows, 1))
        data, starts, ends = texts.spans
        records = parse_records(
            data,
            starts,
            ends,
            reaches=ends.copy(),  # A writable copy lets this share its machine code with the reader of tables.
            separator=NO_SEPARATOR,
            decimal=ord(decimal),
            targets=np.zeros(1, np.int64),  # Each text is one cell, which goes to column 0 of `numbers`.
            least_cells=0,
            numbers=numbers,
            spans=np.empty((rows, 0, 2), np.int64),
        )

        # Python looks once at each distinct spelling that the tokeniser could not read.
        doubtful = np.flatnonzero(records.states != PARSED)
        if len(doubtful):
            cells, codes = texts[doubtful].categories()
            values = [
                TRUTH_VALUES.get(cell.lower(), as_formatted_number(cell, decimal, has_thousands))
                for cell in cells
            ]
            numbers[doubtful, 0] = np.array(values, float)[codes]  # None becomes NaN.
        return numbers[:-1, 0]

    def texts(self) -> Strings:
        return self.values

    def items(self) -> tuple[Array, Column]:
        """Read each cell as a list, such as `1 2 3`, `a;b` or `['a', 'b']`. Empty items are left out."""
        lists = _unwrapped(self.texts(), openers=b"[({", closers=b"])}")
        separators = np.full(len(lists), SPACE)
        starts_with_quote = lists.data[lists.starts] == ord("'")
        separators[starts_with_quote] = NO_SEPARATOR  # The spaces in ['New York'] separate nothing.
        for separator in LIST_SEPARATORS:
            separators[lists.count(separator) > 0] = separator
        offsets, cells = lists.split(separators)

        rows = np.repeat(self.rows, np.diff(offsets))
        items = _without_numpy_types(_unwrapped(cells, openers=b"'", closers=b"'"))
        is_item = cells.lengths > 0
        items_before_cell = offsets_of(is_item)
        return items_before_cell[offsets], Cells(rows, items)[is_item]


def is_number(cell: str) -> bool:
    """Return whether a cell looks like a finite number, under either decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


def bare_number(cell: str) -> str:
    """Return a number without what a spreadsheet puts around it, and any other cell as it is.

    So `$1.71` and `1.71%` give `1.71`, and the accountant's `(1.71)` gives `-1.71`.
    """
    if cell[:1].isdigit() and cell[-1].isdigit():  # Most cells are plain numbers.
        return cell
    bare = cell
    if amount := _SIGN_IN_FRONT.fullmatch(bare):
        bare = amount["before"] + amount["digits"]
    elif amount := _SIGN_BEHIND.fullmatch(bare):
        bare = amount["digits"] + amount["after"]
    if bracketed := _BRACKETED.fullmatch(bare):
        bare = "-" + bracketed["digits"]
    return bare if bare != cell and is_number(bare) else cell


def as_formatted_number(cell: str, decimal: str = ".", has_thousands: bool = False) -> float | None:
    """Do as `as_number` for a cell that may have what `bare_number` takes off. As in a spreadsheet, 5% is 0.05."""
    number = as_number(bare_number(cell), decimal, has_thousands)
    if number is not None and "%" in cell:
        # Dividing by 100 would round twice, and 0.7% would then differ from 0.007.
        return float(Decimal(repr(number)).scaleb(-2))
    return number


def is_missing(cell: str) -> bool:
    """Return whether a cell stands for no usable value: it is empty, NaN, infinite, or a word such as NA or null."""
    return bool(_NO_VALUE.fullmatch(cell))


def is_gap(cell: str) -> bool:
    """Return whether a cell says that its value is not known. An infinite value is a fault, and not a gap."""
    return is_missing(cell.strip()) and "inf" not in cell.lower()


def as_number(cell: str, decimal: str = ".", has_thousands: bool = False) -> float | None:
    """Return the number that a cell spells, or None if it spells none under these conventions.

    Args:
        cell: The text, without blanks around it.
        decimal: The decimal mark, which is a point or a comma.
        has_thousands: Whether the other of those two marks is known to group thousands. 1,234 needs to be told so,
            whereas 1,234.5 and 1,234,567 show it themselves.
    """
    if not is_number(cell):
        return None
    grouped = GROUPED.fullmatch(cell)
    if grouped:
        mark, more_thousands, fraction = grouped.groups()
        could_be_a_fraction = mark in ",." and not more_thousands and not fraction
        if mark != decimal and (has_thousands or not could_be_a_fraction):
            cell = cell.replace(mark, "")
    other_mark = "." if decimal == "," else ","
    if other_mark in cell or cell.count(decimal) > 1:
        return None
    return float(cell.replace(",", ".").replace("−", "-"))


def _without_numpy_types(items: Strings) -> Strings:
    """Turn np.float64(0.5), which is how NumPy prints the items of a list, into 0.5."""
    data, starts, ends = items.spans
    front_bytes = len("np.float64(")
    has_type = (data[starts] == ord("n")) & (data[ends - 1] == ord(")")) & (items.lengths > front_bytes)
    if has_type.any():  # The width is not compared, so that float32 and float16 count too.
        for place, byte in enumerate(b"np.float"):
            has_type &= data[starts + place] == byte
    return _trimmed(items, has_type, front_bytes)


def _unwrapped(strings: Strings, openers: bytes, closers: bytes) -> Strings:
    """Take one pair of brackets or quotes off each string that has them."""
    data, starts, ends = strings.spans
    is_opened = np.isin(data[starts], list(openers))
    is_closed = np.isin(data[ends - 1], list(closers))
    return _trimmed(strings, is_opened & is_closed & (strings.lengths > 1), front_bytes=1)


def _trimmed(strings: Strings, is_trimmed: Array, front_bytes: int) -> Strings:
    """Take so many bytes off the front, and one off the back, of the strings that a mask selects."""
    starts = np.where(is_trimmed, strings.starts + front_bytes, strings.starts)
    ends = np.where(is_trimmed, strings.ends - 1, strings.ends)
    return Strings(strings.data, starts, ends)
