"""Labels, from a column or from a file of their own, and their classes, which are any numbers or words."""

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch
from dmtool.errors import Doubt, InputError, require
from dmtool.features.categories import LabelKey, label_key, tidy_spaces
from dmtool.features.cells import start_of_cell
from dmtool.features.label_cells import (
    DOUBTFUL_LABELS,
    GAPS_AMONG_WORDS,
    LabelKind,
    label_strings,
    numbers_of,
)
from dmtool.features.matrices import LARGEST_VALUE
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
from dmtool.io.columns import Cells, is_gap, is_missing, is_number
from dmtool.io.formats.catalog import LABEL_FORMATS, LABEL_SET_FORMATS
from dmtool.io.scan import name_of
from dmtool.io.schema import LABEL_NAMES
from dmtool.options import Options
from dmtool.wording import abridged

MAX_CLASSES = 10_000
MAX_LISTED_CLASSES = 5

TASK_HINT = "--task regression predicts numbers, and --task multilabel sets of labels"
_SEVERAL_LABELS = "the line has several labels, which needs --task multilabel"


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
            f"{len(spellings):,} different labels are over the limit of {MAX_CLASSES:,}; {TASK_HINT}",
        )
        spellings = [_tidy_label(spelling) for spelling in spellings]
        keys = [label_key(spelling) for spelling in spellings]
        if not known:
            keys = list(map(_with_final_zeros, keys, spellings))

        first_spellings: dict[LabelKey, str] = {}
        for key, spelling in zip(keys, spellings, strict=True):
            first_spellings.setdefault(key, spelling)
        names = list(known)
        class_of_key = {label_key(name): code for code, name in enumerate(known)}
        for key in sorted(first_spellings.keys() - class_of_key.keys()):
            class_of_key[key] = len(names)
            names.append(first_spellings[key])

        # Two of a model's classes may have one key, as 1.1 and 1.10 do, so the model's own spelling comes first.
        class_of_name = {name: code for code, name in enumerate(known)}
        class_of_spelling = [
            class_of_name.get(spelling, class_of_key[key])
            for spelling, key in zip(spellings, keys, strict=True)
        ]
        return cls(names, np.array(class_of_spelling, np.int32)[spelling_codes])


def _with_final_zeros(key: LabelKey, spelling: str) -> LabelKey:
    """Keep 1.1 and 1.10 apart. A program spells a fraction in one way, so labels that have both are codes."""
    number, word = key
    if word or number % 1 == 0:
        return key
    return number, "0" * (len(spelling) - len(spelling.rstrip("0")))


def notes_on_spellings(labels: Strings) -> list[str]:
    """Return notes on the words that differ only in case or in a final full stop, whether they are one class or not."""
    distinct_cells, _ = labels.categories()
    spellings_by_key: dict[LabelKey, list[str]] = {}
    for spelling in map(_tidy_label, distinct_cells):
        if is_number(spelling):
            continue
        spellings = spellings_by_key.setdefault(label_key(spelling), [])
        # Unicode's forms of one accent look alike, so they are not worth a note.
        shown = unicodedata.normalize("NFC", spelling)
        if shown not in spellings:
            spellings.append(shown)
    merged = [
        " = ".join(map(repr, spellings)) for spellings in spellings_by_key.values() if len(spellings) > 1
    ]
    classes_by_word: dict[str, list[str]] = {}
    for first, *_ in spellings_by_key.values():
        classes_by_word.setdefault(first.casefold(), []).append(first)
    apart = [" and ".join(map(repr, classes)) for classes in classes_by_word.values() if len(classes) > 1]

    notes: list[str] = []
    if merged:
        notes.append(Doubt(f"Some spellings count as one class: {abridged(merged, MAX_LISTED_CLASSES)}."))
    if apart:
        notes.append(
            Doubt(f"Some classes differ only in letter case: {abridged(apart, MAX_LISTED_CLASSES)}.")
        )
    return notes


def _tidy_label(spelling: str) -> str:
    """A file with a label on each line may have been saved from a spreadsheet, with quotes or spare separators."""
    return tidy_spaces(spelling).strip(' ",;')


def missing_labels(labels: Strings) -> Array:
    """Return a mask of the labels that are gaps. NA or ? is a gap among numbers, but a class among words."""
    spellings, codes = labels.categories()
    has_words = any(not (is_number(spelling) or is_missing(spelling)) for spelling in spellings)
    has_numbers = any(is_number(spelling) for spelling in spellings)
    # A batch of a sorted file may have no label but None, which is then a word.
    has_none = any(spelling.lower() == "none" for spelling in spellings)
    if has_words or (has_none and not has_numbers):
        are_gaps = [spelling.lower() in GAPS_AMONG_WORDS for spelling in spellings]
    else:
        are_gaps = [is_missing(spelling) for spelling in spellings]
    return np.array(are_gaps, bool)[codes]


def kept_labels(named: str | None, known: Collection[str]) -> frozenset[str]:
    """Return the DOUBTFUL_LABELS that are classes, since --keep-labels lists them or a model knows them."""
    listed = [label.strip() for label in named.split(",")] if named else []
    for label in listed:
        require(
            label in DOUBTFUL_LABELS, f"--keep-labels: {label!r} is not one of {', '.join(DOUBTFUL_LABELS)}"
        )
    return frozenset(DOUBTFUL_LABELS).intersection([*listed, *known])


