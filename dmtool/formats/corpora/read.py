"""Works out each input's format."""

import os
import re
from collections.abc import Iterator

from dmtool.engine.base import Engine
from dmtool.errors import require
from dmtool.formats.corpora.csv import csv_collection, find_header
from dmtool.formats.corpora.documents import Collection, Fields
from dmtool.formats.corpora.lines import line_collection
from dmtool.formats.corpora.stored import folder_collection, parquet_collection
from dmtool.formats.inputs import Inputs
from dmtool.formats.jsonl import looks_like_json
from dmtool.formats.lines import Lines
from dmtool.formats.source import Source, open_source
from dmtool.formats.splits import Text


def collections(engine: Engine, inputs: Inputs, fields: Fields) -> Iterator[Collection]:
    """Each one's pieces must be taken before the next is asked for."""
    for path in inputs.paths:
        if os.path.isdir(path):
            yield folder_collection(engine, path, inputs.encoding)
            continue
        with open_source(path) as source:
            if inputs.format == "parquet" or source.is_parquet:
                yield parquet_collection(engine, source, fields)
                continue
            text = Text(source, inputs, engine.scratch)
            kind = inputs.format or _kind(source, text, inputs, fields)
            has_fields = kind in ("csv", "tsv", "jsonl")
            require(
                has_fields or not (fields.text or fields.id),
                f"{source.name}: the format {kind} has no fields to name",
            )
            if kind in ("csv", "tsv"):
                yield csv_collection(text, fields, engine.scratch)
            else:
                yield line_collection(text, kind, fields, is_guessed=not inputs.format)


def _kind(source: Source, text: Text, inputs: Inputs, fields: Fields) -> str:
    if source.suffix in (".jsonl", ".ndjson") or looks_like_json(
        source.head.decode(inputs.encoding, "ignore")
    ):
        return "jsonl"
    if fields.text or fields.id or (source.suffix != ".txt" and find_header(text, fields)):
        return "csv"
    first, *rest = Lines(text.first).sample() or [""]
    # Then a table without the text's column is refused, where it would pass for items with odd shingles or none.
    is_header = re.fullmatch(r"[^\d,;\t]*([,;\t][^\d,;\t]+)*", first)
    holds_no_lists = len(" ".join(rest).split()) > 3 * len(rest) or not re.search(r"[\s,;|]", "".join(rest))
    return (
        "csv" if source.suffix in (".csv", ".tsv") and rest and is_header and holds_no_lists else "shingles"
    )
