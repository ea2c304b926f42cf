"""The layout of a sorted key table, and the search of one.

An entry is a number with a hashed key in its high bits and a row in its low bits, and the entries ascend. The range of
all keys is cut into even cells, and a directory says where each cell's entries start. Hashed keys spread evenly, so a
cell has few entries, and a search takes one look at the directory and a few steps of bisection.
"""

from typing import Any, NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import load_word, low_bits
from dmtool.kernels.jit import i64, inlined, kernel, u64

WORD_BYTES = 8


class KeyTable(NamedTuple):
    """A table from hashed keys to the rows that have them.

    Attributes:
        entries: The entries as little-endian bytes, end to end. Each is read as a whole word, so entries of under
            eight bytes need padding after the last.
        entry_bytes: The size of an entry. One of under eight bytes may leave out the first bits of its key, if its
            cell implies them.
        key_bits: How many high bits of a 64-bit key the table tells apart.
        row_bits: How many low bits of an entry hold its row. No row has all of them set.
        directory: The number of each cell's first entry, and last the number of entries.
    """

    entries: Array
    entry_bytes: int
    key_bits: int
    row_bits: int
    directory: Array


@inlined
def cell_of(key: Any, cells: int) -> Any:
    """Return which of this many even ranges a 64-bit key lies in. It multiplies, since dividing is slow."""
    return (key >> u64(32)) * u64(cells) >> u64(32)


@inlined
def _entry_at(table: KeyTable, place: int) -> Any:
    return load_word(table.entries, table.entry_bytes * place) & low_bits(8 * table.entry_bytes)


@inlined
def _row_mask(table: KeyTable) -> Any:
    return (u64(1) << u64(table.row_bits)) - u64(1)


@inlined
def row_at(table: KeyTable, place: int) -> int:
    """Return the row of the entry at this place."""
    return i64(load_word(table.entries, table.entry_bytes * place) & _row_mask(table))


@inlined
def _first_at_least(table: KeyTable, low: int, high: int, entry: Any) -> int:
    """Bisect for the first place from `low` to `high` whose entry is at least this one."""
    while low < high:
        middle = (low + high) // 2
        if _entry_at(table, middle) < entry:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def find_key(table: KeyTable, key: Any) -> tuple[int, int]:
    """Return where the entries of a 64-bit key start and end. Their rows ascend."""
    cell = cell_of(key, len(table.directory) - 1)
    cell_end = i64(table.directory[cell + u64(1)])
    short_key = key >> u64(64 - table.key_bits)
    # The key's entries lie between the one for row 0 and the one with all its row's bits set, which no row has.
    lowest = (short_key << u64(table.row_bits)) & low_bits(8 * table.entry_bytes)
    start = _first_at_least(table, i64(table.directory[cell]), cell_end, lowest)
    end = _first_at_least(table, start, cell_end, lowest | _row_mask(table))
    return start, end


@kernel
def find_rows(table: KeyTable, keys: Array) -> Array:
    """Return the rows that have each of the keys, end to end."""
    bounds = np.empty((len(keys), 2), np.int64)
    count = 0
    for place in range(len(keys)):
        start, end = find_key(table, keys[place])
        bounds[place, 0] = start
        bounds[place, 1] = end
        count += end - start

    rows = np.empty(count, np.int64)
    filled = 0
    for place in range(len(keys)):
        for entry in range(bounds[place, 0], bounds[place, 1]):
            rows[filled] = row_at(table, entry)
            filled += 1
    return rows


@kernel
def fill_directory(keys: Array, directory: Array) -> None:
    """Turn an array of zeros into the directory of these keys."""
    cells = len(directory) - 1
    for key in keys:
        directory[cell_of(key, cells) + u64(1)] += 1
    for cell in range(cells):
        directory[cell + 1] += directory[cell]


@kernel
def fill_rows_by_cell(keys: Array, next_places: Array, rows: Array) -> None:
    """Place each key's row in its cell. `next_places` starts as a copy of the keys' directory."""
    cells = len(next_places) - 1
    for row in range(len(keys)):
        cell = cell_of(keys[row], cells)
        rows[next_places[cell]] = row
        next_places[cell] += 1
