import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmtool.engine.storage import offsets_of
from dmtool.io.strings import Strings
from dmtool.jobs.lsh.kernels.minhash import band_keys, sign
from dmtool.jobs.lsh.kernels.sets import jaccard_of_pairs
from dmtool.jobs.lsh.sets import as_sets
from tests import naive

hashes = st.integers(0, 2**64 - 2)
run_sign = numba.njit(lambda *arguments: sign(*arguments))


def flat(lists):
    return np.array([value for values in lists for value in values], np.uint64), offsets_of(
        list(map(len, lists))
    )


@given(st.lists(st.lists(hashes | st.sampled_from([0, 5, 2**64 - 2]), max_size=40), max_size=5))
def test_sets_are_sorted_without_repeats(lists):
    values, offsets = flat(lists)
    sizes = as_sets(values, offsets, long=5)
    assert [values[at:][:size].tolist() for at, size in zip(offsets, sizes, strict=False)] == [
        sorted(set(x)) for x in lists
    ]


@given(st.sets(st.integers(0, 12), min_size=1), st.sets(st.integers(0, 12), min_size=1), st.floats(0.01, 1))
def test_jaccard_is_exact_at_and_above_the_threshold(a, b, threshold):
    values, offsets = flat([sorted(a), sorted(b)])
    expected = naive.jaccard(a, b)
    for bar in (threshold, expected or 1.0):
        (found,) = jaccard_of_pairs(values, offsets, np.diff(offsets), np.array([0]), np.array([1]), bar)
        assert found == expected or (found == 0 and expected < bar)


@given(
    st.lists(hashes, min_size=1, max_size=30),
    hashes,
    st.lists(st.integers(0, 2**32 - 1), min_size=64, max_size=70),
)
def test_signature_matches_its_twin(shingles, salt, multipliers):
    signature = np.empty(len(multipliers), np.uint32)
    run_sign(
        np.array(shingles, np.uint64),
        0,
        len(shingles),
        np.uint64(salt),
        np.array(multipliers, np.uint32),
        signature,
    )
    assert signature.tolist() == naive.minhash(shingles, salt, multipliers)


@pytest.mark.parametrize(("bands", "rows"), [(16, 16), (20, 5), (1, 1), (3, 2)])
@pytest.mark.parametrize(("size", "shared"), [(2, 1), (3, 2), (7, 6), (37, 34), (100, 80), (200, 190)])
def test_recall_follows_the_s_curve_on_consecutive_integers(bands, rows, size, shared):
    trials, union = 1500, 2 * size - shared
    shingles = Strings.of(map(str, range(trials * union))).hashes()
    starts = np.arange(trials) * union
    a, b = (band_keys(shingles, at, at + size, bands, rows, 1) for at in (starts, starts + size - shared))
    expected = 1 - (1 - (shared / union) ** rows) ** bands
    spread = (expected * (1 - expected) / trials) ** 0.5
    assert (a == b).any(axis=1).mean() == pytest.approx(expected, abs=4 * spread + 1 / trials)
