"""Task functions, in a module that any worker can import."""

import os
import signal
import time

import numpy as np

from dmtool.errors import InputError


def square_slowly(number):
    time.sleep(0.02 * (number % 3 == 0))
    return number * number


def refuse_three(number):
    if number == 3:
        raise InputError("three")
    return number


def store_range(scratch, size):
    return scratch.store(np.arange(size))[0]


def scaled_sum(scale, block):
    return scale * int(block.load().sum())


def groups(rows, sizes):
    return [group.tolist() for group in np.split(rows, np.cumsum(sizes)[:-1]) if len(group)]


def own_pid(_):
    time.sleep(0.01)
    return os.getpid()


def die_once(folder, number):
    marker = folder / f"died-{number}"
    if number % 2 and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return number


def always_die_at_three(number):
    if number == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return number


def large_result(number):
    return np.full(2_000_000, number)


def leave_mark(folder, number):
    with open(folder / f"mark-{number}", "a") as file:
        file.write("x")
    return os.getpid()


def pairwise_sum(values):
    """Add the values in the tree that `reduce` must use: the left side is the largest power of two that fits."""
    if len(values) == 1:
        return values[0]
    left_size = 1 << ((len(values) - 1).bit_length() - 1)
    return pairwise_sum(values[:left_size]) + pairwise_sum(values[left_size:])


def time_out(_):
    raise TimeoutError


class TooLarge:
    """Small to send, but unpickling it asks for more memory than there is."""

    def __reduce__(self):
        return np.empty, (1 << 50,)


def too_large_to_receive(_):
    return TooLarge()


def describe_shared(values, place):
    return values[place], values.flags.writeable
