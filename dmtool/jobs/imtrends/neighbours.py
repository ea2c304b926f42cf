"""Groups distinct hashes by Hamming distance, in time far under quadratic."""

import itertools
import math
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Stored, StoredObject, offsets_of, spans, task_count
from dmtool.jobs.imtrends.kernels.hamming import (
    UNCOVERED,
    Index,
    count_neighbours,
    fill_buckets,
    group_around_centres,
    list_neighbours,
    shift_to_means,
)

MAX_KEY_BITS = 22
MAX_SHIFTS = 20
TASK_PROBES = 1 << 23, 1 << 28  # The least and the most, summed over the hashes.
WAVES, LEAST_WAVE, MOST_LISTED = 32, 1 << 14, 64
POINTS_PER_TASK = 1 << 15
# The bits of low frequencies go together, which would crowd one chunk's buckets. This deals them out.
_DEALT = np.uint64(1) << np.arange(64, dtype=np.uint64) * 27 % 64
_DEALING = _DEALT.reshape(8, 8) @ (
    np.arange(256, dtype=np.uint64) >> np.arange(8, dtype=np.uint64)[:, None] & 1
)

SharedIndex = StoredObject[tuple[Index, Array, Array]]  # With the hashes and their weights.


class Neighbourhood:
    def __init__(self, engine: Engine, hashes: Array, weights: Array, radius: int) -> None:
        self.engine = engine
        self._shared = engine.scratch.store_object(
            (_index(engine, hashes, radius), hashes, weights.astype(np.int32))
        )
        probes = self._load()[0].probes
        count = min(task_count(len(probes) * len(hashes), *TASK_PROBES), len(probes))
        tasks = [probes[task::count].copy() for task in range(count)]
        # Each hash's neighbours, and their weight.
        self.counts = engine.reduce(partial(_count, self._shared), np.add, tasks, "Grouping")

    def centres(self) -> Array:
        """Each hash's centre, which is within the radius of it. The densest places get centres first."""
        index, hashes, weights = self._load()
        joined = np.flatnonzero(self.counts[:, 0])
        order = joined[np.lexsort((-weights[joined], -weights[joined] - self.counts[joined, 1]))]
        centres, distances = np.arange(len(hashes), dtype=np.int32), np.full(len(hashes), UNCOVERED, np.int8)
        # The choice is sequential. So in waves, workers list the neighbours of hashes that may yet become centres.
        for wave in np.array_split(order, min(len(order) // LEAST_WAVE + 1, WAVES)):
            wave = wave[distances[wave] == UNCOVERED]
            counts = self.counts[wave, 0] + 1
            listed = counts * (counts <= MOST_LISTED)  # Of a dense clump, one centre will cover the rest.
            tasks = [
                (hashes[wave[span]], listed[span]) for span in spans(len(wave), LEAST_WAVE // 8, LEAST_WAVE)
            ]
            found = np.concatenate([centres[:0], *self.engine.map(partial(_list, self._shared), tasks)])
            group_around_centres(index, hashes, wave, counts, found, offsets_of(listed), centres, distances)
        return centres

    def modes(self) -> Array:
        """Where mean shift, with a flat kernel, takes each hash."""
        points = self._load()[1].copy()
        moving = np.flatnonzero(self.counts[:, 0])
        starts, codes, enough = points[moving], np.arange(len(moving)), self.counts[moving, 0] + 1
        for _ in range(MAX_SHIFTS):
            if not len(moving):
                break
            tasks = [
                (starts[span], enough[span])
                for span in spans(len(starts), POINTS_PER_TASK // 8, POINTS_PER_TASK)
            ]
            ends = np.concatenate(list(self.engine.map(partial(_shift, self._shared), tasks)))
            points[moving] = ends[codes]
            moving = moving[(ends != starts)[codes]]
            starts, codes = np.unique(points[moving], return_inverse=True)  # Points that meet go on as one.
            enough = np.full(len(starts), len(points), np.int32)
        return points

    def _load(self) -> tuple[Index, Array, Array]:
        return _loaded(self._shared)


def radius_groups(engine: Engine, hashes: Array, weights: Array, radius: int) -> Array:
    return Neighbourhood(engine, _dealt(hashes), weights, radius).centres()


def mean_shift_groups(engine: Engine, hashes: Array, weights: Array, bandwidth: int) -> Array:
    """Modes within the bandwidth of each other are one, as in scikit-learn."""
    modes, codes = np.unique(
        Neighbourhood(engine, _dealt(hashes), weights, bandwidth).modes(), return_inverse=True
    )
    return Neighbourhood(engine, modes, np.bincount(codes, weights), bandwidth).centres()[codes]


def _dealt(hashes: Array) -> Array:
    dealt = np.zeros(len(hashes), np.uint64)
    for byte, values in enumerate(np.ascontiguousarray(hashes).view(np.uint8).reshape(-1, 8).T):
        dealt |= _DEALING[byte][values]
    return dealt


def _plan(count: int, radius: int) -> tuple[int, list[int]]:
    """The bits of a key and each chunk's radius, by the nanoseconds that they should take."""

    def cost(plan: tuple[int, list[int]]) -> float:
        bits, radii = plan
        probes = sum(math.comb(bits, flips) for reach in radii for flips in range(reach + 1))
        return probes * (4 * 2**bits + 2 * count + count**2 / 2**bits / 4 + 2000) + len(radii) * 30 * count

    spreads = [[(radius - chunk) // chunks for chunk in range(chunks)] for chunks in range(1, radius + 2)]
    return min(
        ((bits, radii) for radii in spreads for bits in range(min(64 // len(radii), MAX_KEY_BITS) + 1)),
        key=cost,
    )


def _index(engine: Engine, hashes: Array, radius: int) -> Index:
    """With handles in place of its three large arrays."""
    bits, radii = _plan(len(hashes), radius)
    shapes = (len(hashes), np.uint64), (len(hashes), np.int32), (2**bits + 1, np.int32)
    stored = [engine.scratch.allocate((len(radii), width), dtype) for width, dtype in shapes]
    engine.run(partial(_fill_chunk, engine.scratch.store(hashes)[0], bits, stored), range(len(radii)))
    probes = [
        (chunk, sum(1 << bit for bit in flipped))
        for flips in range(max(radii) + 1)
        for chunk in range(len(radii))
        for flipped in itertools.combinations(range(bits), flips)
        if flips <= radii[chunk]
    ]
    return Index._make([*stored, np.array(radii), np.array(probes), bits, radius])


def _fill_chunk(hashes: Stored, bits: int, stored: list[Stored], chunk: int) -> None:
    ordered, ids, starts = rows = [np.zeros(whole.shape[1], whole.dtype) for whole in stored]
    fill_buckets(hashes.load(), chunk * bits, starts, ordered, ids)
    for whole, row in zip(stored, rows, strict=True):
        whole[chunk:].write(row)


def _loaded(shared: SharedIndex) -> tuple[Index, Array, Array]:
    index, hashes, weights = shared.load()
    return (
        Index._make(field.load() if isinstance(field, Stored) else field for field in index),
        hashes,
        weights,
    )


def _count(shared: SharedIndex, probes: Array) -> Array:
    index, hashes, weights = _loaded(shared)
    counts = np.zeros((len(hashes), 2), np.int32)
    count_neighbours(index, probes, weights, counts)
    return counts


def _list(shared: SharedIndex, task: tuple[Array, Array]) -> Array:
    return list_neighbours(_loaded(shared)[0], *task)


def _shift(shared: SharedIndex, task: tuple[Array, Array]) -> Array:
    return shift_to_means(*_loaded(shared), *task)
