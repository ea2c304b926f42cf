import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmtool.engine import offsets_of
from dmtool.io.strings import Strings
from dmtool.jobs.lsh.kernels.minhash import band_keys, family_of
from dmtool.jobs.lsh.kernels.sets import SortedSets, jaccard_of_pairs
from dmtool.jobs.lsh.sets import as_sets
from dmtool.kernels.hashing import mix
from tests import naive

hashes = st.integers(0, 2**64 - 2)


def flat(lists):
    return np.array([value for values in lists for value in values], np.uint64), offsets_of(
        list(map(len, lists))
    )


@given(st.lists(st.lists(hashes | st.sampled_from([0, 5, 2**64 - 2]), max_size=40), max_size=5))
def test_sets_are_sorted_without_repeats(monkeypatch, lists):
    monkeypatch.setattr("dmtool.jobs.lsh.sets.LONG_ITEM", 5)
    values, offsets = flat(lists)
    sizes = as_sets(values, offsets)
    assert [values[at:][:size].tolist() for at, size in zip(offsets, sizes, strict=False)] == [
        sorted(set(x)) for x in lists
    ]


@given(st.sets(st.integers(0, 12), min_size=1), st.sets(st.integers(0, 12), min_size=1), st.floats(0.01, 1))
def test_jaccard_is_exact_at_and_above_the_threshold(a, b, threshold):
    values, offsets = flat([sorted(a), sorted(b)])
    expected = naive.jaccard(a, b)
    for bar in (threshold, expected or 1.0):
        (found,) = jaccard_of_pairs(
            SortedSets(values, offsets, np.diff(offsets)), np.array([0]), np.array([1]), bar
        )
        assert found == expected or (found == 0 and expected < bar)


@given(
    st.lists(hashes, min_size=1, max_size=30),
    st.integers(1, 20),
    st.integers(1, 9),
    st.integers(0, 2**63 - 1),
)
def test_band_keys_match_their_twin(monkeypatch, shingles, bands, rows, seed):
    monkeypatch.setattr("dmtool.jobs.lsh.kernels.minhash.SHINGLES_AT_ONCE", 7)
    salt, multipliers, weights = (np.asarray(part).tolist() for part in family_of(bands * rows, seed))
    terms = np.array(naive.minhash(shingles, salt, multipliers), np.uint64) * np.array(weights, np.uint64)
    keys = band_keys(
        np.array(shingles, np.uint64), np.array([0]), np.array([len(shingles)]), bands, rows, seed
    )
    assert keys[0].tolist() == mix.py_func(terms[: bands * rows].reshape(bands, rows).sum(axis=1)).tolist()


@pytest.mark.parametrize(("bands", "rows"), [(16, 16), (18, 7), (20, 5), (1, 1), (3, 2)])
@pytest.mark.parametrize(("size", "shared"), [(2, 1), (3, 2), (7, 6), (37, 34), (100, 80), (200, 190)])
def test_recall_follows_the_s_curve_on_consecutive_integers(bands, rows, size, shared):
    trials, union = 1500, 2 * size - shared
    shingles = Strings.of(map(str, range(trials * union))).hashes()
    starts = np.arange(trials) * union
    a, b = (band_keys(shingles, at, at + size, bands, rows, 1) for at in (starts, starts + size - shared))
    expected = 1 - (1 - (shared / union) ** rows) ** bands
    spread = (expected * (1 - expected) / trials) ** 0.5
    assert (a == b).any(axis=1).mean() == pytest.approx(expected, abs=4 * spread + 1 / trials)
