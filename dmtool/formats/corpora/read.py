"""Works out each input's format."""

import os
import re
from collections.abc import Iterator

from dmtool.engine.base import Engine
from dmtool.errors import require
from dmtool.formats.compression import format_suffix
from dmtool.formats.corpora.csv import csv_collection, find_header
from dmtool.formats.corpora.documents import Collection, Fields
from dmtool.formats.corpora.lines import line_collection
from dmtool.formats.corpora.stored import folder_collection, parquet_collection
from dmtool.formats.inputs import Inputs, files_under
from dmtool.formats.jsonl import looks_like_json
from dmtool.formats.lines import Lines
from dmtool.formats.source import Source, open_source
from dmtool.formats.splits import Text

SHARD_SUFFIXES = (".jsonl", ".ndjson", ".parquet", ".csv", ".tsv")


def collections(engine: Engine, inputs: Inputs, fields: Fields) -> Iterator[Collection]:
    """Each one's pieces must be taken before the next is asked for."""
    for path in (shard for given in inputs.paths for shard in _shards(given, inputs, fields) or [given]):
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


def _shards(path: str, inputs: Inputs, fields: Fields) -> list[str]:
    """The files of a folder, if they hold records and are not documents themselves."""
    if not os.path.isdir(path) or inputs.format == "text":
        return []
    files = [
        file for file in files_under(path) if not os.path.basename(file).startswith("_")
    ]  # Such as _SUCCESS.
    others = [file for file in files if format_suffix(file) not in SHARD_SUFFIXES]
    if inputs.format or fields.text or fields.id or not others:
        return files
    require(
        2 * len(others) > len(files),
        f"{path} holds files of records, and others such as {others[0]}; "
        "name the former with a wildcard, or give --format text for a document a file",
    )
    return []


def _kind(source: Source, text: Text, inputs: Inputs, fields: Fields) -> str:
    """Lists of shingles are what is left, so whatever looks like something else is kept from passing for them."""
    head = source.head.decode(inputs.encoding, "ignore")
    require(
        not re.match(r"\ufeff?\s*\[\s*\{", head),
        f"{source.name}: a JSON array; `jq -c '.[]'` makes it JSON Lines",
    )
    if source.suffix in (".jsonl", ".ndjson") or looks_like_json(head):
        return "jsonl"
    if fields.text or fields.id or (source.suffix != ".txt" and find_header(text, fields)):
        return "csv"
    lines = Lines(text.first)
    lines.drop_comments()
    if _is_table(lines.sample(), source.suffix):
        return "csv"
    require(
        not _is_prose(lines.sample()),
        f"{source.name} looks like prose; give --format lines for a document a line, or else text or shingles",
    )
    return "shingles"


def _is_table(sample: list[str], suffix: str) -> bool:
    if len(sample) < 2:
        return False
    names, rest = re.split(r"[,;\t]", sample[0].replace('"', "").strip().lower()), "\n".join(sample[1:])
    is_named_so = suffix in (".csv", ".tsv")
    if len(names) == 1:
        is_heading = is_named_so and not re.search(r"\d", names[0])
        return is_heading and (len(rest.split()) > 3 * len(sample[1:]) or not re.search(r"[ \t,;|]", rest))
    is_header = all(re.fullmatch(r"|[^\W\d][\w .-]*", name) for name in names) and not re.search(
        r"\d", names[0]
    )
    has_phrases = re.search(r"[^\W\d]{2}\W? [^\W\d]{2}", rest) or len(rest.split()) > 3 * len(sample[1:])
    return bool(is_header and has_phrases and (is_named_so or "id" in names))


def _is_prose(sample: list[str]) -> bool:
    """Most lines start with a word where an id would be, and go on in words; and they read as sentences."""
    worded = [
        line.strip()
        for line in sample
        if re.match(r"\W*[^\W\d_]+\W* \W*[^\W\d_]{2,}\W* \W*[^\W\d_]{2}", line)
    ]
    firsts = [line.split()[0] for line in worded]
    sentences = sum(
        line[-1] in ".!?" or (first.istitle() and len(first) > 1)
        for line, first in zip(worded, firsts, strict=True)
    )
    return 2 * len(worded) > len(sample) and (2 * sentences > len(worded) or len(set(firsts)) < len(firsts))
