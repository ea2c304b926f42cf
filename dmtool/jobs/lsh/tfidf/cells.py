"""Makes a record's fields the same text, whichever program saved them."""

import re
from decimal import Decimal

import numpy as np

from dmtool.io import Strings
from dmtool.io.columns import is_gap

# The usual marks of a gap, such as NA and NULL, have at most this many bytes. The longer ones are a spreadsheet's
# errors, such as #VALUE!. Only such cells, and those with blanks at an end, need a closer look.
MAX_GAP_BYTES = 4
# These would pass for marks of a gap, but with this capital they are people's names.
_NAMES = ("Na", "Nan", "Null")

# A postcode or a phone number is saved so if its column is one of floats or decimals: 60302.00, or 1.5551234567e+10.
_WHOLE_NUMBER_AS_FLOAT = re.compile(r"-?\d+\.0+|-?\d\.\d+e\+\d\d")
# A column of timestamps adds this to every date, which would make all its records alike.
_DATE_AT_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d)[ T]00:00:00(?:\.0+)?Z?")


def tidy_cells(cells: Strings) -> Strings:
    """Empty the cells that mark a gap, which would make records alike, and spell numbers and dates plainly."""
    data, starts, ends = cells.spans
    is_short = cells.lengths <= MAX_GAP_BYTES
    is_error = data[starts] == ord("#")
    is_padded = (data[starts] == ord(" ")) | (data[ends - 1] == ord(" "))
    ends_with_zeros = np.isin(data[ends - 2], list(b".0")) & np.isin(data[ends - 1], list(b"0Z"))
    has_exponent = data[ends - 3] == ord("+")
    doubtful = np.flatnonzero(is_short | is_error | is_padded | ends_with_zeros | has_exponent)
    spellings, codes = cells[doubtful].categories()
    return cells.replaced(doubtful, Strings.of(map(_tidy_cell, spellings))[codes])


def _tidy_cell(cell: str) -> str:
    cell = cell.strip()
    if is_gap(cell) and cell not in _NAMES:
        return ""
    if _WHOLE_NUMBER_AS_FLOAT.fullmatch(cell):
        return format(Decimal(cell), "f") if "e" in cell else cell.partition(".")[0]
    if date := _DATE_AT_MIDNIGHT.fullmatch(cell):
        return date[1]
    return cell
