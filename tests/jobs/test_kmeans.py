import os
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmtool.clustering.space import unit_rows
from dmtool.engine.matrix import Matrix
from dmtool.errors import InputError
from dmtool.features.dataset import Dataset
from dmtool.jobs.kmeans import run
from dmtool.jobs.kmeans.model import Model
from dmtool.jobs.kmeans.output import representatives
from dmtool.jobs.kmeans.settings import Method, Settings
from tests import naive

METHODS = get_args(Method)


@pytest.fixture
def fit(inline):
    def fit(rows, k, start=None, **settings):
        matrix = Matrix.of(inline.scratch.store(rows), rows.shape[1])
        dataset = Dataset(matrix, np.abs(rows).max(), dropped=np.empty(0, int))
        init = None if start is None else Model.of_bare_centres(start)
        return run.fit(inline, dataset, Settings(k, **settings), init)

    return fit


def blobs(count, k, dimensions, spread):
    """Rows sorted by cluster, and the cost of the true centres."""
    rng = np.random.default_rng(0)
    labels = np.sort(rng.choice(k, count, p=rng.dirichlet(np.full(k, 4))))
    return spread * rng.normal(size=(k, dimensions))[labels] + rng.normal(
        size=(count, dimensions)
    ), dimensions


@pytest.mark.parametrize("shift", [0, 1e8])
def test_d31_reaches_its_best_known_cost_with_every_seed(fit, shared, shift):
    rows = np.loadtxt(shared / "kmeans/D31.csv", delimiter=",") + shift
    assert max(fit(rows, 31, seed=seed).summary().cost for seed in range(20)) <= 1.09460 * 1.001


@pytest.mark.parametrize("method", METHODS)
def test_sorted_and_shifted_rows_do_as_well_and_the_cost_is_that_of_the_centres(fit, method):
    rows, best = blobs(40_000, 20, 50, 3)
    for arranged in (rows, np.random.default_rng(1).permutation(rows), rows + 1e8):
        result = fit(arranged, 20, method=method)
        assert result.summary().cost == pytest.approx(
            naive.kmeans_cost(arranged, result.model.centres), rel=1e-12
        )
        assert result.summary().cost < best * (1.3 if method == "lloyd" else 1.01)


def test_clusters_are_found_under_a_flat_spectrum(fit):
    rows, best = blobs(6000, 30, 400, 0.4)
    assert fit(rows.astype(np.float32), 30).summary().cost < best


@pytest.mark.parametrize("method", METHODS)
def test_rare_far_rows_get_centres_of_their_own(fit, method):
    rows, best = blobs(300_000, 10, 12, 5)
    far = [7, 123_456, 299_000]
    rows[far] += np.array([[1e4], [-1e6], [1e9]])
    result = fit(rows, 13, method=method)
    assert (result.row_counts()[result.solution.labels.load()[far]] == 1).all()
    if method != "lloyd":
        assert result.summary().cost < best * 1.02


def test_lloyd_ends_where_the_textbook_steps_from_its_own_seeds_do(fit):
    """Lloyd's algorithm promises only a local optimum, so an unlucky seed may cost more than the best."""
    rows, best = blobs(4000, 10, 12, 5)
    rows[[7, 1234, 3999]] += np.array([[1e4], [-1e6], [1e9]])
    costs = []
    for seed in range(5):
        after_one_step = fit(rows, 13, method="lloyd", seed=seed, max_iter=1).model.centres
        expected = naive.lloyd(rows, after_one_step, 100)
        result = fit(rows, 13, method="lloyd", seed=seed)
        assert result.fitting.converged
        assert result.model.centres == pytest.approx(expected, rel=1e-9)
        assert result.summary().cost == pytest.approx(naive.kmeans_cost(rows, expected), rel=1e-9)
        costs.append(result.summary().cost)
    assert np.median(costs) < best * 1.02


def test_fine_detail_in_groups_far_apart(fit):
    rows, best = blobs(50_000, 20, 40, 3)
    rows[np.linalg.norm(rows - rows[0], axis=1) < 15] += 1e8
    assert fit(rows, 20).summary().cost < best * 1.01


