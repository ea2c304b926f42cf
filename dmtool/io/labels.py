"""Class labels: any numbers or words, from a column or from a file of their own."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch
from dmtool.errors import require
from dmtool.io.batch import Batch, Request
from dmtool.io.columns import NUMBER_PATTERN, is_missing, is_number, tidied
from dmtool.io.scan import Input, Mapper, by_batch, name_of, scan, split_inputs
from dmtool.io.schema import LABEL_NAMES
from dmtool.io.sniff import Expected
from dmtool.io.splits import Split
from dmtool.io.strings import StoredStrings, Strings, StringTable
from dmtool.options import Options

MAX_CLASSES = 10_000


@dataclass(frozen=True)
class Classes:
    names: list[str]  # As first spelled; numbers ascending, then words.
    codes: Array

    @classmethod
    def of(cls, labels: Strings, known: Sequence[str] = ()) -> "Classes":
        """`known` classes come first, whether they occur or not."""
        spellings, codes = labels.categories()
        require(
            len(spellings) <= MAX_CLASSES,
            f"{len(spellings):,} different labels are over the limit of {MAX_CLASSES:,}; "
            "the label is the first column, unless --label-column or --labels says otherwise",
        )
        spellings = [tidied(spelling).strip(' ",;') for spelling in spellings]
        keys = list(map(class_key, spellings))
        first_spelling = dict(zip(keys[::-1], spellings[::-1], strict=True))
        names = {class_key(name): name for name in known}
        names |= {key: first_spelling[key] for key in sorted(first_spelling) if key not in names}
        places = {key: place for place, key in enumerate(names)}
        return cls(list(names.values()), np.array([places[key] for key in keys], np.int32)[codes])


def class_key(label: str) -> tuple[float, str]:
    """+1, 1 and 1.0 are one class, and so are Yes and yes. Short codes keep their case: a and A, or Aa and AA."""
    if re.fullmatch(NUMBER_PATTERN, label := tidied(label)) and len(label) < 300:
        text = label.replace(",", ".").replace("−", "-")
        return int(text) if text.lstrip("+-").isdigit() else float(text), ""
    return math.inf, label.casefold() if len(label) > 2 or label.lower() == "no" else label


def missing_labels(labels: Strings) -> Array:
    """NA or ? is a class among words, but a gap among numbers."""
    names, codes = labels.categories()
    are_numbers = all(is_number(name) or is_missing(name) for name in names)
    are_numbers &= any(map(is_number, names)) or "none" not in map(str.lower, names)
    gaps = [is_missing(name) if are_numbers else name.lower() in ("", "nan", "#n/a") for name in names]
    return np.array(gaps, bool)[codes]


def read_labels(engine: Engine, inputs: Input, options: Options, records: int) -> Strings:
    """One label for each of the input's records, bad ones included."""

    def plan(split: Split) -> Mapper[StoredStrings]:
        schema = split.schema
        require(
            schema.format != "npy" or schema.width == 1,
            f"{schema.source}: expected one label a row, not {schema.width}",
        )
        column = next(iter(schema.named(*LABEL_NAMES, "y")), schema.width - 1)
        return by_batch(Request((), [column]), partial(_stored_column, engine.scratch, column))

    found = scan(
        engine, split_inputs(engine, inputs, Expected("labels", options.for_side_file())), plan, False, ""
    )
    labels, name = StringTable.of(engine, found.parts).load(), name_of(inputs)
    if found.splits and found.splits[0].schema.format == "labels":
        labels = _without_header(labels, records)
    gaps = np.flatnonzero(missing_labels(labels))
    require(not len(gaps), f"{name}: label {gaps[:1].sum() + 1} is missing")
    require(len(labels) == records, f"{name} has {len(labels):,} labels, but the input has {records:,} rows")
    return labels


def _stored_column(scratch: Scratch, column: int, batch: Batch) -> StoredStrings:
    return batch.texts(column).store(scratch)


def _without_header(labels: Strings, records: int) -> Strings:
    """One line too many is a header, if it is a word that never comes again."""
    if len(labels) != records + 1 or is_number(labels.raw(0).decode().strip()):
        return labels
    hashes = labels.hashes()
    return labels if hashes[0] in hashes[1:] else labels[1:]
