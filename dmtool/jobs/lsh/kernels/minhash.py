"""MinHash signatures, cut into bands."""

from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.hashing import mix
from dmtool.kernels.jit import inlined, kernel, u32, u64

LANES = 64  # The signature is padded to this, so the vector loop has no remainder.


@inlined
def _narrow(shingles: Array, at: int, last: int, salt: Any) -> Any:
    return u32((shingles[u64(min(at, last))] * salt) >> u64(32) | u64(1))


@inlined
def sign(shingles: Array, start: int, end: int, salt: Any, multipliers: Array, signature: Array) -> None:
    """signature[i] = min over the shingles x of multipliers[i] * x mod 2³².

    So plain a family is enough because x is already a well-mixed hash. Eight shingles share each pass
    over the signature; the last one fills a short group, which leaves every minimum as it is.
    """
    for i in range(len(signature)):
        signature[i] = 0xFFFFFFFF
    last = end - 1
    for at in range(start, end, 8):
        a, b = _narrow(shingles, at, last, salt), _narrow(shingles, at + 1, last, salt)
        c, d = _narrow(shingles, at + 2, last, salt), _narrow(shingles, at + 3, last, salt)
        e, f = _narrow(shingles, at + 4, last, salt), _narrow(shingles, at + 5, last, salt)
        g, h = _narrow(shingles, at + 6, last, salt), _narrow(shingles, at + 7, last, salt)
        for i in range(len(signature)):
            m = multipliers[i]
            low = min(min(u32(m * a), u32(m * b)), min(u32(m * c), u32(m * d)))
            high = min(min(u32(m * e), u32(m * f)), min(u32(m * g), u32(m * h)))
            signature[i] = min(signature[i], min(low, high))


@kernel
def band_keys(shingles: Array, starts: Array, ends: Array, bands: int, rows: int, seed: int) -> Array:
    """One key for each band of each non-empty item. Two items share a key when they agree on its band."""
    length = (bands * rows + LANES - 1) // LANES * LANES
    multipliers, weights = np.empty(length, np.uint32), np.empty(length, np.uint64)
    salt = mix(mix(u64(seed)) + u64(0x9E3779B97F4A7C15)) | u64(1)
    for i in range(length):
        weights[i] = mix(salt + u64(i + 1) * u64(0x9E3779B97F4A7C15)) | u64(1)
        multipliers[i] = u32(mix(weights[i])) | u32(1)
    signature = np.empty(length, np.uint32)
    keys = np.empty((len(starts), bands), np.uint64)
    for item in range(len(starts)):
        sign(shingles, starts[item], ends[item], salt, multipliers, signature)
        for band in range(bands):
            key = u64(0)
            for row in range(rows):
                key += weights[u64(band * rows + row)] * u64(signature[u64(band * rows + row)])
            keys[item, band] = mix(key)
    return keys
