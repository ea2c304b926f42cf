import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from dmtool.api import Options, lsh
from dmtool.jobs.lsh.cosine import matcher

INLINE = Options(workers=1)


def cosines(rows, others):
    lengths = [np.maximum(np.linalg.norm(own, axis=1), 1e-100) for own in (rows, others)]
    return rows @ others.T / np.outer(*lengths)


def greedy(is_alike, order):
    kept, replaced = [], {}
    for item in order:
        if (keeper := next((other for other in kept if is_alike[item, other]), None)) is None:
            kept.append(item)
        else:
            replaced[item] = keeper
    return replaced


@st.composite
def walks(draw):
    """Each row lies near the one before, so that chains and crowds form. Some are zeros."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(1, 300)), draw(st.integers(2, 70))
    rows = rng.normal(size=shape[1]) + draw(st.sampled_from([0.003, 0.05, 1])) * rng.normal(
        size=shape
    ).cumsum(axis=0)
    rows *= rng.choice([0, 1e-9, 1, 1, 1e9], (shape[0], 1))
    return rng.permutation(rows) if draw(st.booleans()) else rows


@given(walks().filter(np.any), st.sampled_from([0.3, 0.9, 0.999]))
def test_pairs_duplicates_and_chains_are_those_of_the_whole_table(rows, threshold):
    table, settings = cosines(rows, rows), lsh.Settings(threshold)
    is_alike = table >= threshold
    expected = [(a, b, pytest.approx(table[a, b])) for a, b in np.argwhere(np.triu(is_alike, 1)).tolist()]
    assert lsh.pairs(rows, settings, INLINE) == expected
    assert lsh.duplicates(rows, settings, INLINE) == greedy(is_alike, range(len(rows)))
    labels = connected_components(is_alike)[1].tolist()
    chained = {item: labels.index(label) for item, label in enumerate(labels) if labels.index(label) != item}
    assert lsh.duplicates(rows, lsh.Settings(threshold, transitive=True), INLINE) == chained


@given(walks().filter(lambda rows: rows[::2].any() and rows[::-3].any()))
def test_against_and_keep(rows):
    own, others = rows[::2], rows[::-3]
    is_alike = cosines(own, others) >= 0.95
    assert [pair[:2] for pair in lsh.pairs(own, options=INLINE, against=others)] == list(
        map(tuple, np.argwhere(is_alike))
    )
    earliest = {item: int(row.argmax()) for item, row in enumerate(is_alike) if row.any()}
    assert lsh.duplicates(own, options=INLINE, against=others) == earliest

    scores = np.arange(len(rows)) * 7 % 5
    frame = pd.DataFrame({"score": scores, "embedding": list(rows)})
    found = lsh.duplicates(frame, lsh.Settings(vector_field="embedding", keep="max:score"), INLINE)
    expected = greedy(cosines(rows, rows) >= 0.95, (-scores).argsort(kind="stable").tolist())
    assert found == expected


def test_parallel_vectors_meet_a_threshold_of_one():
    rows = np.random.default_rng(0).normal(size=(100, 300))
    found = lsh.duplicates(np.r_[rows, 3.7 * rows, rows + 1e-5], lsh.Settings(1), INLINE)
    assert found == {100 + item: item for item in range(100)}


@pytest.mark.parametrize("step", [0.002, 0.03])
def test_over_many_lists_cleaning_follows_the_pairs_that_are_found(monkeypatch, step):
    for name, value in {
        "inverted_file.CHEAP_SEARCH": 0,
        "inverted_file.SAMPLE_ITEMS": 50,
        "matcher.FIRST_QUOTA": 2,
    }.items():
        monkeypatch.setattr(f"dmtool.jobs.lsh.cosine.{name}", value)
    monkeypatch.setattr("dmtool.jobs.lsh.cosine.directions.BLOCK_VALUES", (10_000, 10_000))
    rng = np.random.default_rng(0)
    walks = (rng.normal(size=(8, 1, 64)) + step * rng.normal(size=(8, 150, 64)).cumsum(axis=1)).reshape(
        -1, 64
    )
    rows, settings = np.r_[walks[::2], rng.permutation(walks[1::2])], lsh.Settings(0.99)
    is_alike, is_found = cosines(rows, rows) >= 0.99, np.eye(1200, dtype=bool)
    for a, b, _ in lsh.pairs(rows, settings, INLINE):
        is_found[a, b] = is_found[b, a] = True
    assert (is_found <= is_alike).all() and is_found.sum() >= 0.99 * is_alike.sum()
    assert lsh.duplicates(rows, settings, INLINE) == greedy(is_found, range(1200))

    pairs = lsh.pairs(rows[:600], settings, INLINE, against=rows[600:])
    assert all(is_alike[a, 600 + b] for a, b, _ in pairs) and len(pairs) >= 0.99 * is_alike[:600, 600:].sum()
    assert lsh.duplicates(rows[:600], settings, INLINE, against=rows[600:]) == {
        a: b for a, b, _ in pairs[::-1]
    }


def test_a_crowd_that_is_spread_over_lists_is_settled_at_once(monkeypatch):
    monkeypatch.setattr("dmtool.jobs.lsh.cosine.inverted_file.CHEAP_SEARCH", 0)
    rounds, first_matches = [], matcher._first_matches
    monkeypatch.setattr(
        matcher, "_first_matches", lambda *given: rounds.append(first_matches(*given)) or rounds[-1]
    )
    rows = 1 + 0.05 * np.random.default_rng(0).normal(size=(3000, 32))
    assert lsh.duplicates(rows, options=INLINE) == dict.fromkeys(range(1, 3000), 0)
    assert len(rounds) == 1 and len(rounds[0][0]) < 100 * len(rows)
