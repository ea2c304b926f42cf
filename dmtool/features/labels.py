"""Class labels, which are any numbers or words, from a column or from a file of their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch
from dmtool.errors import InputError, require
from dmtool.features.categories import LabelKey, label_key, tidy_spaces
from dmtool.io import (
    Batch,
    Input,
    InputSpec,
    Mapper,
    Request,
    Split,
    StoredStrings,
    Strings,
    StringTable,
    by_batch,
    scan,
    split_inputs,
)
from dmtool.io.columns import is_missing, is_number
from dmtool.io.formats.catalog import LABEL_FORMATS
from dmtool.io.scan import name_of
from dmtool.io.schema import LABEL_NAMES
from dmtool.options import Options

MAX_CLASSES = 10_000

# Among labels that are words, only these mark a gap. NA or ? may well be a class there.
_GAPS_AMONG_WORDS = ("", "nan", "#n/a")


@dataclass(frozen=True)
class Classes:
    """The distinct labels, and each row's class.

    Attributes:
        names: Each class as it was first spelled. Numbers come first, in ascending order, and then words.
        codes: Each row's place among the names.
    """

    names: list[str]
    codes: Array

    @classmethod
    def of(cls, labels: Strings, known: Sequence[str] = ()) -> "Classes":
        """Group the labels into classes. A model's `known` classes come first, whether they occur or not."""
        spellings, spelling_codes = labels.categories()
        require(
            len(spellings) <= MAX_CLASSES,
            f"{len(spellings):,} different labels are over the limit of {MAX_CLASSES:,}; "
            "the label is the first column, unless --label-column or --labels says otherwise",
        )
        # A file with a label on each line may have been saved from a spreadsheet, with quotes or spare separators.
        spellings = [tidy_spaces(spelling).strip(' ",;') for spelling in spellings]
        keys = [label_key(spelling) for spelling in spellings]

        first_spellings: dict[LabelKey, str] = {}
        for key, spelling in zip(keys, spellings, strict=True):
            first_spellings.setdefault(key, spelling)
        names = {label_key(name): name for name in known}
        for key in sorted(first_spellings):
            names.setdefault(key, first_spellings[key])

        class_of_key = {key: code for code, key in enumerate(names)}
        class_of_spelling = np.array([class_of_key[key] for key in keys], np.int32)
        return cls(list(names.values()), class_of_spelling[spelling_codes])


def missing_labels(labels: Strings) -> Array:
    """Return a mask of the labels that are gaps. NA or ? is a gap among numbers, but a class among words."""
    spellings, codes = labels.categories()
    has_words = any(not (is_number(spelling) or is_missing(spelling)) for spelling in spellings)
    has_numbers = any(is_number(spelling) for spelling in spellings)
    # A batch of a sorted file may have no label but None, which is then a word.
    has_none = any(spelling.lower() == "none" for spelling in spellings)
    if has_words or (has_none and not has_numbers):
        is_gap = [spelling.lower() in _GAPS_AMONG_WORDS for spelling in spellings]
    else:
        is_gap = [is_missing(spelling) for spelling in spellings]
    return np.array(is_gap, bool)[codes]


def read_labels(engine: Engine, inputs: Input, options: Options, record_count: int) -> Strings:
    """Read labels that stand apart from their rows. There must be one for each record, bad ones included."""
    spec = InputSpec(options.for_side_file(), LABEL_FORMATS, needs_column_types=False)
    splits = split_inputs(engine, inputs, spec)
    scanned = scan(engine, splits, partial(_plan, engine.scratch), skip_bad=False, phase="")
    labels = StringTable.of(engine, scanned.parts).load()
    if scanned.splits:
        file_format = scanned.splits[0].schema.format
        if not (file_format.is_table or file_format.is_array):  # Then it has a label on each line.
            labels = _without_header(labels, record_count)

    name = name_of(inputs)
    gaps = np.flatnonzero(missing_labels(labels))
    if len(gaps):
        raise InputError(f"{name}: label {gaps[0] + 1} is missing")
    require(
        len(labels) == record_count,
        f"{name} has {len(labels):,} labels, but the input has {record_count:,} rows",
    )
    return labels


def _plan(scratch: Scratch, split: Split) -> Mapper[StoredStrings]:
    """Take the column that is headed like a label, or else the last."""
    schema = split.schema
    if schema.format.is_array:
        require(schema.width == 1, f"{schema.source}: expected one label a row, not {schema.width}")
    column = next(iter(schema.named(*LABEL_NAMES, "y")), schema.width - 1)
    return by_batch(Request(columns=[column]), partial(_store_column, scratch, column))


def _store_column(scratch: Scratch, column: int, batch: Batch) -> StoredStrings:
    return batch.texts(column).store(scratch)


def _without_header(labels: Strings, record_count: int) -> Strings:
    """Drop the first line if there is one too many, and it is a word that never comes again."""
    if len(labels) != record_count + 1 or is_number(labels.raw(0).decode().strip()):
        return labels
    hashes = labels.hashes()
    return labels if hashes[0] in hashes[1:] else labels[1:]
