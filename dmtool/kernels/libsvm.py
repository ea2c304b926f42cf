"""The parser of LIBSVM's sparse lines, `label index:value index:value ... # comment`."""

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import load_word, low_bits
from dmtool.kernels.jit import kernel, u64
from dmtool.kernels.numbers import NINE, POINT, ZERO, parse_float
from dmtool.kernels.tables import skip_blanks
from dmtool.kernels.text import COLON, SPACE

HASH = ord("#")
MAX_INDEX = 2**31 - 2  # The width of the matrix, which may be one more, must fit int32.

# SVMlight's files may have a word qid:N, which is no feature. These are its four bytes, as `load_word` gives them.
_QUERY_ID = int.from_bytes(b"qid:", "little")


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
    """Parse lines into compressed sparse rows.

    Args:
        data: The padded text. A line break or a NUL must follow each line, since that is what ends its last number.
        starts: Where each line starts.
        ends: Where each line ends.
        indices: Receives the index of each pair.
        values: Receives the value of each pair. It is NaN for a pair that is malformed or needs more care.
        places: Receives where each pair starts in `data`, so that the caller can look at such a pair again.
        labels: Shape (2, lines). Receives the start and the end of each label. A line may have none.
        offsets: Receives, from its second entry on, where each line's pairs end.

    Returns:
        Whether the indices ascend strictly within every line.

    Raises:
        IndexError: If there are more pairs than the arrays have room for, which is the caller's fault.
    """
    room = min(len(indices), len(values), len(places))
    count = 0
    is_ascending = True
    for line in range(len(starts)):
        end = ends[line]
        at = skip_blanks(data, starts[line], end, SPACE)

        # The first word is the label, unless it has a colon.
        label_end = at
        while label_end < end and data[label_end] > SPACE and data[label_end] != COLON:
            label_end += 1
        if data[label_end] != COLON:
            labels[0, line] = at
            labels[1, line] = label_end
            at = skip_blanks(data, label_end, end, SPACE)

        previous_index = -1
        while at < end and data[u64(at)] != HASH:
            start = at
            index = 0
            value = np.nan
            while ZERO <= data[u64(at)] <= NINE and index <= MAX_INDEX:
                index = index * 10 + data[u64(at)] - ZERO
                at += 1
            if at > start and data[u64(at)] == COLON and index <= MAX_INDEX:
                value, at = parse_float(data, at + 1, POINT)
            # If anything is left of the word, it is no plain pair.
            while at < end and data[u64(at)] > SPACE and data[u64(at)] != HASH:
                value = np.nan
                at += 1
            is_query_id = load_word(data, start) & low_bits(32) == u64(_QUERY_ID)
            if not is_query_id:
                if count == room:
                    raise IndexError("no room for another pair")
                indices[u64(count)] = index
                values[u64(count)] = value
                places[u64(count)] = start
                count += 1
                is_ascending &= index > previous_index
                previous_index = index
            at = skip_blanks(data, at, end, SPACE)
        offsets[line + 1] = count
    return is_ascending
