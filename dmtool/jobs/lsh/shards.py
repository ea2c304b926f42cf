"""Writes a folder with a shard for each of the input's files, under the same name and stored in the same way."""

import itertools
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from dmtool.engine import Engine, Scratch, spans_by_work
from dmtool.engine.base import batched
from dmtool.errors import require
from dmtool.io import IN_MEMORY, Format, Shard, whole_file
from dmtool.io.documents import DocumentFiles
from dmtool.io.folders import common_folder, full_path
from dmtool.io.formats.pictures import FileSamples
from dmtool.io.sources import STDIN_NAME, File, is_pipe, open_source
from dmtool.jobs.lsh.corpus import CorpusBlock
from dmtool.jobs.lsh.records import selected_companions, selected_files, write_records
from dmtool.jobs.lsh.selection import RecordRange, RecordSelection
from dmtool.jobs.lsh.trimming.files import trimmed_files
from dmtool.locations import is_url
from dmtool.store import UNNAMED_SHARD, OutputFolder
from dmtool.store.shard_files import ShardFile

if TYPE_CHECKING:  # Few runs have one.
    from dmtool.engine.checkpoint import Checkpoint

# The numbers here are rules of thumb, which only share out the work. These are the least and the most bytes for a task.
MIN_TASK_BYTES = 1 << 20
MAX_TASK_BYTES = 1 << 24
# Making a file counts as much work as writing this many bytes.
OPENING_BYTES = 1 << 16
# One worker writes a shard alone only if it is so small that each worker could have this many like it.
TASKS_PER_WORKER = 4
# A task copies this many documents that are a file each.
DOCUMENTS_PER_TASK = 64


