import os
import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score, silhouette_score

from dmtool.api import Options, kmeans, open_session
from dmtool.errors import InputError
from tests import naive

INLINE = Options(workers=1)
METHODS = ["hartigan", "lloyd", "minibatch", "coreset"]


def fit(rows, k, weights=None, **settings):
    return kmeans.fit(rows, kmeans.Settings(k, **settings), INLINE, weights=weights)


def groups(count=300, width=6):
    rng = np.random.default_rng(0)
    labels = np.arange(count) % 4
    return 8 * np.eye(width)[labels] + rng.normal(size=(count, width)), labels


def topics(count=400, width=3000):
    """Each row has 20 of its topic's 60 words, and 5 of any."""
    rng, labels = np.random.default_rng(0), np.arange(count) % 4
    words = np.c_[
        rng.integers(60, size=(count, 20)) + 60 * labels[:, None], rng.integers(width, size=(count, 5))
    ]
    values = rng.uniform(1, 2, words.size)
    return sparse.csr_array((values, (np.arange(count).repeat(25), words.ravel())), (count, width)), labels


@pytest.mark.parametrize("method", METHODS)
def test_cosine_ignores_lengths_and_leaves_zeros_out(method):
    rows, labels = groups()
    rows *= np.random.default_rng(1).lognormal(0, 3, (300, 1))
    rows[7] = 0
    found, has_direction = fit(rows, 4, metric="cosine", method=method), rows.any(axis=1)
    assert found.labels[7] == -1 and "Rows of zeros" in found.notes[0]
    assert adjusted_rand_score(labels[has_direction], found.labels[has_direction]) == 1
    assert np.linalg.norm(found.centres, axis=1) == pytest.approx(1)
    cosines = (
        rows[has_direction] @ found.centres.T / np.linalg.norm(rows[has_direction], axis=1, keepdims=True)
    )
    assert found.cost == pytest.approx(1 - cosines.max(axis=1).mean())
    assert np.array_equal(kmeans.assign(found, 3 * rows, INLINE).labels, found.labels)


@pytest.mark.parametrize("method", METHODS)
def test_a_weight_counts_as_that_many_copies(method):
    rows, _ = groups()
    weights = np.arange(300) % 5
    rows[0] = 1e6  # Its weight is 0.
    found, copies = fit(rows, 4, weights, method=method), fit(rows.repeat(weights, axis=0), 4)
    assert found.cost == pytest.approx(copies.cost, rel=1e-9 if method in METHODS[:2] else 0.02)
    distances = naive.squared_distances(rows, found.centres)
    assert found.cost == pytest.approx(np.average(distances.min(axis=1), weights=weights))
    assert np.array_equal(found.labels, distances.argmin(axis=1))


@pytest.mark.parametrize("weights", [[1, 2], [-1] * 300, [np.nan] * 300, [0] * 300])
def test_unfit_weights_are_refused(weights):
    with pytest.raises(InputError, match="weight"):
        fit(groups()[0], 2, weights)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("is_spread", [False, True])
