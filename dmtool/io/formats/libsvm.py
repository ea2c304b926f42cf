"""LIBSVM's lines, `label index:value index:value ...`, as sparse rows that keep the file's own indices."""

import math
import re

import numpy as np

from dmtool.engine import SparseRows
from dmtool.io.batch import Batch
from dmtool.io.strings import Strings
from dmtool.kernels.libsvm import MAX_INDEX, parse_pairs


def decode_pairs(batch: Batch, largest: float) -> tuple[SparseRows, Strings]:
    """Each line's row and label. Bad lines are marked."""
    lines = batch.records
    most = lines.lengths.sum() // 2 + len(lines)
    indices, values, places = np.empty(most, np.int32), np.empty(most), np.empty(most, np.int32)
    labels, offsets = np.zeros((2, len(lines)), np.int64), np.zeros(len(lines) + 1, np.int64)
    is_ascending = parse_pairs(*lines.spans, indices, values, places, labels, offsets)
    indices, values, faults = indices[: offsets[-1]], values[: offsets[-1]], dict[int, str]()
    doubtful = np.flatnonzero(~(np.abs(values) <= largest))
    for pair, line in zip(doubtful, (offsets.searchsorted(doubtful, "right") - 1).tolist(), strict=True):
        word = re.split(rb"[\s#]", lines.data[places[pair] : lines.ends[line]][:2000].tobytes())[0].decode(
            errors="replace"
        )
        indices[pair], values[pair] = _reconsider(word)
        if not abs(values[pair]) <= largest:
            faults.setdefault(
                line, f"expected index:value, with a finite value and an index under 2³¹, not {word[:40]!r}"
            )
    if not is_ascending:
        keys = np.repeat(np.arange(len(lines)), np.diff(offsets)) << 32 | indices
        order = keys.argsort(kind="stable")
        keys, indices, values = keys[order], indices[order], values[order]
        for key in keys[1:][keys[1:] == keys[:-1]].tolist():
            faults.setdefault(key >> 32, f"the index {key & 0xFFFFFFFF} is repeated")
    batch.reject(np.array(list(faults), int), faults.__getitem__)
    return SparseRows(values, indices, offsets), Strings(lines.data, *labels)


def _reconsider(word: str) -> tuple[int, float]:
    match = re.fullmatch(r"([0-9]{1,10}):([-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?)", word)
    return (int(match[1]), float(match[2])) if match and int(match[1]) <= MAX_INDEX else (0, math.nan)
