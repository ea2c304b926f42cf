"""Pairs of numbers, each packed into one 64-bit word as `first << 32 | second`.

NumPy sorts words far faster than it sorts by two keys, and the words' order is that of the first number and then the
second. The first number must fit an int32, and the second a uint32.
"""

from collections.abc import Sequence

import numpy as np

from dmtool.engine import Array, Stored

SECOND_BITS = 32
_SECOND_MASK = (1 << SECOND_BITS) - 1


def pack(firsts: Array, seconds: Array | int) -> Array:
    """Return an int64 word for each pair. The two arrays are broadcast against each other."""
    return firsts.astype(np.int64, copy=False) << SECOND_BITS | seconds


def firsts_of(pairs: Array) -> Array:
    """Return the first number of each packed pair."""
    return pairs >> SECOND_BITS


def seconds_of(pairs: Array) -> Array:
    """Return the second number of each packed pair."""
    return pairs & _SECOND_MASK


def unpack(pairs: Array) -> tuple[Array, Array]:
    """Return the first and the second numbers of packed pairs."""
    return firsts_of(pairs), seconds_of(pairs)


def is_run_start(values: Array) -> Array:
    """Mark each value that differs from the one before it. In a sorted array, those are its distinct values."""
    is_start = np.ones(len(values), bool)
    is_start[1:] = values[1:] != values[:-1]
    return is_start


def pairs_of_items(stored: Sequence[Stored], items: slice, second_bits: int = SECOND_BITS) -> list[Array]:
    """Gather the pairs whose first number is one of `items`, from the arrays that earlier tasks stored.

    This is how pairs that were found by key reach the task that handles their item.

    Args:
        stored: Arrays of packed pairs, each in ascending order.
        items: The range of first numbers that are wanted.
        second_bits: How many low bits of a word are not its first number.

    Returns:
        The wanted stretch of each array, mapped and not copied.
    """
    stretches = []
    for pairs in Stored.load_all(stored):
        bounds = np.array([items.start << second_bits, items.stop << second_bits], pairs.dtype)
        start, stop = pairs.searchsorted(bounds)
        stretches.append(pairs[start:stop])
    return stretches
