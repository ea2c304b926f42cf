"""Builds tables from hashed keys to the rows that have them. `kernels/key_table.py` has the layout and the search."""

import numpy as np
from numpy.typing import DTypeLike

from dmtool.engine import Array
from dmtool.kernels.jit import read_only
from dmtool.pairs.kernels.key_table import WORD_BYTES, KeyTable, fill_directory, fill_rows_by_cell


def directory_of(keys: Array, cells: int, dtype: DTypeLike = np.int64) -> Array:
    """Return where each of `cells` even ranges of keys starts once they are sorted, and where the last one ends.

    The uint64 `keys` may be in any order. Only their highest 32 bits count, so the shuffle's records serve as keys.
    """
    directory = np.zeros(cells + 1, dtype)
    fill_directory(read_only(keys), directory)
    return directory


def table_of_records(records: Array, row_bits: int, directory: Array) -> KeyTable:
    """View the shuffle's sorted records, whose low `row_bits` hold a row, as a table. Nothing is copied."""
    return KeyTable(records.view(np.uint8), WORD_BYTES, 64 - row_bits, row_bits, directory)


def sort_by_cell(keys: Array, cells: int) -> tuple[Array, Array]:
    """Group rows by their keys' cells, with a counting sort.

    This suits keys that are so short that each has a cell to itself, and so needs no search.

    Args:
        keys: A uint64 for each row, with the key in its highest bits.
        cells: The number of even ranges that the keys are cut into.

    Returns:
        The directory, and the rows in the order of their cells. Both are int32.
    """
    directory = directory_of(keys, cells, np.int32)
    rows = np.empty(len(keys), np.int32)
    fill_rows_by_cell(read_only(keys), directory.copy(), rows)
    return directory, rows
