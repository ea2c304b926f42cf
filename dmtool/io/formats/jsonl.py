"""JSON Lines. Each key of the records is a column."""

import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dmtool.engine import Array, groups_of
from dmtool.io.batch import Batch
from dmtool.io.columns import LIST, MISSING, NUMBER, OBJECT, TEXT, Cells, Column
from dmtool.io.formats.lines import are_comments, read_lines
from dmtool.io.schema import Schema
from dmtool.io.strings import Numbering, Strings
from dmtool.kernels.bits import PADDING
from dmtool.kernels.json import COMMA, MAX_DEPTH, split_members, unescape

_KIND_BY_FIRST_BYTE = np.full(256, NUMBER)
_KIND_BY_FIRST_BYTE[list(b'n"[{')] = MISSING, TEXT, LIST, OBJECT


class Json(Cells):
    """Values as they are spelled. True and false are numbers."""

    values: Strings

    def kinds(self) -> Array:
        return _KIND_BY_FIRST_BYTE[self.values.data[self.values.starts]]

    def texts(self) -> Strings:
        """A string's text, nothing for null, and the spelling of anything else."""
        (data, starts, ends), kinds = self.values.spans, self.kinds()
        if (kinds != TEXT).all():
            return Strings(data, starts, np.where(kinds == MISSING, starts, ends))
        inside = Strings(
            data, starts + (kinds == TEXT), np.where(kinds == MISSING, starts, ends - (kinds == TEXT))
        )
        text = np.empty(inside.lengths.sum() + PADDING, np.uint8)
        return Strings.at(text, unescape(*inside.spans, text))

    def items(self) -> tuple[Array, Column]:
        if (self.kinds() == TEXT).all():
            return super().items()
        offsets, _, values, _ = self.members()
        return offsets, values

    def fields(self) -> dict[str, Column]:
        return _by_key(*self[self.kinds() == OBJECT].members()[1:3])

    def merged(self, other: "Json") -> "Json":
        """With the values that other records of the same batch have."""
        starts, ends = (
            np.append(getattr(self.values, side), getattr(other.values, side)) for side in ("starts", "ends")
        )
        rows = np.append(self.rows, other.rows)
        return Json(rows, Strings(self.values.data, starts, ends))[rows.argsort()]

    def members(self) -> tuple[Array, "Json", "Json", Array]:
        """Each value's offset among the members; their keys; their values; and which values are not JSON at all."""
        spans = np.empty((4, self.values.count(COMMA).sum() + len(self) + 1), np.int64)
        offsets, is_invalid = split_members(*self.values.spans, spans)
        rows, spans = np.repeat(self.rows, np.diff(offsets)), spans[:, : offsets[-1]]
        keys, values = (Json(rows, Strings(self.values.data, *pair)) for pair in (spans[:2], spans[2:]))
        return offsets, keys, values, is_invalid


def decode_jsonl(
    data: Array, schema: Schema, numeric: Sequence[int] = (), only: Array | None = None
) -> Batch:
    """The batch's schema has the keys that the sniffer saw, and then any others of these records."""
    batch = read_lines(data, schema, only)
    batch.keep(~are_comments(batch.records))
    _, keys, values, is_invalid = Json.of(batch.records).members()
    for line in np.flatnonzero(data[batch.records.starts] != ord("{")):
        is_invalid[line] |= not batch.records.raw(line).lstrip().startswith(b"{")
    batch.reject(is_invalid, lambda line: _explain(batch.records.raw(line)))
    if is_invalid.any():
        keys, values = keys[~is_invalid[keys.rows]], values[~is_invalid[keys.rows]]
    numbering = Numbering((name, place) for place, name in enumerate(schema.names or ()))
    batch.columns = {numbering[name]: column for name, column in _by_key(keys, values).items()}
    batch.schema = replace(schema, names=tuple(numbering), width=len(numbering))
    batch.numbers = np.full((len(batch), len(numeric)), np.nan)
    for place, column in enumerate(map(batch.columns.get, numeric)):
        if column is not None:
            batch.numbers[column.rows, place] = column.numbers()
    batch.drop_bad()
    return batch


def _by_key(keys: Json, values: Json) -> dict[str, Column]:
    names, codes = keys.texts().categories()
    groups = groups_of(
        codes.astype(np.min_scalar_type(len(names)))
    )  # NumPy sorts short integers in linear time.
    # Of a key that one object has twice, the last counts.
    lasts = [places[np.diff(values.rows[places], append=-1) != 0] for places in groups]
    return {name: values[places] for name, places in zip(names, lasts, strict=True)}


def _explain(line: bytes) -> str:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError) as error:
        return f"not a JSON object on one line ({getattr(error, 'msg', error)})"
    return f"nested over {MAX_DEPTH:,} deep" if isinstance(value, dict) else "not a JSON object"
