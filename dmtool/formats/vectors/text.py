"""Vectors from text tables."""

from functools import partial

from dmtool.formats.columns import Columns, Header, Selection
from dmtool.formats.inputs import Inputs
from dmtool.formats.layout import find_layout
from dmtool.formats.splits import Split, Text
from dmtool.formats.tables import TableReader
from dmtool.formats.vectors.parts import Part, Plan, checked_part
from dmtool.storage import Scratch

HINT = "; --columns, --id-column and --header say what a table holds"


def plan_text(text: Text, inputs: Inputs, columns: Columns, scratch: Scratch) -> Plan | None:
    layout = find_layout(text, inputs)
    if not layout.width:
        return None
    selection = columns.select(Header(text.name, layout.width, layout.names, layout.blank))
    reader = TableReader(layout, selection.features, selection.texts, HINT)
    return Plan(selection, partial(_read, scratch, selection, reader), text.splits(layout.skip_lines))


def _read(scratch: Scratch, selection: Selection, reader: TableReader, split: Split) -> list[Part]:
    return [checked_part(scratch, selection, reader.read(split))]
