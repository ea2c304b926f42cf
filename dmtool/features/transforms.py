"""The transforms of --transform, such as `log`, `sqrt` and powers. Each keeps zero at zero, so rows stay sparse."""

from collections.abc import Sequence

import numpy as np

from dmtool.engine import Array


def transform(values: Array, name: str) -> Array:
    """Apply one transform to each value's magnitude. All but `abs` and the even powers then restore the sign."""
    magnitudes = np.abs(values)
    if name == "abs":
        return magnitudes
    if name == "log":
        return np.copysign(np.log1p(magnitudes), values)

    power = 0.5 if name == "sqrt" else float(name)
    with np.errstate(over="ignore"):  # Callers refuse an infinite feature, with a better message.
        powers = magnitudes**power
    return powers if power % 2 == 0 else np.copysign(powers, values)


def transform_columns(rows: Array, names: Sequence[str]) -> Array:
    """Return dense rows in float64, with a block of all the columns for each transform, if there are any."""
    rows = rows.astype(np.float64, copy=False)
    if not names:
        return rows
    return np.hstack([transform(rows, name) for name in names])
