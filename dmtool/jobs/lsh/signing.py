"""The map: each item becomes its band keys, spilled for the shuffle."""

import numpy as np

from dmtool.engine import Scratch
from dmtool.engine.shuffle import Run, spill
from dmtool.jobs.lsh.kernels.minhash import band_keys
from dmtool.jobs.lsh.settings import Settings
from dmtool.text.ngrams import Shingles

KEYS_PER_RUN = 1 << 22


def sign(scratch: Scratch, settings: Settings, shingles: Shingles) -> list[Run]:
    """An exact search has no bands."""
    banding, (hashes, offsets, _), count = settings.banding, shingles, len(shingles.offsets) - 1
    runs, step = [], max(KEYS_PER_RUN // banding.bands, 1)
    for first in range(0, 0 if settings.exact else count, step):
        rows = np.flatnonzero(np.diff(offsets[first : first + step + 1]))
        bounds = offsets[first + rows], offsets[first + rows + 1]
        keys = band_keys(hashes, *bounds, banding.bands, banding.rows, settings.seed)
        runs.append(spill(scratch, keys, rows[:, None], min(step, count - first)))
    return runs
