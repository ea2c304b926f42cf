"""LIBSVM's lines, `label index:value index:value ...`, as sparse rows that keep the file's own indices."""

import math
import re
from typing import Any

import numpy as np

from dmtool.engine.matrix import csr_rows
from dmtool.io.batch import Batch
from dmtool.io.strings import Strings
from dmtool.kernels.libsvm import MAX_INDEX, parse_pairs


def decode_pairs(batch: Batch, largest: float) -> tuple[Any, Strings]:
    """Each line's row and label. Bad lines are marked."""
    lines = batch.records
    most = lines.lengths.sum() // 2 + len(lines)
    indices, values, places = np.empty(most, np.int32), np.empty(most), np.empty(most, np.int32)
    starts, ends, offsets = parse_pairs(*lines.spans, indices, values, places)
    indices, values = indices[: offsets[-1]], values[: offsets[-1]]
    line_of, faults = np.repeat(np.arange(len(lines)), np.diff(offsets)), dict[int, str]()
    for pair in np.flatnonzero(~(np.abs(values) <= largest)):
        rest = lines.data[places[pair] : lines.ends[line_of[pair]]][:2000].tobytes()
        word = re.split(rb"[\s#]", rest)[0].decode(errors="replace")
        indices[pair], values[pair] = _reconsider(word)
        if not abs(values[pair]) <= largest:
            cause = f"expected index:value, with a finite value and an index under 2³¹, not {word[:40]!r}"
            faults.setdefault(int(line_of[pair]), cause)
    rows = csr_rows(values, indices, offsets)
    rows.sort_indices()
    for pair in np.flatnonzero((np.diff(rows.indices) == 0) & (np.diff(line_of) == 0)):
        faults.setdefault(int(line_of[pair]), f"the index {rows.indices[pair]} is repeated")
    batch.reject(np.array(list(faults), int), faults.__getitem__)
    return rows, Strings(lines.data, starts, ends)


def _reconsider(word: str) -> tuple[int, float]:
    match = re.fullmatch(r"([0-9]{1,10}):([-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?)", word)
    return (int(match[1]), float(match[2])) if match and int(match[1]) <= MAX_INDEX else (0, math.nan)