def test_lloyd_takes_the_textbook_steps(fit):
    rows = np.random.default_rng(0).normal(size=(500, 4))
    result = fit(rows, 6, rows[:6], method="lloyd", max_iter=3)
    assert result.model.centres == pytest.approx(naive.lloyd(rows, rows[:6], 3))
    assert result.fitting.converged is False
    result = fit(rows, 6, rows[:6], method="lloyd")
    assert result.model.centres == pytest.approx(naive.lloyd(rows, rows[:6], 300))
    assert result.fitting.converged


@given(
    st.lists(st.tuples(st.integers(-2, 2), st.integers(0, 1)), min_size=1, max_size=25),
    st.integers(1, 10),
    st.sampled_from(METHODS),
    st.sampled_from([1e-100, 0.1, 1e100]),
    st.booleans(),
)
def test_no_centre_is_nan_empty_or_repeated(fit, points, k, method, scale, from_one_point):
    rows, start = np.array(points) * scale, np.zeros((k, 2)) if from_one_point else None
    if k > len(set(points)):
        with pytest.raises(InputError, match="more than the number of"):
            fit(rows, k, start, method=method)
        return
    result = fit(rows, k, start, method=method)
    distances = naive.squared_distances(rows, result.model.centres)
    assert len(set(distances.argmin(axis=1))) == k
    assert result.summary().cost == pytest.approx(distances.min(axis=1).mean(), rel=1e-9, abs=0)
    members = np.where(distances.argmin(axis=1)[:, None] == np.arange(k), distances, np.inf)
    assert members[representatives(result), np.arange(k)] == pytest.approx(
        members.min(axis=0), rel=1e-9, abs=0
    )


def test_small_clusters_over_many_blocks_converge(fit, monkeypatch):
    monkeypatch.setattr("dmtool.clustering.dense.points.MIN_TASK_WORK", 1)
    monkeypatch.setattr("dmtool.clustering.dense.partition.MIN_WORK_FOR_WORKERS", 1)
    rows = np.random.default_rng(0).normal(size=(4000, 32))
    result = fit(rows, 300, rows[:300])
    assert result.fitting.converged and result.fitting.passes < 60


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_lloyd_with_all_its_bounds_still_takes_the_textbook_steps(fit, metric):
    rows, _ = blobs(9000, 20, 70, 0.5)
    expected, rows = rows[:64], unit_rows(rows) if metric == "cosine" else rows
    for _ in range(12):
        expected = naive.lloyd(rows, unit_rows(expected) if metric == "cosine" else expected, 1)
    result = fit(rows, 64, rows[:64], method="lloyd", max_iter=12, metric=metric)
    assert result.model.centres == pytest.approx(
        unit_rows(expected) if metric == "cosine" else expected, abs=1e-6
    )
    assert (np.diff(result.solution.cost_history) <= 0).all()


def test_a_thousand_clusters_are_all_found_by_probing_and_the_labels_are_exact(fit, monkeypatch):
    monkeypatch.setattr("dmtool.clustering.effort.CHEAP_PASS", 1e8)
    rows, best = blobs(20_000, 1000, 24, 4)
    result = fit(rows.astype(np.float32), 1000)
    assert result.summary().cost < best * 0.96  # A centre takes a twentieth of its 20 rows' variance.
    table = naive.squared_distances(rows[::40].astype(np.float32), result.model.centres)
    assert np.array_equal(result.solution.labels.load()[::40], table.argmin(axis=1))


def test_the_search_leaves_only_the_labels_and_the_distances_in_scratch(fit, inline):
    rows, _ = blobs(3000, 30, 8, 1)
    inline.scratch.store(rows)  # This makes the process's own file, which stays.
    before = set(os.listdir(inline.scratch.folder))
    solution = fit(rows, 30).solution
    results = {os.path.basename(stored.path) for stored in (solution.labels, solution.distances)}
    assert set(os.listdir(inline.scratch.folder)) - before == results
