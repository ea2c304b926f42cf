"""Grouping by Hamming distance, against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmtool.jobs.imtrends import neighbours
from dmtool.jobs.imtrends.hash_groups import bits_of


def clumps(seed, count=300):
    """Return distinct hashes that lie around twenty random ones, their weights, and all their distances."""
    rng = np.random.default_rng(seed)
    flips = np.packbits(rng.random((count, 64)) < 0.06, axis=1).view(np.uint64)[:, 0]
    hashes = np.unique(rng.choice(rng.integers(2**64, size=20, dtype=np.uint64), count) ^ flips)
    return hashes, rng.integers(1, 5, len(hashes)), np.bitwise_count(hashes[:, None] ^ hashes)


@given(st.integers(0, 999), st.integers(0, 12), st.sampled_from([300, 30_000, 300_000]))
def test_neighbours_are_those_of_brute_force_under_any_plan(inline, seed, radius, planned_for):
    hashes, weights, distances = clumps(seed)
    with pytest.MonkeyPatch.context() as patch:
        cheapest_plan = neighbours._cheapest_plan
        patch.setattr(neighbours, "_cheapest_plan", lambda _, radius: cheapest_plan(planned_for, radius))
        patch.setattr(neighbours, "MAX_KEY_BITS", 13)
        neighbourhoods = neighbours.Neighbourhoods(inline, hashes, weights, radius)
    near = (distances <= radius) & (distances > 0)
    assert np.array_equal(neighbourhoods.neighbour_counts, near.sum(axis=1))
    assert np.array_equal(neighbourhoods.neighbour_weights, near @ weights)


@given(st.integers(0, 999), st.integers(0, 12))
def test_each_hash_has_its_nearest_centre_within_the_radius_and_centres_lie_apart(inline, seed, radius):
    hashes, weights, distances = clumps(seed)
    centre_of = neighbours.radius_groups(inline, hashes, weights, radius)
    centres = np.unique(centre_of)
    to_centre = distances[np.arange(len(hashes)), centre_of]
    assert to_centre.max() <= radius and np.array_equal(to_centre, distances[:, centres].min(axis=1))
    assert (distances[np.ix_(centres, centres)] > radius).sum() == len(centres) * (len(centres) - 1)


@given(st.integers(0, 999), st.integers(1, 10))
def test_modes_are_those_of_plain_mean_shift(inline, seed, bandwidth):
    hashes, weights, _ = clumps(seed, 80)
    points = hashes
    for _ in range(neighbours.MAX_SHIFTS):
        is_in_reach = np.bitwise_count(points[:, None] ^ hashes) <= bandwidth
        votes = np.where(is_in_reach, weights, 0) @ (2.0 * bits_of(hashes) - 1)
        points = np.packbits(votes >= 0, axis=1).view(np.uint64)[:, 0]
    assert np.array_equal(neighbours.Neighbourhoods(inline, hashes, weights, bandwidth).modes(), points)