def test_sparse_rows_are_clustered_as_dense_ones_are(metric, is_spread, monkeypatch):
    if is_spread:
        monkeypatch.setattr("dmtool.clustering.sparse.partition.MIN_WORK_FOR_WORKERS", 1)
        monkeypatch.setattr("dmtool.clustering.sparse.points.MIN_TASK_WORK", 20_000)
    rows, labels = topics()
    weights = 1 + np.arange(400) % 3
    found = fit(rows, 4, weights, metric=metric)
    assert adjusted_rand_score(labels, found.labels) == 1
    dense = kmeans.assign(found, rows.toarray(), INLINE, weights=weights)
    assert np.array_equal(dense.labels, found.labels) and dense.cost == pytest.approx(found.cost)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_scaling_standardises_and_the_centres_stay_in_their_own_units(is_sparse):
    rows = topics()[0] if is_sparse else np.c_[groups()[0] * [1e4, 1, 1, 1, 1e-3, 1] + 1e5, np.full(300, 0.1)]
    found, dense = fit(rows, 4, scale=True), rows.toarray() if is_sparse else rows
    spread = np.where(dense.std(axis=0) > 1e-9, dense.std(axis=0), 1)
    distances = naive.squared_distances(dense / spread, found.centres / spread)
    assert found.cost == pytest.approx(distances.min(axis=1).mean())
    assert found.centres[0] == pytest.approx(dense[found.labels == 0].mean(axis=0), abs=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("data", [groups, topics])
def test_of_several_k_the_best_silhouette_is_kept(metric, data):
    rows, _ = data()
    found = fit(rows, range(1, 7), metric=metric)
    assert [trial.k for trial in found.trials] == [1, 2, 3, 4, 5, 6] and found.trials[0].silhouette is None
    assert len(found.centres) == 4 and found.trials[3].cost == found.cost
    assert found.trials[3].silhouette == pytest.approx(silhouette_score(rows, found.labels, metric=metric))


def test_a_column_of_times_does_not_drown_sparse_rows():
    (words, labels), times = topics(), 1.7e9 + 1e7 * (np.arange(400) // 200)
    rows = sparse.hstack([words, times[:, None]]).tocsr()
    found = fit(rows, 8)
    distances = naive.squared_distances(rows.toarray(), found.centres)
    assert np.array_equal(found.labels, distances.argmin(axis=1))
    assert found.cost == pytest.approx(distances.min(axis=1).mean()) and found.cost < 1.1 * fit(words, 4).cost
    assert adjusted_rand_score(labels + times, found.labels) > 0.7


def test_scaling_and_its_note_count_the_weights():
    rows, weights = groups()[0], np.arange(300) % 5
    rows[0, 0] = 1e6
    assert not fit(rows, 4, weights).notes
    assert fit(rows, 4, weights, scale=True).cost == pytest.approx(
        fit(rows.repeat(weights, axis=0), 4, scale=True).cost
    )


def test_a_result_outlives_the_call_and_serves_as_centres():
    rows, _ = groups()
    found = pickle.loads(pickle.dumps(fit(rows, 4, scale=True)))
    assert found.outcome.figures["cost"] == found.cost and len(found.squared_distances) == 300
    assert np.array_equal(kmeans.assign(found.model, rows, INLINE).labels, found.labels)
    assert kmeans.score(found, rows, INLINE).cost == pytest.approx(found.cost)
    with pytest.raises(InputError, match="session"):
        found.records()


@pytest.mark.parametrize(
    ("data", "method"), [*((groups, method) for method in METHODS), (topics, "hartigan")]
)
def test_several_k_leave_only_the_best_ones_results_in_scratch(data, method):
    rows, _ = data()
    with open_session(INLINE) as session:
        found = kmeans.fit(rows, kmeans.Settings(range(2, 9), method), session=session)
        sizes = [entry.stat().st_size for entry in os.scandir(session.engine.scratch.folder)]
        assert sizes.count(found.squared_distances.nbytes) == 1
        assert len(set(found.labels)) == 4


def test_sparse_centres_are_refused_as_such(tmp_path):
    (path := tmp_path / "centres.svm").write_text("0 1:1 2:3\n0 1:4 2:1\n")
    with pytest.raises(InputError, match="LIBSVM") as refusal:
        kmeans.assign(path, [[1, 2]], INLINE)
    assert "only svm" not in str(refusal.value)


def test_tiny_sparse_rows_keep_their_direction():
    rows = sparse.csr_array(([1e-200, 1e-200, 1, 1, 1, 1], [0, 499, 0, 499, 1, 299], [0, 2, 4, 6]))
    fitted = kmeans.fit(rows, kmeans.Settings(k=2, metric="cosine"), Options(workers=1))
    assert fitted.labels[0] == fitted.labels[1] != fitted.labels[2]
    assert fitted.cost == pytest.approx(0, abs=1e-6)


def test_a_sparse_file_of_several_splits_counts_as_one(tmp_path, monkeypatch):
    monkeypatch.setattr("dmtool.io.formats.sparse.TASK_VALUES", (50, 50))
    sparse.save_npz(tmp_path / "rows.npz", sparse.random(100, 20, 0.2, format="csr", random_state=0))
    fitted = kmeans.fit(tmp_path / "rows.npz", kmeans.Settings(k=2), Options(workers=1))
    assert fitted.outcome.read_as["input"].files == 1
