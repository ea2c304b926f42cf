"""Writes the kept records as they came, in the input's own format."""

import codecs
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from dmtool.errors import require
from dmtool.jobs.lsh.signing import Block, Corpus
from dmtool.storage import Array


def write_unique(corpus: Corpus, dropped: Array, file: BinaryIO) -> None:
    is_kept = np.ones(corpus.size, bool)
    is_kept[dropped] = False
    first = next((block.collection for block in corpus.blocks if len(block)), corpus.collections[0])
    for collection in (block.collection for block in corpus.blocks if len(block)):
        headings = {
            each.heading.removeprefix(codecs.BOM_UTF8).strip().lower() for each in (first, collection)
        }
        require(
            collection.kind == first.kind and len(headings) == 1,
            f"--emit unique needs one format and one header, but {first.name} and {collection.name} differ",
        )
    if first.kind == "parquet":
        from dmtool.formats.parquet import copy_rows

        copy_rows([(each.path, each.name) for each in corpus.collections if each.path], is_kept, file)
        return
    is_utf8 = codecs.lookup(corpus.encoding).name.startswith("utf-8")
    encoder = codecs.getincrementalencoder(corpus.encoding)()
    with corpus.engine.progress("Writing", len(corpus.blocks)) as advance:
        for text in _texts(corpus, first.heading, is_kept):
            file.write(
                text if is_utf8 or first.kind == "folder" else encoder.encode(bytes(text).decode("utf-8-sig"))
            )
            advance()


def _texts(corpus: Corpus, heading: bytes, is_kept: Array) -> Iterator[bytes | memoryview]:
    if heading:
        yield heading
    for start, block in zip(corpus.first_items.tolist(), corpus.blocks, strict=False):
        if len(kept := np.flatnonzero(is_kept[start : start + len(block)])):
            yield _records(corpus, block, start, kept)


def _records(corpus: Corpus, block: Block, start: int, kept: Array) -> bytes | memoryview:
    if block.collection.records:
        return block.collection.records(block.piece, block.numbers.load()[kept]).strings().data.data
    # A folder's records are its files.
    return "".join(f"{path}\n" for path in corpus.names(start + kept)).encode()
