"""LIBSVM's sparse lines: `label index:value index:value ...`."""

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.jit import kernel, u64
from dmtool.kernels.numbers import ZERO, parse_float
from dmtool.kernels.tables import skip_blanks
from dmtool.kernels.text import SPACE

COLON, HASH, POINT, LOWER_Q = b":#.q"
MAX_INDEX = 2**31 - 2


@kernel
def parse_pairs(
    data: Array,
    starts: Array,
    ends: Array,
    indices: Array,
    values: Array,
    places: Array,
    labels: Array,
    offsets: Array,
) -> bool:
    """Fills `indices` and `values`, the labels' starts and ends, and each line's offset. Says if all indices ascend.

    A pair that the kernel is not sure of has the value NaN, and its place in `data` for another look.
    """
    count, is_ascending = 0, True
    for line in range(len(starts)):
        end, before = ends[line], -1
        at = stop = skip_blanks(data, starts[line], end, SPACE)
        while stop < end and data[stop] > SPACE and data[stop] != COLON:
            stop += 1
        if data[stop] != COLON:
            labels[0, line], labels[1, line], at = at, stop, skip_blanks(data, stop, end, SPACE)
        while at < end and data[u64(at)] != HASH:
            start, index, value = at, 0, np.nan
            while ZERO <= data[u64(at)] <= ZERO + 9 and index <= MAX_INDEX:
                index, at = index * 10 + data[u64(at)] - ZERO, at + 1
            if at > start and data[u64(at)] == COLON and index <= MAX_INDEX:
                value, at = parse_float(data, at + 1, POINT)
            while at < end and data[u64(at)] > SPACE and data[u64(at)] != HASH:
                value, at = np.nan, at + 1
            if not (data[u64(start)] == LOWER_Q and data[start + 3] == COLON):  # SVMlight's qid:N.
                indices[u64(count)], values[u64(count)], places[u64(count)] = index, value, start
                count, is_ascending, before = count + 1, is_ascending & (index > before), index
            at = skip_blanks(data, at, end, SPACE)
        offsets[line + 1] = count
    return is_ascending
