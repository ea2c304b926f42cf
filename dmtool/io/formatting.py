"""A result's table in memory, and its numbers as text. Each output format spells the rest itself."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson

from dmtool.engine import Array
from dmtool.io.strings import Strings, padded
from dmtool.kernels.bits import PADDING
from dmtool.kernels.text import find_all

# Columns of equal length, by name. Each is an array, a matrix, `Strings` or a list. One that is None is left out.
Table = Mapping[str, Any]

# Python prints a float without an exponent if its size is in this range.
_SMALLEST_PLAIN_FLOAT = 1e-4
_LARGEST_PLAIN_FLOAT = 1e16


def beside(table: Table, input_columns: Table) -> Table:
    """Return a result's columns and then some of the input's. One whose name is taken becomes `input_NAME`."""
    columns = dict(table)
    for name, column in input_columns.items():
        is_taken = table.get(name) is not None
        columns[f"input_{name}" if is_taken else name] = column
    return columns


def spelled(numbers: Array) -> Strings:
    """Return an array's numbers, flattened, as Python prints them."""
    is_float = numbers.dtype.kind == "f"
    numbers = np.ascontiguousarray(numbers.reshape(-1), np.float64 if is_float else None)

    # orjson writes `[1,2,3]`, so each number lies between two marks: the brackets and the commas.
    text = padded(orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY))
    closing_bracket = len(text) - PADDING - 1
    marks = np.full(len(numbers) + 1, closing_bracket)
    marks[0] = 0
    find_all(text, ord(","), marks[1:])
    strings = Strings(text, marks[:-1] + 1, marks[1:])
    if not is_float:
        return strings

    # orjson spells exponents, infinities and NaN in another way than Python does.
    sizes = np.abs(numbers)
    is_tiny = (sizes < _SMALLEST_PLAIN_FLOAT) & (sizes > 0)
    is_huge_or_nan = ~(sizes < _LARGEST_PLAIN_FLOAT)
    unusual = np.flatnonzero(is_tiny | is_huge_or_nan)
    return strings.replaced(unusual, Strings.of(map(repr, numbers[unusual].tolist())))