def _unusable_labels(labels: Strings, kind: LabelKind, kept: Collection[str]) -> Array:
    """Return a mask of the classes that are missing, and of the classes or sets that may be, unless they are `kept`."""
    spellings, codes = labels.categories()
    spellings = [spelling.strip() for spelling in spellings]
    is_unusable = np.array([spelling in DOUBTFUL_LABELS for spelling in spellings], bool)[codes]
    if kind == "class":
        is_unusable |= missing_labels(labels)
    return is_unusable & np.array([spelling not in kept for spelling in spellings], bool)[codes]


def _explain_missing(labels: Strings, row: int) -> str:
    """Return the end of a sentence about a label that `_unusable_labels` has found."""
    spelling = labels.raw(row).decode().strip()
    if spelling in DOUBTFUL_LABELS:
        return f"is missing, unless {spelling!r} is a class, which --keep-labels can say"
    return "is missing"


def check_labels(batch: Batch, column: int, kind: LabelKind | None, kept: Collection[str] = ()) -> Strings:
    """Return `label_strings`, and reject the records whose label is not of this kind. A set may be empty.

    `kept` comes from `kept_labels`.
    """
    labels = label_strings(batch, column, kind)
    if kind == "number":
        _reject_other_than_numbers(batch, column, labels)
    elif kind is not None:
        is_unusable = _unusable_labels(labels, kind, kept)
        batch.reject(is_unusable, lambda row: f"the label {_explain_missing(labels, row)}")
        if kind == "class" and batch.schema.format.has_label_words:
            # A line may spell its one label twice.
            words = batch.columns[column]
            is_another_label = words.texts().hashes() != labels.hashes()[words.rows]
            batch.reject(words.rows[is_another_label], _SEVERAL_LABELS)
    return labels


def check_libsvm_labels(
    batch: Batch, words: Strings, kind: LabelKind | None, kept: Collection[str]
) -> Strings:
    """Do as `check_labels` for LIBSVM's lines, given their first words."""
    batch.columns[0] = Cells.of(words)
    if kind in ("class", "number"):
        batch.reject(words.count(ord(",")) > 0, _SEVERAL_LABELS)
    return check_labels(batch, 0, kind, kept)


def _reject_other_than_numbers(batch: Batch, column: int, labels: Strings) -> None:
    def explain(row: int) -> str:
        cell = start_of_cell(batch.texts(column), row)
        if is_gap(cell):
            return "the label is missing"
        return f"the label {cell!r} is no number up to {LARGEST_VALUE}, as regression needs"

    batch.reject(_are_unsound(labels), explain)


def _are_unsound(number_labels: Strings) -> Array:
    return ~(np.abs(numbers_of(number_labels)) <= LARGEST_VALUE)  # This is also true of a NaN.


def read_labels(
    engine: Engine, inputs: Input, options: Options, record_count: int, kind: LabelKind, kept: Collection[str]
) -> Strings:
    """Read labels that stand apart from their rows. There must be one for each record, bad ones included."""
    formats = LABEL_SET_FORMATS if kind == "set" else LABEL_FORMATS
    spec = InputSpec(options.for_side_file(), formats, needs_column_types=False)
    splits = split_inputs(engine, inputs, spec)
    scanned = scan(engine, splits, partial(_plan, engine.scratch, kind), skip_bad=False, phase="")
    labels = StringTable.of(engine, scanned.parts).load()
    if scanned.splits:
        file_format = scanned.splits[0].schema.format
        if not (file_format.is_table or file_format.is_array):  # Then it has a label on each line.
            labels = _without_header(labels, record_count, kind)

    name = name_of(inputs)
    gaps = np.flatnonzero(_are_unsound(labels) if kind == "number" else _unusable_labels(labels, kind, kept))
    if len(gaps):
        cause = "is missing, or no number" if kind == "number" else _explain_missing(labels, gaps[0])
        raise InputError(f"{name}: label {gaps[0] + 1} {cause}")
    require(
        len(labels) == record_count,
        f"{name} has {len(labels):,} labels, but the input has {record_count:,} rows",
    )
    return labels


def _plan(scratch: Scratch, kind: LabelKind, split: Split) -> Mapper[StoredStrings]:
    """Take the column that is headed like a label, or else the last."""
    schema = split.schema
    if schema.format.is_array:
        require(schema.width == 1, f"{schema.source}: expected one label a row, not {schema.width}")
    if kind == "number" and schema.format.cells_are_text and schema.width == 2 and not schema.names:
        require(
            schema.separator != ",",
            f"{schema.source}: a line such as 1,5 may be one number or two; "
            "use decimal points, or give each of the two columns a name",
        )
    column = next(iter(schema.named(*LABEL_NAMES, "y", "labels")), schema.width - 1)
    return by_batch(Request(columns=[column]), partial(_store_column, scratch, column, kind))


def _store_column(scratch: Scratch, column: int, kind: LabelKind, batch: Batch) -> StoredStrings:
    return label_strings(batch, column, kind).store(scratch)


def _without_header(labels: Strings, record_count: int, kind: LabelKind) -> Strings:
    """Drop the first line if there is one too many, and it is a word that never comes again."""
    if len(labels) != record_count + 1:
        return labels
    if kind == "number":
        return labels[1:] if _are_unsound(labels[:1])[0] else labels
    if is_number(labels.raw(0).decode().strip()):
        return labels
    hashes = labels.hashes()
    return labels if hashes[0] in hashes[1:] else labels[1:]
