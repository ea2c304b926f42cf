"""Takes the cuts out of documents that are a file each."""

from typing import cast

from dmtool.io import Request
from dmtool.io.compression import compressed
from dmtool.io.documents import DocumentFiles
from dmtool.io.formats.lines import TEXT_COLUMN
from dmtool.io.sources import open_source
from dmtool.jobs.lsh.selection import RecordRange, RecordSelection


def trimmed_files(selection: RecordSelection, records: RecordRange) -> dict[str, bytes]:
    """Return, by their names, the new bytes of a range's selected files that have cuts.

    Each has the encoding and the compression that it had.
    """
    assert selection.trims is not None, "only a run with --trim asks"
    items = selection.items(records)
    is_trimmed = selection.trims.are_trimmed(items)
    positions = selection.positions(records)[is_trimmed]
    split = cast(DocumentFiles, records.split)
    (batch,) = split.read(Request(), positions)
    texts = selection.trims.trim_texts(batch.texts(TEXT_COLUMN), items[is_trimmed])

    contents = {}
    for position, text in zip(positions, texts.tolist(), strict=True):
        file = split.files[position]
        with open_source(file) as source:
            contents[file.name] = bytes(compressed(text.encode(split.encoding), source.codec))
    return contents
