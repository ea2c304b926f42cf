"""`--effort fast`, and the kernels for few dimensions, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmtool.api import InputError, Options, Session, kmeans
from dmtool.clustering.dense.index import CentreIndex
from dmtool.clustering.fast.kernels import UNASSIGNED, move_rows
from dmtool.clustering.fast.rounded import RoundedRows
from dmtool.kernels.codes import Codes


def mixture(count, k, dimensions, spread=3):
    rng = np.random.default_rng(0)
    return spread * rng.normal(size=(k, dimensions))[rng.integers(k, size=count)] + rng.normal(
        size=(count, dimensions)
    )


def squares(rows, centres):
    return np.square(rows).sum(axis=1)[:, None] - 2 * rows @ centres.T + np.square(centres).sum(axis=1)


@pytest.fixture
def session(inline):
    return Session(inline, Options())


@given(
    st.integers(1, 70), st.integers(1, 20), st.integers(1, 40), st.sampled_from([0, 1e3]), st.integers(0, 99)
)
def test_narrow_points_get_their_nearest_centre_and_the_first_of_a_tie(count, k, dimensions, offset, seed):
    rng = np.random.default_rng(seed)
    rows = offset + rng.integers(-2, 3, (count, dimensions)) / 4
    centres = offset + rng.integers(-2, 3, (k, dimensions)) / 4
    index = CentreIndex(centres.astype(np.float32), is_for_nearest_alone=True)
    nearest = index.nearest(rows.astype(np.float32), rows, centres)
    exact = np.square(rows[:, None] - centres).sum(axis=2)
    assert nearest.labels.tolist() == exact.argmin(axis=1).tolist()
    assert nearest.distances.tolist() == exact.min(axis=1).tolist()


@given(st.integers(1, 30), st.integers(1, 140), st.integers(1, 70), st.integers(0, 99))
def test_rounded_rows_take_their_cheapest_centre_and_the_sums_follow(count, k, dimensions, seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(count, dimensions)).astype(np.float32)
    centres = rng.normal(size=(k, dimensions)).astype(np.float32)
    rows = RoundedRows(np.zeros(dimensions), Codes.of(points), rng.uniform(1, 2, count))
    numbers = np.arange(count)
    labels = rng.integers(k, size=count, dtype=np.int32)
    joining, staying = rng.uniform(0.5, 1.5, (2, k))

    choices, prices = rows.cheapest(numbers, centres, joining, staying, labels)
    exact = squares(points, centres) * np.where(labels[:, None] == np.arange(k), staying, joining)
    assert prices == pytest.approx(exact.min(axis=1), rel=0.05, abs=0.05)
    assert exact[numbers, choices] == pytest.approx(exact.min(axis=1), rel=0.05, abs=0.05)

    current = np.full(count, UNASSIGNED, np.int32)
    sums, sizes = np.zeros((k, dimensions), np.float32), np.zeros(k)
    for wanted in (labels, choices):
        move_rows(
            rows.codes.words.view(np.int8),
            rows.codes.facts,
            rows.weights,
            numbers,
            wanted,
            current,
            sums,
            sizes,
        )
    membership = (current == np.arange(k)[:, None]) * rows.weights
    assert set(labels) <= set(current)
    assert sizes == pytest.approx(membership.sum(axis=1))
    assert sums == pytest.approx(membership @ rows.points(numbers), abs=1e-3)


@pytest.mark.parametrize(("k", "metric"), [(1, None), (40, None), (400, None), (400, "cosine")])
def test_fast_centres_cost_little_more_and_the_estimate_is_near(session, k, metric):
    rows = mixture(12_000, 60, 16)
    weights = np.random.default_rng(1).integers(0, 4, len(rows))
    full = kmeans.fit(rows, kmeans.Settings(k=k, metric=metric), weights=weights, session=session)
    fast = kmeans.fit(
        rows, kmeans.Settings(k=k, metric=metric, effort="fast"), weights=weights, session=session
    )
    exact = kmeans.assign(fast, rows, weights=weights, session=session)

    assert len(np.unique(fast.centres, axis=0)) == k
    assert exact.cost < 1.35 * full.cost
    assert fast.cost == pytest.approx(exact.cost, rel=0.04)
    assert fast.outcome.figures["cost_is_estimate"] and "estimated from a sample" in fast.outcome.sentence
    assert np.array_equal(fast.labels, exact.labels)


@pytest.mark.parametrize(
    "rows",
    [mixture(500, 5, 4), mixture(6000, 5, 4, spread=1e6), 1e20 * mixture(6000, 5, 4)],
    ids=["few", "finer than bytes", "beyond float32"],
)
def test_rows_that_do_not_suit_it_get_the_full_effort(session, rows):
    fast = kmeans.fit(rows, kmeans.Settings(k=5, effort="fast"), session=session)
    assert fast.outcome.figures["effort"] == "full"
    assert np.array_equal(fast.centres, kmeans.fit(rows, kmeans.Settings(k=5), session=session).centres)


def test_several_k_get_exact_costs(session):
    rows = mixture(6000, 4, 8, spread=8)
    fast = kmeans.fit(rows, kmeans.Settings(k=range(2, 7), effort="fast"), session=session)
    assert len(fast.centres) == 4 and not fast.outcome.figures["cost_is_estimate"]
    assert fast.cost == pytest.approx(squares(rows, fast.centres).min(axis=1).mean())


def test_what_it_cannot_do_is_refused(session):
    rows = np.arange(6000)[:, None] % 7 * np.ones(3)
    with pytest.raises(InputError, match="distinct rows"):
        kmeans.fit(rows, kmeans.Settings(k=8, effort="fast"), session=session)
    with pytest.raises(InputError, match="init"):
        kmeans.fit(rows, kmeans.Settings(effort="fast"), init=rows[:2], session=session)
    with pytest.raises(InputError, match="method"):
        kmeans.Settings(k=2, effort="fast", method="lloyd")


def test_the_bytes_do_not_depend_on_the_workers(cli):
    np.save(cli.folder / "rows.npy", mixture(70_000, 60, 64).astype(np.float32))
    command = ["kmeans", "fit", "rows.npy", "-k", 300, "--effort", "fast", "--representatives", "typical.tsv"]
    assert cli(*command, "--workers", 1) == cli(*command, "--workers", 2, "--report", "report.html")
    assert "effort=fast" in cli.stderr
    assert np.loadtxt(cli.folder / "typical.tsv")[:, 1].sum() == 70_000


def test_lloyds_steps_without_bounds_are_those_of_the_plain_algorithm(session):
    rows = mixture(30_000, 30, 24, spread=1).astype(np.float32).astype(float)
    centres = rows[:50]
    found = kmeans.fit(rows, kmeans.Settings(method="lloyd", max_iter=5), init=centres, session=session)
    for _ in range(5):
        labels = squares(rows, centres).argmin(axis=1)
        centres = np.array([rows[labels == cluster].mean(axis=0) for cluster in range(50)])
    assert found.centres == pytest.approx(centres)


def test_a_few_heavy_rows_are_in_both_samples(session):
    rows = mixture(40_000, 5, 4)
    weights = np.ones(len(rows))
    rows[[7, 9000, 31_000]] += 30 * np.eye(4)[:3]
    weights[[7, 9000, 31_000]] = 20_000
    fast = kmeans.fit(rows, kmeans.Settings(k=8, effort="fast"), weights=weights, session=session)
    exact = kmeans.assign(fast, rows, weights=weights, session=session)
    assert exact.squared_distances[[7, 9000, 31_000]].max() < 1
    assert fast.cost == pytest.approx(exact.cost, rel=0.05)


def test_rows_of_flags_are_told_apart(session):
    rows = np.random.default_rng(0).integers(2, size=(6000, 30))
    assert (
        kmeans.fit(rows, kmeans.Settings(k=50, effort="fast"), session=session).outcome.figures["effort"]
        == "fast"
    )
