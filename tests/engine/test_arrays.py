"""The index arithmetic of ragged arrays, beside plain lists."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dmtool.engine import groups_of, offsets_of, row_of_each_value, take_ragged

ragged_lists = st.lists(st.lists(st.integers(0, 9), max_size=4), min_size=1, max_size=6)


@given(ragged_lists)
def test_each_value_knows_its_row(lists):
    rows = row_of_each_value(offsets_of([len(row) for row in lists]))
    assert rows.tolist() == [number for number, row in enumerate(lists) for _ in row]


@given(ragged_lists, st.data())
def test_rows_may_be_taken_in_any_order(lists, data):
    rows = data.draw(st.lists(st.integers(0, len(lists) - 1)))
    values = np.array([value for row in lists for value in row], int)
    offsets, places = take_ragged(offsets_of([len(row) for row in lists]), np.array(rows, int))
    taken = [values[places[offsets[row] : offsets[row + 1]]].tolist() for row in range(len(rows))]
    assert taken == [lists[row] for row in rows]


def test_groups_come_in_the_order_of_their_keys():
    assert [group.tolist() for group in groups_of(np.array([7, 2, 7, 5]))] == [[1], [3], [0, 2]]
    assert groups_of(np.array([])) == []
