"""Result records, as tab-separated lines or as JSON Lines."""

import json
from collections.abc import Sequence
from typing import Any, BinaryIO

TEXT_SUFFIXES = (".tsv", ".txt", ".csv", ".json", ".jsonl")

# A tab or line break inside a field would make a new field or record.
_ESCAPES = str.maketrans({"\t": "\\t", "\n": "\\n", "\r": "\\r"})
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


class RecordWriter:
    def __init__(self, file: BinaryIO, as_json: bool) -> None:
        self.file = file
        self.as_json = as_json

    def write(self, **columns: Any) -> None:
        """Writes a batch of records, given as lists or arrays of equal length. A column of None is left out."""
        columns = {name: column for name, column in columns.items() if column is not None}
        lists = [column.tolist() if hasattr(column, "tolist") else column for column in columns.values()]
        if self.as_json:
            lines = [_to_json(dict(zip(columns, row, strict=True))) for row in zip(*lists, strict=True)]
        else:
            lines = list(map("\t".join, zip(*map(_fields, lists), strict=True)))
        self.file.write("\n".join([*lines, ""]).encode(errors="backslashreplace"))
        self.file.flush()

    def write_rows(self, rows: Sequence[Any], *fields: str) -> None:
        """Writes these fields of each object, floats to six significant digits."""
        self.write(**{field: [_rounded(getattr(row, field)) for row in rows] for field in fields})


def _rounded(value: Any) -> Any:
    return float(f"{value:.6g}") if isinstance(value, float) else value


def _fields(column: Sequence[Any]) -> list[str]:
    if column and isinstance(column[0], list):
        return ["\t".join(_fields(values)) for values in column]
    fields = ["" if value is None else str(value) for value in column]
    joined = "".join(fields)
    needs_escapes = any(character in joined for character in "\t\n\r")
    return [field.translate(_ESCAPES) for field in fields] if needs_escapes else fields
