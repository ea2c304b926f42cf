"""A folder with a shard for each of the input's, under the same name, and stored in the same way."""

import itertools
import os
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from dmtool.engine import Engine, Scratch, spans_by_work
from dmtool.errors import require
from dmtool.io import IN_MEMORY, Shard, whole_file
from dmtool.io.folders import common_folder, full_path
from dmtool.io.output_folder import UNNAMED_SHARD, OutputFolder
from dmtool.io.sources import STDIN_NAME, File, open_source
from dmtool.jobs.lsh.corpus import Block
from dmtool.jobs.lsh.records import Stretch, Verdicts, write_records
from dmtool.locations import is_url

TASK_BYTES = 1 << 20, 1 << 24
OPENING_BYTES = 1 << 16  # What making a file is worth.
_SUFFIXES = {"jsonl": ".jsonl", "csv": ".csv", "parquet": ".parquet", "npy": ".npy"}


@dataclass(frozen=True)
class _OutputShard:
    path: str
    source: Shard
    stretches: list[Stretch]

    @property
    def work(self) -> int:
        return OPENING_BYTES + sum(each.split.size // len(each.split.shards) for each in self.stretches)

    def write(self, engine: Engine, verdicts: Verdicts) -> None:
        with whole_file(self.path, self.source.codec, is_hidden=True) as output:
            write_records(engine, output, verdicts, self.stretches, self.source)


def write_shards(
    engine: Engine, folder: OutputFolder, verdicts: Verdicts, blocks: Sequence[Block], inputs: Sequence[str]
) -> None:
    """Names are those within the deepest folder that holds all the `inputs`."""
    named = [path for path in inputs if is_url(path) or os.path.isdir(path) or File.at(path).size is not None]
    root, pipes = common_folder(named) if named else "", itertools.count()
    unnamed = {STDIN_NAME, IN_MEMORY, *inputs} - {*named}
    shards, documents = list[_OutputShard](), list[tuple[File, str]]()
    for block in blocks:
        for source, stretch in Stretch.by_shard(block):
            format = block.split.schema.format
            if format == "folder":
                require(
                    not verdicts.names,
                    "--emit marked cannot add a field to a file; write one list, not a folder",
                )
                files = (
                    stretch.split.files[file] for file in stretch.positions.load()[verdicts.of(stretch)[0]]
                )
                documents += [
                    (file, folder.path_of(os.path.relpath(full_path(file.name), root))) for file in files
                ]
            elif not source.is_start:
                shards[-1].stretches.append(stretch)
            else:
                inner = os.path.relpath(full_path(source.name), root or os.sep)
                if source.name in unnamed:
                    inner = f"{UNNAMED_SHARD}{next(pipes):05}{_SUFFIXES.get(format, '.txt')}{source.codec}"
                shards.append(_OutputShard(folder.path_of(inner), source, [stretch]))
    uses = Counter(shard.path for shard in shards)
    for shard in shards:
        require(
            uses[shard.path] == 1,
            f"{shard.source.name} is given twice, and {folder.name} can hold it only once",
        )

    # A worker writes whole shards, unless it cannot see the folder, or one shard is much of the work.
    most = (
        sum(shard.work for shard in shards) // (4 * engine.workers) + TASK_BYTES[0] if engine.is_local else 0
    )
    small = [shard for shard in shards if shard.work <= most]
    tasks = [small[span] for span in spans_by_work([shard.work for shard in small], *TASK_BYTES)]
    engine.run(partial(_write_all, engine.scratch, verdicts), tasks, "Writing")
    for shard in shards:
        if shard.work > most:
            shard.write(engine, verdicts)
    for file, path in documents:
        with open_source(file, unpack=False) as source_file, open(path, "xb") as copy:
            copy.write(source_file.head)
            shutil.copyfileobj(source_file.rest, copy)


def _write_all(scratch: Scratch, verdicts: Verdicts, shards: Sequence[_OutputShard]) -> None:
    for shard in shards:
        shard.write(Engine(scratch), verdicts)
