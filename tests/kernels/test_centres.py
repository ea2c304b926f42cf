import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from dmtool.clustering.dense.index import CentreIndex
from dmtool.clustering.dense.projection import Projection
from dmtool.clustering.dense.split_kernels import split_clusters
from dmtool.clustering.distances import nearest_columns
from dmtool.clustering.kernels import (
    DenseTotals,
    SparseTotals,
    SweptRows,
    best_trial,
    cluster_means,
    cluster_sums,
    dense_sweep,
    sparse_sweep,
)
from dmtool.clustering.space import unit_rows
from tests import naive

rngs = st.integers(0, 2**32).map(np.random.default_rng)


@given(rngs, st.integers(1, 70), st.sampled_from([np.float32, np.float64]))
def test_the_nearest_few_are_those_of_a_sort(rng, k, dtype):
    table = rng.integers(50, size=(9, k)).astype(dtype)
    assert np.array_equal(nearest_columns(table, 5), table.argsort(axis=1, kind="stable")[:, :5])


@given(
    rngs,
    st.integers(1, 140),
    st.sampled_from([9, 60, 500]),
    st.sampled_from([0, 5, 1e3, 1e8]),
    st.booleans(),
    st.booleans(),
)
def test_the_nearest_centre_is_exact_and_the_bounds_hold(rng, dimensions, k, gap, is_quick, has_ties):
    rows, centres = (rng.normal(size=(n, dimensions)) + gap * rng.integers(2, size=(n, 1)) for n in (50, k))
    if has_ties:
        rows, centres = rows.round(), centres.round()[rng.integers(k // 4, size=k)]
    projection = Projection.around(centres, gap + 9, is_quick)
    found = CentreIndex(projection.to_points(centres)).nearest(
        projection.to_points(rows), rows, centres, 6, with_bounds=True
    )
    expected = naive.squared_distances(rows, centres)
    assert np.array_equal(found.labels, expected.argmin(axis=1))
    assert found.distances == pytest.approx(expected.min(axis=1), rel=1e-12)
    bounds = np.repeat(found.lower_bounds[:, -1:], k, axis=1)
    np.put_along_axis(bounds, found.candidates, found.lower_bounds, 1)
    assert (bounds <= np.sqrt(expected) * (1 + 1e-12)).all()


@given(rngs, st.booleans(), st.booleans())
def test_a_hartigan_sweep_makes_the_moves_that_recomputing_the_cost_would(rng, is_spherical, is_sparse):
    points, weights, labels = (
        rng.normal(size=(20, 3)),
        rng.uniform(1, 4, 20),
        np.arange(20, dtype=np.int32) % 3,
    )
    points = unit_rows(points) if is_spherical else points
    cost = naive.spherical_cost if is_spherical else naive.partition_cost
    before, expected = cost(points, weights, labels), naive.hartigan_sweep(points, weights, labels, 3, cost)
    sums, sizes = cluster_sums(points, weights, labels, 3)
    lengths = np.linalg.norm(sums, axis=1)
    resultants = lengths if is_spherical else np.empty(0)
    if is_sparse:
        light = 3 if is_spherical else 2
        rows, own = csr_array(points[:, :light]), sums[:, :light]
        totals = SparseTotals(
            own.T.copy(), sums[:, light:].copy(), sizes, np.square(own).sum(axis=1), resultants
        )
        gain = sparse_sweep(
            SweptRows(rows.data, rows.indices, rows.indptr, points[:, light:].copy()),
            weights,
            labels,
            totals,
            is_dry_run=False,
        )
    else:
        totals = DenseTotals(cluster_means(sums, sizes, sums), sums, sizes, resultants)
        gain = dense_sweep(
            points, weights, np.tile(np.arange(3, dtype=np.int32), (20, 1)), labels, totals, is_dry_run=False
        )
    assert np.array_equal(labels, expected)
    assert before - gain == pytest.approx(cost(points, weights, labels))


@given(rngs, st.sampled_from([1e-100, 1, 1e100]))
def test_a_split_parts_two_blobs_and_gains_what_it_says(rng, scale):
    sides, weights = np.arange(30) % 2, rng.uniform(1, 4, 30)
    points = scale * (rng.normal(size=(30, 5)) + 20 * sides[:, None])
    gains, is_split_off = np.zeros(2), np.zeros(30, bool)
    split_clusters(
        points - weights @ points / weights.sum(), weights, np.array([0, 0, 30]), gains, is_split_off
    )
    assert len(set(zip(sides, is_split_off, strict=True))) == 2
    costs = [naive.partition_cost(points, weights, labels) for labels in (0 * sides, sides)]
    assert gains == pytest.approx([0, costs[0] - costs[1]], rel=1e-9, abs=0)


@given(rngs)
def test_the_best_trial_leaves_the_least_cost(rng):
    table, weights, closest = rng.random((4, 30)), rng.random(30), rng.random(30)
    options = np.minimum(table, closest)
    best = best_trial(table, weights, closest)
    assert best == (options @ weights).argmin()
    assert np.array_equal(closest, options[best])
