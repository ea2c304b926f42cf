"""Makes a record's fields the same text, whichever program saved them."""

import re

import numpy as np

from dmtool.io import Strings
from dmtool.io.columns import is_gap

# The usual marks of a gap, such as NA and NULL, have at most this many bytes. The longer ones are a spreadsheet's
# errors, such as #VALUE!. Only such cells, and those with blanks at an end, need a closer look.
MAX_GAP_BYTES = 4
# These would pass for marks of a gap, but with this capital they are people's names.
_NAMES = ("Na", "Nan", "Null")

# This is how pandas saves a postcode or a year, if its column has a gap.
_WHOLE_NUMBER_AS_FLOAT = re.compile(r"-?\d+\.0")


def tidy_cells(cells: Strings) -> Strings:
    """Empty the cells that mark a gap, which would make records alike, and spell 60302.0 as 60302."""
    data, starts, ends = cells.spans
    is_short = cells.lengths <= MAX_GAP_BYTES
    ends_like_float = (data[ends - 2] == ord(".")) & (data[ends - 1] == ord("0"))
    is_error = data[starts] == ord("#")
    is_padded = (data[starts] == ord(" ")) | (data[ends - 1] == ord(" "))
    doubtful = np.flatnonzero(is_short | ends_like_float | is_error | is_padded)
    spellings, codes = cells[doubtful].categories()
    return cells.replaced(doubtful, Strings.of(map(_tidy_cell, spellings))[codes])


def _tidy_cell(cell: str) -> str:
    cell = cell.strip()
    if is_gap(cell) and cell not in _NAMES:
        return ""
    if _WHOLE_NUMBER_AS_FLOAT.fullmatch(cell):
        return cell.removesuffix(".0")
    return cell
