"""`--emit course`, which writes pairs as the assignment of ETH Zurich's Data Mining course asks for them.

It names each item by the number in its id, as in 151 for VIDEO_000000151.
"""

import re

import numpy as np

from dmtool.engine import Array
from dmtool.errors import InputError, require
from dmtool.io import Table

# This matches an id that ends in its only number.
NUMBERED_ID = re.compile(r"\D*([0-9]{1,100})")


class CourseNumbers:
    """Turns ids into their numbers, and refuses two ids that have the same one."""

    def __init__(self) -> None:
        self._number_of_id: dict[str, int] = {}
        self._id_of_number: dict[int, str] = {}

    def table(self, first_ids: list[str], second_ids: list[str]) -> Table:
        """Return pairs as the course wants them: their numbers alone, the smaller first."""
        firsts = [self._number_of(name) for name in first_ids]
        seconds = [self._number_of(name) for name in second_ids]
        return {
            "id_a": _as_column(list(map(min, firsts, seconds))),
            "id_b": _as_column(list(map(max, firsts, seconds))),
        }

    def _number_of(self, name: str) -> int:
        if name in self._number_of_id:
            return self._number_of_id[name]
        match = NUMBERED_ID.fullmatch(name)
        if not match:
            raise InputError(f"--emit course needs ids that end in their one number, and {name!r} does not")
        number = int(match[1])
        earlier = self._id_of_number.setdefault(number, name)
        require(
            earlier == name, f"--emit course cannot tell {earlier!r} from {name!r}, since both are {number}"
        )
        self._number_of_id[name] = number
        return number


def _as_column(numbers: list[int]) -> Array | list[int]:
    """Return an int64 array, which is quick to write, unless a number is too large for one."""
    return np.array(numbers, int) if max(numbers, default=0) < 2**63 else numbers
