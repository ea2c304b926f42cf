"""Components and greedy keeping, against SciPy and a naive twin."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from dmtool.pairs.components import Components, split_by_component
from dmtool.pairs.keeping import NO_HORIZON, duplicates_in, keep_greedily, no_verdicts
from dmtool.pairs.kernels.keeping import UNDECIDED
from dmtool.pairs.matches import Matches

COUNT = 12
ITEMS = st.integers(0, COUNT - 1)
PAIRS = st.lists(st.tuples(ITEMS, ITEMS).filter(lambda pair: pair[0] != pair[1]), max_size=20)


def columns_of(pairs):
    return np.array(pairs, np.int64).reshape(-1, 2).T


@given(PAIRS)
def test_components_are_scipys(pairs):
    firsts, seconds = columns_of(pairs)
    graph = coo_array((np.ones(len(pairs)), (firsts, seconds)), shape=(COUNT, COUNT))
    count, labels = connected_components(graph, directed=False)

    components = Components(COUNT)
    assert components.are_apart(firsts, seconds).all()
    assert components.join(firsts, seconds).sum() == COUNT - count
    assert not components.are_apart(firsts, seconds).any()
    assert components.roots().tolist() == [labels.tolist().index(label) for label in labels]


def test_a_task_takes_whole_components():
    roots = np.array([0, 1, 0, 3, 1, 0, 6])
    items, tasks = split_by_component(np.array([0, 1, 2, 4, 5, 6]), roots, np.ones(7, int), (1, 1))
    assert [items[task].tolist() for task in tasks] == [[0, 2, 5], [1, 4], [6]]
    assert split_by_component(np.empty(0, int), roots, np.ones(7, int), (1, 1))[1] == []


def naive_keepers(pairs, order):
    kept, keepers = [], {}
    for item in order:
        alike = [other for other in kept if (item, other) in pairs or (other, item) in pairs]
        if alike:
            keepers[item] = alike[0]
        else:
            kept.append(item)
    return keepers


@given(PAIRS, st.permutations(range(COUNT)), st.lists(ITEMS, min_size=COUNT, max_size=COUNT))
def test_greedy_keeping_is_the_naive_one_however_the_lists_are_cut(pairs, order, horizons):
    firsts, seconds = columns_of(pairs)
    matches = Matches(firsts, seconds, (firsts + seconds) / 32)
    ranks = np.argsort(order)
    verdicts = no_verdicts(COUNT)
    keep_greedily(verdicts, matches, ranks, np.where(np.array(horizons) % 2, horizons, NO_HORIZON))
    keep_greedily(verdicts, matches, ranks, np.full(COUNT, NO_HORIZON))

    duplicates = duplicates_in(verdicts)
    assert UNDECIDED not in verdicts.keepers
    assert dict(zip(duplicates.seconds, duplicates.firsts, strict=True)) == naive_keepers(pairs, order)
    assert (duplicates.similarities == (duplicates.firsts + duplicates.seconds) / 32).all()
