"""Tables as TSV, CSV or JSON Lines. Only the few texts that need an escape become Python strings."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import orjson

from dmtool.engine import Array
from dmtool.io.columns import is_number
from dmtool.io.strings import Strings, padded
from dmtool.kernels.bits import PADDING
from dmtool.kernels.text import SPACE, find_all

Table = Mapping[
    str, Any
]  # Columns of equal length: arrays, `Strings` or lists. One that is None is left out.

_SEPARATORS = {"tsv": "\t", "csv": ",", "jsonl": ", "}
_SPECIAL = {"tsv": b"\\", "csv": b'",', "jsonl": b'"\\'}  # Beside control characters.
_FORMULA_STARTS = "=+-@\t\r"
_TSV_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def formatted(table: Table, format: str, gaps: Sequence[int] | Array = ()) -> Array:
    """A row of a matrix takes several fields, or in JSON a list. An empty record goes before each row of `gaps`."""
    columns = {name: column for name, column in table.items() if column is not None}
    marks = ["", *[_SEPARATORS[format]] * (len(columns) - 1), "\n"]
    if format == "jsonl":
        marks = [
            *(f"{', ' if place else '{'}{_to_json(name)}: " for place, name in enumerate(columns)),
            "}\n",
        ]
    lines = Strings.side_by_side([_fields(column, format) for column in columns.values()], marks)
    if not len(gaps):
        return lines.data[:-PADDING]
    empty = _SEPARATORS[format] * (len(_field_names(columns)) - 1) or '""' * (format == "csv")
    places = np.add(gaps, np.arange(len(gaps)))
    blanks = Strings.of([f"{_to_json(dict.fromkeys(columns)) if format == 'jsonl' else empty}\n"])[places * 0]
    return (
        lines[np.insert(np.arange(len(lines)), gaps, 0)].replaced(places, blanks) if len(lines) else blanks
    ).joined()


def beside(table: Table, input_columns: Table) -> Table:
    """An input's column whose name is taken gets another."""
    return {
        **table,
        **{name if table.get(name) is None else f"input_{name}": c for name, c in input_columns.items()},
    }


def header_of(table: Table) -> bytes:
    return f"{','.join(_escaped(name, 'csv') for name in _field_names(table))}\n".encode()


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


def _field_names(table: Table) -> list[str]:
    names = []
    for name, column in table.items():
        width = column.shape[1] if getattr(column, "ndim", 1) == 2 else int(column is not None)
        names += [name] if width == 1 else [f"{name}_{place}" for place in range(1, width + 1)]
    return names


def _fields(column: Any, format: str) -> Strings:
    if isinstance(column, Strings):
        return text_fields(column.packed(), format)
    if not isinstance(column, np.ndarray):
        return Strings.of(
            _to_json(v) if format == "jsonl" else "" if v is None else _escaped(str(v), format)
            for v in column
        )
    if column.ndim == 1:
        return spelled(column)
    width, separator = column.shape[1], _SEPARATORS[format]
    values = Strings.side_by_side([spelled(column)], ["", separator])
    rows = Strings(values.data, values.starts[::width], values.ends[width - 1 :: width] - len(separator))
    return Strings.side_by_side([rows], "[]") if format == "jsonl" else rows


def text_fields(texts: Strings, format: str, separator: str = ",") -> Strings:
    """As that format must spell them. The separator is CSV's."""
    needs_care = texts.count(0, SPACE - 1) + sum(texts.count(byte) for byte in _SPECIAL[format])
    if format == "csv":
        needs_care += texts.count(ord(separator)) if separator != "," else 0
        needs_care += np.isin(texts.data[texts.starts], list(_FORMULA_STARTS.encode())) & (texts.lengths > 0)
    if len(odd := np.flatnonzero(needs_care)):
        distinct, codes = texts[odd].categories()
        texts = texts.replaced(odd, Strings.of(_escaped(text, format, separator) for text in distinct)[codes])
    return Strings.side_by_side([texts], '""') if format == "jsonl" else texts


def _escaped(text: str, format: str, separator: str = ",") -> str:
    if format != "csv":
        return _to_json(text)[1:-1] if format == "jsonl" else text.translate(_TSV_ESCAPES)
    if text.startswith(tuple(_FORMULA_STARTS)) and not is_number(text):
        text = f"'{text}"  # A spreadsheet would else run it.
    return (
        '"{}"'.format(text.replace('"', '""')) if any(mark in text for mark in f'{separator}"\r\n') else text
    )
