"""Events from all over a log, with their features spelled out."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, offsets_of
from dmtool.engine.storage import take_ragged
from dmtool.jobs.bandit.logs.log import Chunk, Log, Part, Pools

MOST_EVENTS = 1 << 16
MOST_VALUES = 1 << 24
CIRCUMSTANCES = 4


@dataclass(frozen=True)
class Sample:
    contexts: Array  # A row for each circumstance, and then for each feature.
    shown: Array
    rewards: Array
    pools: Pools

    def __len__(self) -> int:
        return len(self.shown)

    @property
    def features(self) -> Array:
        return self.contexts[CIRCUMSTANCES:]


def sample_of(engine: Engine, log: Log) -> Sample:
    rows = np.arange(CIRCUMSTANCES + len(log.features))
    step = -(-log.count // min(MOST_EVENTS, MOST_VALUES // len(rows)))
    parts = list(engine.map(partial(_sample, rows, step), log.parts))
    firsts = offsets_of([len(part.pools.offsets) - 1 for part in parts])
    pools = Pools(
        np.concatenate([part.pools.codes + first for part, first in zip(parts, firsts, strict=False)]),
        offsets_of(np.concatenate([np.diff(part.pools.offsets) for part in parts])),
        np.concatenate([part.pools.arms for part in parts]),
    )
    return Sample(
        np.hstack([part.contexts for part in parts]),
        np.concatenate([part.shown for part in parts]),
        np.concatenate([part.rewards for part in parts]),
        pools,
    )


def contexts_of(chunk: Chunk, places: Array, rows: Array) -> Array:
    """For some events, these ascending rows of what a logging policy may have looked at.

    The circumstances are an event's place in the log, its time, its pool's size, and a number that tells pools apart.
    """
    events, pools = chunk.events, chunk.pools
    offsets, entries = take_ragged(events.offsets, places)
    wanted = CIRCUMSTANCES + chunk.feature_of
    row_of = np.where(
        np.isin(wanted, rows), rows.searchsorted(wanted), len(rows)
    )  # The last row takes the rest.
    cells = row_of[events.features[entries]] * len(places) + np.repeat(
        np.arange(len(places)), np.diff(offsets)
    )
    contexts = np.bincount(cells, events.values[entries], (len(rows) + 1) * len(places)).astype(float)
    contexts = contexts.reshape(len(rows) + 1, len(places))[:-1]
    codes, marks = (
        pools.codes[places],
        np.bincount(pools.owners(), np.sqrt(pools.arms), len(pools.offsets) - 1),
    )
    times, sizes = np.nan_to_num(events.times[places]), np.diff(pools.offsets)[codes]
    circumstances = np.array([chunk.first + places, times, sizes, marks[codes].round(6)])
    contexts[rows < CIRCUMSTANCES] = circumstances[rows[rows < CIRCUMSTANCES]]
    return contexts


def _sample(rows: Array, step: int, part: Part) -> Sample:
    """One event of every `step`, at a place that varies, since a log may take its articles in turn."""
    chunk, strides = part.load(), np.arange(part.first // step, (part.first + len(part)) // step + 1)
    places = strides * step + (strides * 0.618034 % 1 * step).astype(int) - part.first
    places = places[(places >= 0) & (places < len(part))]
    pools = Pools(chunk.pools.codes[places], chunk.pools.offsets, chunk.pools.arms)
    shown = chunk.arm_of[chunk.events.shown[places]]
    return Sample(
        contexts_of(chunk, places, rows),
        shown,
        chunk.events.rewards[places],
        pools.by_group(np.zeros(len(places), int))[0],
    )
