"""The compiled loop that scales dense rows."""

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.jit import f32, kernel, u32


@kernel
def shift_and_multiply(rows: Array, shift: Array, factors: Array, features: Array) -> float:
    """Fill the float32 `features` with (rows - shift) × factors, and return their largest magnitude, or any NaN."""
    # Without their signs, the bits of floats sort as integers do, with NaN last. A maximum of integers vectorises.
    largest_bits = u32(0)
    for row in range(len(rows)):
        for i in range(len(shift)):
            feature = f32((rows[row, i] - shift[i]) * factors[i])
            features[row, i] = feature
            largest_bits = max(largest_bits, u32(f32(feature).view(np.uint32) & u32(0x7FFFFFFF)))
    return float(u32(largest_bits).view(np.float32))
