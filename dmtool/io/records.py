"""A job's results as records, which workers format and compress. The client only puts the pieces in place."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import orjson

from dmtool.engine import Array, Engine
from dmtool.io.output import Output
from dmtool.io.strings import Strings, padded
from dmtool.kernels.bits import PADDING
from dmtool.kernels.text import QUOTE, SPACE, find_all

TEXT_SUFFIXES = (".tsv", ".txt", ".csv", ".json", ".jsonl")
TASK_ROWS = 1 << 15, 1 << 17  # The least and the most that one task formats.

Table = Mapping[
    str, Any
]  # Columns of equal length: arrays, `Strings` or lists. One that is None is left out.

_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
# A tab or line break inside a field would make a new field or record.
_ESCAPES = str.maketrans({"\t": "\\t", "\n": "\\n", "\r": "\\r"})


@dataclass(frozen=True)
class Records:
    """`make(task)` gives a table, and any figures about it for `observe`, which runs in the client."""

    make: Callable[[Any], tuple[Table, Any]]
    tasks: Iterable[Any]
    phase: str = "Writing"
    observe: Callable[[Any], object] = bool

    def tables(self, engine: Engine) -> Iterator[Table]:
        for table, figures in engine.map(partial(_compact, self.make), self.tasks, self.phase):
            self.observe(figures)
            yield table

    def write(self, engine: Engine, output: Output, as_json: bool) -> None:
        output.write_pieces(engine, partial(_piece, self.make, as_json), self.tasks, self.phase, self.observe)


def formatted(table: Table, as_json: bool) -> Array:
    """As JSON Lines, or as tab-separated lines in which a row of a matrix takes several fields."""
    columns = {name: _fields(column, as_json) for name, column in table.items() if column is not None}
    marks = ["", *"\t" * (len(columns) - 1), "\n"]
    if as_json:
        marks = [
            *(f"{', ' if place else '{'}{_to_json(name)}: " for place, name in enumerate(columns)),
            "}\n",
        ]
    return Strings.side_by_side(list(columns.values()), marks).data[:-PADDING]


def table_of(rows: Sequence[Any], *fields: str) -> Table:
    """These fields of each object, floats to six significant digits."""
    columns = {field: [getattr(row, field) for row in rows] for field in fields}
    return {
        field: [float(f"{v:.6g}") if isinstance(v, float) else v for v in c] for field, c in columns.items()
    }


def spelled(numbers: Array) -> Strings:
    """As Python prints them."""
    numbers = np.ascontiguousarray(numbers.reshape(-1), np.float64 if numbers.dtype.kind == "f" else None)
    text = padded(orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY))
    bounds = np.full(len(numbers) + 1, len(text) - PADDING - 1)
    bounds[0] = 0
    find_all(text, ord(","), bounds[1:])
    strings = Strings(text, bounds[:-1] + 1, bounds[1:])
    if numbers.dtype.kind != "f":
        return strings
    sizes = np.abs(numbers)  # orjson spells exponents another way.
    unusual = np.flatnonzero(~(sizes < 1e16) | ((sizes < 1e-4) & (sizes > 0)))
    return strings.replaced(unusual, Strings.of(map(repr, numbers[unusual].tolist())))


def _fields(column: Any, as_json: bool) -> Strings:
    if isinstance(column, Strings):
        return _text_fields(column, as_json)
    if not isinstance(column, np.ndarray):
        return Strings.of(
            _to_json(v) if as_json else "" if v is None else str(v).translate(_ESCAPES) for v in column
        )
    values = spelled(column)
    if column.ndim == 1:
        return values
    opener, between, closer = ("[", ", ", "]") if as_json else ("", "\t", "")
    places = np.arange(len(values)) % column.shape[1]
    marks = Strings.of([opener, between, closer, ""])
    pieces = Strings.side_by_side(
        [marks[np.minimum(places, 1)], values, marks[3 - (places == column.shape[1] - 1)]]
    )
    return Strings(
        pieces.data, pieces.starts[:: column.shape[1]], pieces.ends[column.shape[1] - 1 :: column.shape[1]]
    )


def _text_fields(texts: Strings, as_json: bool) -> Strings:
    """Only the few that need an escape become Python strings."""
    texts = texts.packed()
    needs_escapes = texts.count(0, SPACE - 1) + (
        texts.count(QUOTE) + texts.count(ord("\\")) if as_json else 0
    )
    odd = np.flatnonzero(needs_escapes)
    escaped = Strings.of(
        _to_json(text)[1:-1] if as_json else text.translate(_ESCAPES) for text in texts[odd].tolist()
    )
    texts = texts.replaced(odd, escaped)
    return Strings.side_by_side([texts], '""') if as_json else texts


def _piece(make: Callable[[Any], tuple[Table, Any]], as_json: bool, task: Any) -> tuple[Array, Any]:
    table, figures = make(task)
    return formatted(table, as_json), figures


def _compact(make: Callable[[Any], tuple[Table, Any]], task: Any) -> tuple[Table, Any]:
    """Strings may be a few spans of a large buffer, which must not travel."""
    table, figures = make(task)
    return {name: c.packed() if isinstance(c, Strings) else c for name, c in table.items()}, figures
