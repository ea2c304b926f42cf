import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmtool.clustering.kernels import best_trial, hartigan_sweep
from dmtool.clustering.partition import Partition
from dmtool.clustering.space import CentreIndex, Projection, few_of
from tests import naive

rngs = st.integers(0, 2**32).map(np.random.default_rng)


@given(rngs, st.integers(1, 70), st.sampled_from([np.float32, np.float64]))
def test_the_nearest_few_are_those_of_a_sort(rng, k, dtype):
    table = rng.integers(50, size=(9, k)).astype(dtype)
    assert np.array_equal(few_of(table), table.argsort(axis=1, kind="stable")[:, :5])


@given(rngs, st.integers(1, 40), st.sampled_from([0, 1e3, 1e8]), st.booleans())
def test_the_nearest_centre_is_exact_however_far_apart_the_groups(rng, dimensions, gap, is_quick):
    rows, centres = (rng.normal(size=(n, dimensions)) + gap * rng.integers(2, size=(n, 1)) for n in (50, 9))
    projection = Projection.around(centres, gap + 9, is_quick)
    labels, distances, _ = CentreIndex(projection.points(centres)).nearest(
        projection.points(rows), rows, centres
    )
    expected = naive.squared_distances(rows, centres)
    assert np.array_equal(labels, expected.argmin(axis=1))
    assert distances == pytest.approx(expected.min(axis=1), rel=1e-12)


@given(rngs)
def test_a_hartigan_sweep_makes_the_moves_that_recomputing_the_cost_would(rng):
    points, weights, labels = (
        rng.normal(size=(20, 3)),
        rng.uniform(1, 4, 20),
        np.arange(20, dtype=np.int32) % 3,
    )
    expected = naive.hartigan_sweep(points, weights, labels, 3)
    p = Partition(points, weights, np.zeros((3, 3)), labels)
    gain = hartigan_sweep(
        points, weights, np.tile(np.arange(3, dtype=np.int32), (20, 1)), labels, p.centres, p.sums, p.sizes
    )
    assert np.array_equal(labels, expected)
    assert p.cost - gain == pytest.approx(naive.partition_cost(points, weights, labels))


@given(rngs)
def test_the_best_trial_leaves_the_least_cost(rng):
    table, weights, closest = rng.random((4, 30)), rng.random(30), rng.random(30)
    options = np.minimum(table, closest)
    best = best_trial(table, weights, closest)
    assert best == (options @ weights).argmin()
    assert np.array_equal(closest, options[best])
