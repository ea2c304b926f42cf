"""Writes what --emit asks for."""

import codecs
import itertools
from collections.abc import Sequence

import numpy as np

from dmtool.errors import require
from dmtool.io import Output, RecordWriter
from dmtool.io.output_folder import OutputFolder
from dmtool.jobs.lsh.corpus import Block
from dmtool.jobs.lsh.findings import Search
from dmtool.jobs.lsh.records import Stretch, Verdicts, write_records
from dmtool.jobs.lsh.shards import write_shards
from dmtool.jobs.lsh.truth import CourseNumbers, Truth


def write_pairs(search: Search, writer: RecordWriter, as_course: bool, truth: Truth | None) -> None:
    """Writes a search's pairs, and scores them against any known ones."""
    records, numbers = search.pairs(digits=6), CourseNumbers()
    if not (as_course or truth):
        writer.write_records(search.engine, records)
        return
    if truth:
        truth.start(search.corpus.names.ids.load())
    for table in itertools.chain(
        [records.make(slice(0, 0))[0]], records.tables(search.engine)
    ):  # Both need every id.
        firsts, seconds = table["id_a"].tolist(), table["id_b"].tolist()
        if truth:
            truth.add(zip(firsts, seconds, strict=True))
        if as_course:
            a, b = [numbers[name] for name in firsts], [numbers[name] for name in seconds]
            table = {
                "id_a": np.array(list(map(min, a, b)), object),
                "id_b": np.array(list(map(max, a, b)), object),
            }
            table = {
                name: ids.astype(int) if ids.max(initial=0) < 2**63 else ids.tolist()
                for name, ids in table.items()
            }
        writer.write(table)


def write_corpus(
    search: Search, output: Output | OutputFolder, inputs: Sequence[str], is_marked: bool, encoding: str
) -> None:  # fmt: skip
    """The kept records as they came, or all of them marked. A folder's shards are named after the `inputs`."""
    engine, corpus, flag = search.engine, search.corpus, "--emit marked" if is_marked else "--emit unique"
    verdicts = Verdicts(search.keepers(), search.names if is_marked else None, encoding)
    blocks = [block for block in corpus.blocks if len(block.mapped)] or corpus.blocks[:1]
    if isinstance(output, OutputFolder):
        write_shards(engine, output, verdicts, corpus.blocks, inputs)
    else:
        _check_one_file(blocks, flag)
        write_records(engine, output, verdicts, [Stretch.of(block) for block in blocks])


def _check_one_file(blocks: list[Block], flag: str) -> None:
    first, *others = dict.fromkeys(block.split.schema for block in blocks)
    require(
        first.format == "parquet" or not any(schema.partitions for schema in (first, *others)),
        f"{flag} keeps records of text unchanged, and so one file would lose the columns in their folders' names; "
        "write a folder, such as clean/",
    )
    for other in others:
        forms = {
            (
                s.format,
                s.details if s.format == "npy" else None,
                s.heading.removeprefix(codecs.BOM_UTF8).strip().lower(),
            )
            for s in (first, other)
        }
        require(
            len(forms) == 1,
            f"{flag} needs one format and one header, but {first.source} and {other.source} differ; "
            "write a folder, such as clean/",
        )
