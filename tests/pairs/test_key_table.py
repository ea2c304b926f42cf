"""Key tables, against a scan of all the keys."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dmtool.engine.shuffle import spill
from dmtool.pairs.kernels.key_table import find_rows
from dmtool.pairs.key_table import directory_of, sort_by_cell, table_of_records

EXTREMES = [0, 2**63, 2**64 - 1]


@given(st.integers(0, 200), st.integers(1, 50))
def test_a_table_gives_the_rows_of_each_key(inline, count, cells):
    rng = np.random.default_rng(count)
    wanted = np.append(np.array(EXTREMES, np.uint64), rng.integers(2**64, size=40, dtype=np.uint64))
    keys = rng.choice(wanted[:30], count)
    run = spill(inline.scratch, keys, np.arange(count), count)
    records = run.records.load()
    table = table_of_records(records, run.row_bits, directory_of(records, cells))
    assert find_rows(table, wanted).tolist() == [row for key in wanted for row in np.flatnonzero(keys == key)]


@given(st.lists(st.integers(0, 7)))
def test_short_keys_get_a_cell_each(keys):
    directory, rows = sort_by_cell(np.array(keys, np.uint64) << np.uint64(61), 8)
    assert rows.tolist() == np.argsort(keys, kind="stable").tolist()
    assert np.diff(directory).tolist() == [keys.count(key) for key in range(8)]
