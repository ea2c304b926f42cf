"""The value of --transform. It is kept apart from `features`, so that settings can be checked without NumPy."""

import math
import re

from dmtool.errors import require
from dmtool.options import Flag

MAX_TRANSFORMS = 16

TRANSFORM_FLAG = Flag("sqrt, log, abs or a power; 1,sqrt joins two.", "LIST")


def transform_names(listed: str | None) -> tuple[str, ...]:
    """Return the names that --transform lists, parted there by commas or plus signs, and refuse unknown ones."""
    if not listed:
        return ()
    names = tuple(name.strip().lower() for name in re.split("[,+]", listed))
    require(len(names) <= MAX_TRANSFORMS, f"--transform takes at most {MAX_TRANSFORMS}")
    for name in names:
        is_decimal = re.fullmatch(r"\d*\.?\d+", name) is not None
        is_power = is_decimal and 0 < float(name) < math.inf
        require(
            is_power or name in ("sqrt", "log", "abs"),
            f"--transform {name!r}: expected sqrt, log, abs or a power above 0",
        )
    return names
