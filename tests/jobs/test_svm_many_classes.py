"""Hundreds of classes, whose scores are never all held at once."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score
from sklearn.svm import LinearSVC

from dmtool.api import Options, svm
from dmtool.jobs.svm.evaluation.ranking import Positives
from dmtool.jobs.svm.kernels import HINGE, LOG, SQUARED_HINGE, add_gradients, replace_by_slopes
from dmtool.kernels.jit import read_only

INLINE = Options(workers=1)


def blobs(classes, dimensions, spread=0.3, seed=0):
    """Return five rows of each class, and their labels. The classes' centres do not depend on the seed."""
    centres = np.random.default_rng(0).normal(size=(classes, dimensions))
    labels = np.arange(5 * classes) % classes
    noise = np.random.default_rng([seed, 1]).normal(size=(len(labels), dimensions))
    return centres[labels] + spread * noise, labels


@pytest.mark.parametrize("loss", [HINGE, SQUARED_HINGE, LOG])
def test_slopes_times_the_rows_are_the_gradients(loss):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(50, 3)).astype(np.float32)
    scores = rng.normal(size=(4, 50)).astype(np.float32)
    terms = (read_only(rng.integers(8, size=50, dtype=np.int32)), rng.random(50), loss, 0.1, 2)
    gradients = np.zeros((4, 4), np.float32)
    expected = add_gradients(
        read_only(rows.ravel()), None, np.arange(51) * 3, *terms, None, scores, gradients
    )
    losses = replace_by_slopes(*terms, scores)
    assert losses == pytest.approx(expected)
    assert np.c_[scores @ rows, scores.sum(axis=1)] == pytest.approx(gradients, abs=1e-4)


@pytest.mark.parametrize("dimensions", [6, 70])
def test_tiles_and_groups_reach_the_minimum_of_liblinear(monkeypatch, dimensions):
    monkeypatch.setattr("dmtool.jobs.svm.solvers.lbfgs.GROUP_WEIGHTS", 200)
    monkeypatch.setattr("dmtool.jobs.svm.solvers.objective.MIN_TILE_SCORERS", 4)
    rows, labels = blobs(90, dimensions)
    peer = LinearSVC(C=1, dual=False, tol=1e-6).fit(rows, labels)
    signs = np.where(labels[:, None] == np.arange(90), 1, -1)
    losses = np.square((1 - signs * peer.decision_function(rows)).clip(0)).sum()
    least = losses + (np.square(peer.coef_).sum() + np.square(peer.intercept_).sum()) / 2

    model = svm.train(rows, labels, svm.Settings(c=1, scale=False), INLINE)
    assert model.outcome.figures["objective"] == pytest.approx(least, rel=0.005)


@given(st.integers(0, 2**32), st.sampled_from([1, 3, 5]), st.integers(1, 39), st.booleans())
def test_ranking_in_two_pieces_is_that_of_scikit_learn(seed, scorers, cut, is_weighted):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(40) % 4)
    rankings = rng.integers(5, size=(40, scorers)).astype(float)
    weights = rng.uniform(0.1, 5, 40) if is_weighted else None
    positives = Positives.of(rankings[np.arange(40), labels.clip(max=scorers - 1)], labels, scorers, weights)
    counts = sum(
        positives.count_above(rankings[piece], weights[piece] if is_weighted else None)
        for piece in (slice(cut), slice(cut, None))
    )

    expected = [
        np.mean(
            [
                peer(labels == label, rankings[:, label], sample_weight=weights)
                for label in range(min(scorers, 4))
            ]
        )
        for peer in (roc_auc_score, average_precision_score)
    ]
    assert positives.figures(counts, weights.sum() if is_weighted else 40) == pytest.approx(expected)


def test_the_figures_of_many_classes_are_those_of_scikit_learn(monkeypatch, inline):
    monkeypatch.setattr("dmtool.jobs.svm.predict.CHUNK_VALUES", 100_000)
    monkeypatch.setattr("dmtool.jobs.svm.results.TASK_CELLS", 10_000)
    monkeypatch.setattr("dmtool.jobs.svm.evaluation.classes.MAX_SUMMARY_LABELS", 299)
    model = svm.train(*blobs(300, 6), options=INLINE)
    rows, labels = blobs(300, 6, seed=1)
    score = svm.score(model, rows, labels, INLINE)

    probabilities = svm.probabilities(model, rows, INLINE)
    assert score.auc == pytest.approx(roc_auc_score(labels, probabilities, multi_class="ovr"))
    expected = confusion_matrix(labels, svm.predict(model, rows, INLINE))
    assert np.array_equal(score.evaluation.confusion, expected)
    pieces = [table["predicted"] for table in score.class_records().tables(inline)]
    assert np.array_equal(np.concatenate(pieces), expected)
    assert score.outcome.figures["confusion"] is None


@pytest.mark.parametrize("solver", ["lbfgs", "dual"])
@pytest.mark.slow
def test_memory_stays_far_under_rows_times_classes(monkeypatch, solver):
    monkeypatch.setattr("dmtool.jobs.svm.calibration.MAX_SCORES", 20_000)
    monkeypatch.setattr("dmtool.jobs.svm.predict.CHUNK_VALUES", 20_000)
    settings = svm.Settings(solver=solver, epochs=2)

    def train(classes):
        rows, labels = blobs(classes, 4)
        with pytest.warns(svm.ConvergenceWarning):
            svm.train(csr_array(rows) if solver == "dual" else rows, labels, settings, INLINE, holdout=0.2)

    train(40)  # This loads the kernels, whose memory does not count.
    tracemalloc.start()
    try:
        train(1000)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # The training rows' scores would take 16 MB, and the confusion matrix 8 MB.
    assert peak_bytes < 5_000_000