@dataclass(frozen=True)
class _OutputShard:
    """One file to write: its location, the input file that it stands for, and that file's records."""

    location: str
    source: Shard
    ranges: list[RecordRange]

    @property
    def work(self) -> int:
        """About how many bytes there are to write."""
        return OPENING_BYTES + sum(records.split.size // len(records.split.shards) for records in self.ranges)

    def write_unless_restored(
        self, engine: Engine, selection: RecordSelection, checkpoint: "Checkpoint | None"
    ) -> ShardFile | None:
        """Write the shard, and return it to be completed. Return None if an earlier run has done all that."""
        # A local folder is staged under another name in each run, so there only the file's name can count.
        destination = self.location if is_url(self.location) else os.path.basename(self.location)
        work = (selection, self.source, self.ranges, destination)
        piece = checkpoint.piece_for(work, engine.scratch) if checkpoint else None
        file = ShardFile.at(self.location, engine.scratch, piece)
        if file.restore():
            return None
        with whole_file(file.draft, self.source.codec, is_shard=True) as output:
            write_records(engine, output, selection, self.ranges, self.source)
        return file


class _OutputDocument(NamedTuple):
    """One file to write, for an input in which each file is a single document or picture.

    Attributes:
        location: Where to write it.
        source: The input file.
        content: The bytes to write, if --trim has changed the document. With None, the source is copied.
    """

    location: str
    source: File
    content: bytes | None = None


class _ShardPaths:
    """Names the output's files. Each keeps its input file's path, relative to the inputs' common folder."""

    def __init__(self, folder: OutputFolder, inputs: Sequence[str]) -> None:
        self._folder = folder
        named_inputs = [path for path in inputs if not is_pipe(path)]
        self._root = common_folder(named_inputs) if named_inputs else os.sep
        self._unnamed = {STDIN_NAME, IN_MEMORY, *inputs} - set(named_inputs)
        self._unnamed_numbers = itertools.count()

    def of_file(self, name: str) -> str:
        return self._folder.location_of(os.path.relpath(full_path(name), self._root))

    def of_shard(self, shard: Shard, format: Format) -> str:
        """Return the path for a file of records. A pipe, or a member of a piped zip, gets the next number."""
        if not any(f"{shard.name}/".startswith(f"{name}/") for name in self._unnamed):
            return self.of_file(shard.name)
        number = next(self._unnamed_numbers)
        return self._folder.location_of(f"{UNNAMED_SHARD}{number:05}{format.suffixes[0]}{shard.codec}")


def write_shards(
    engine: Engine,
    folder: OutputFolder,
    selection: RecordSelection,
    blocks: Sequence[CorpusBlock],
    inputs: Sequence[str],
) -> None:
    """Write the selected records of each input file as a file in the folder, even if none of them is selected.

    Args:
        engine: Runs the tasks.
        folder: The folder to write in.
        selection: Which records to write, and with what marks.
        blocks: The input's blocks.
        inputs: The paths that the input was given as, from which the shards' names follow.
    """
    paths = _ShardPaths(folder, inputs)
    shards: list[_OutputShard] = []
    documents: list[RecordRange] = []
    for block in blocks:
        if isinstance(block.split, DocumentFiles | FileSamples):
            require(
                not selection.is_marked,
                "--emit marked cannot add a field to a file; write one list, not a folder",
            )
            documents.append(RecordRange.of(block))
            continue
        for source, records in RecordRange.by_shard(block):
            if source.is_start:
                shards.append(_OutputShard(paths.of_shard(source, block.split.schema.format), source, []))
            shards[-1].ranges.append(records)

    uses = Counter(shard.location for shard in shards)
    for shard in shards:
        require(
            uses[shard.location] == 1,
            f"{shard.source.name} is given twice, and {folder.name} can hold it only once",
        )
    # Workers on other machines cannot see a local folder, so this process writes that.
    workers_see_folder = engine.is_local or folder.is_remote
    _write_all(engine, selection, shards, workers_see_folder=workers_see_folder)
    writer = engine if workers_see_folder else Engine(engine.scratch)
    batches = _document_batches(engine, selection, documents, paths)
    writer.run(partial(_write_documents, engine.scratch), batches)


def _write_all(
    engine: Engine, selection: RecordSelection, shards: list[_OutputShard], *, workers_see_folder: bool
) -> None:
    """Write small shards side by side, each by one worker. Then write large ones in turn, each by all of them."""
    total_work = sum(shard.work for shard in shards)
    max_work_of_one_worker = total_work // (TASKS_PER_WORKER * engine.workers) + MIN_TASK_BYTES
    if not workers_see_folder:
        max_work_of_one_worker = 0  # No worker can write a shard by itself, so each counts as large.

    small = [shard for shard in shards if shard.work <= max_work_of_one_worker]
    spans = spans_by_work([shard.work for shard in small], MIN_TASK_BYTES, MAX_TASK_BYTES)
    write_whole = partial(_write_inline, engine.scratch, selection, engine.checkpoint)
    engine.run(write_whole, [small[span] for span in spans], "Writing")

    large = [shard for shard in shards if shard.work > max_work_of_one_worker]
    drafts = (shard.write_unless_restored(engine, selection, engine.checkpoint) for shard in large)
    if workers_see_folder:
        engine.run(ShardFile.complete, filter(None, drafts))
    else:
        for draft in filter(None, drafts):
            draft.complete()


def _write_inline(
    scratch: Scratch,
    selection: RecordSelection,
    checkpoint: "Checkpoint | None",
    shards: Sequence[_OutputShard],
) -> None:
    """Write whole shards within one worker, through an engine that runs its tasks in this process."""
    for shard in shards:
        if file := shard.write_unless_restored(Engine(scratch), selection, checkpoint):
            file.complete()


def _document_batches(
    engine: Engine, selection: RecordSelection, ranges: list[RecordRange], paths: _ShardPaths
) -> Iterator[list[_OutputDocument]]:
    """Yield the selected documents or pictures that are a file each. Workers make the bytes that --trim changes."""
    rewritten: Iterable[dict[str, bytes]] = [{} for _ in ranges]
    if selection.trims is not None:
        rewritten = engine.map(partial(trimmed_files, selection), ranges, "Writing")
    companions: dict[str, File] = {}  # Two pictures, such as a.jpg and a.png, may share one.
    for records, contents in zip(ranges, rewritten, strict=True):
        companions |= {file.name: file for file in selected_companions(selection, records)}
        files = selected_files(selection, records)
        documents = [
            _OutputDocument(paths.of_file(file.name), file, contents.get(file.name)) for file in files
        ]
        yield from batched(documents, DOCUMENTS_PER_TASK)
    documents = [_OutputDocument(paths.of_file(file.name), file) for file in companions.values()]
    yield from batched(documents, DOCUMENTS_PER_TASK)


def _write_documents(scratch: Scratch, documents: list[_OutputDocument]) -> None:
    """Write each document's new bytes, or else copy its file as it is, still compressed if it was."""
    for document in documents:
        file = ShardFile.at(document.location, scratch)
        with open(file.draft, "wb") as output:
            if document.content is not None:
                output.write(document.content)
            else:
                with open_source(document.source, unpack=False) as source:
                    output.write(source.head)
                    shutil.copyfileobj(source.rest, output)
        file.complete()
