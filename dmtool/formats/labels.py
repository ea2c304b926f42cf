"""Class labels: any numbers or words, from a column or from a file of their own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dmtool.errors import require
from dmtool.formats.columns import LABEL_NAMES, Header
from dmtool.formats.inputs import Inputs
from dmtool.formats.layout import find_layout, is_number
from dmtool.formats.lines import Ledger, Lines
from dmtool.formats.npy import Npy
from dmtool.formats.source import open_source
from dmtool.formats.splits import Text
from dmtool.formats.strings import Strings
from dmtool.formats.tables import TableReader
from dmtool.formats.vectors.arrays import spelled
from dmtool.formats.vectors.parts import missing_labels
from dmtool.formats.vectors.read import binary_format
from dmtool.storage import Array, Scratch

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
        spellings = [spelling.strip(' \t",;') for spelling in spellings]
        keys = list(map(class_key, spellings))
        first_spelling = dict(zip(keys[::-1], spellings[::-1], strict=True))
        names = {class_key(name): name for name in known}
        names |= {key: first_spelling[key] for key in sorted(first_spelling) if key not in names}
        places = {key: place for place, key in enumerate(names)}
        return cls(list(names.values()), np.array([places[key] for key in keys], np.int32)[codes])


def class_key(label: str) -> tuple[float, str]:
    """+1, 1 and 1.0 are one class, and so are Yes and yes. Short codes keep their case: a and A, or Aa and AA."""
    if is_number(label) and len(label) < 300:
        text = label.replace(",", ".").replace("−", "-")
        return int(text) if text.lstrip("+-").isdigit() else float(text), ""
    return math.inf, label.casefold() if len(label) > 2 or label.lower() == "no" else label


def read_labels(path: str, inputs: Inputs, records: int, scratch: Scratch) -> Strings:
    """One label for each of the input's records, bad ones included."""
    with open_source(path) as source:
        kind = binary_format(source)
        if kind == "npy":
            array = Npy.open(source.as_file(scratch), source.name)
            require(
                array.shape and array.width == 1,
                f"{source.name}: expected one label a row, not shape {array.shape}",
            )
            labels = spelled(array.rows())
        else:
            require(kind is None, f"{source.name}: a file of labels must be text or .npy")
            labels = _text_labels(Text(source, inputs, scratch), inputs, records, scratch)
    gaps = np.flatnonzero(missing_labels(labels))
    require(not len(gaps), f"{source.name}: label {gaps[:1].sum() + 1} is missing")
    require(
        len(labels) == records,
        f"{source.name} has {len(labels):,} labels, but the input has {records:,} rows",
    )
    return labels


def _text_labels(text: Text, inputs: Inputs, records: int, scratch: Scratch) -> Strings:
    """A label a line, or a table with a column of them."""
    layout = find_layout(text, inputs)
    named = Header(text.name, layout.width, layout.names).named(*LABEL_NAMES, "y")
    if layout.width < 2 or not (named or layout.separator != " "):
        return _without_header(_lines(text, scratch), records)
    reader, ledger, parts = (
        TableReader(layout, [], named[:1] or [layout.width - 1]),
        Ledger(skip_bad=False),
        [],
    )
    for rows in map(reader.read, text.splits(layout.skip_lines)):
        ledger.add(rows.tally)
        parts.append(rows.texts[0].store(scratch))
    return Strings.joined(scratch, parts)


def _lines(text: Text, scratch: Scratch) -> Strings:
    parts, ledger = [], Ledger(skip_bad=False)
    for lines in map(Lines, text.splits()):
        lines.drop_comments()
        ledger.add(lines.tally)
        parts.append(Strings.from_spans(lines.data, lines.starts, lines.ends).store(scratch))
    return Strings.joined(scratch, parts)


def _without_header(labels: Strings, records: int) -> Strings:
    """One line too many is a header, if it is a word that never comes again."""
    if len(labels) != records + 1 or is_number(labels.take(np.arange(1))[0].strip()):
        return labels
    hashes = labels.hashes()
    return labels if hashes[0] in hashes[1:] else labels.select(np.arange(1, len(labels)))
