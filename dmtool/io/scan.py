"""The one read path: `split_inputs` cuts all inputs into splits, and `scan` is one map over them."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from dmtool.engine import Array, Engine, Scratch
from dmtool.errors import require
from dmtool.io.batch import Batch, Request, Tally
from dmtool.io.changes import change_check
from dmtool.io.compression import codec_named
from dmtool.io.downloads import downloaded_if_small, for_workers
from dmtool.io.folders import list_files
from dmtool.io.formats import text
from dmtool.io.formats.base import InputSpec
from dmtool.io.opening import common_layout, split_files
from dmtool.io.picture_folders import PictureFolder, with_picture_folders
from dmtool.io.reading import Reading
from dmtool.io.schema import Schema
from dmtool.io.sniff import Layout
from dmtool.io.sources import File, bundles
from dmtool.io.splits import Split, passed_over
from dmtool.wording import abridged

# What a job makes of one batch. Its length is the number of good records.
Part = TypeVar("Part", bound=Sized)

# A function from a split to a part and a tally for each of its batches. It runs in a worker.
Mapper = Callable[[Any], Iterable[tuple[Part, Tally]]]

# A job's input is paths and URLs, or else a function that stores data from memory as splits.
Input = Sequence[str] | Callable[[Scratch], list[Split]]

# What messages call data from memory.
IN_MEMORY = "the data"

# About how much larger a compressed file is once unpacked. It is a rule of thumb, and only sizes tasks.
USUAL_COMPRESSION = 4

_MOST_PATHS_IN_MESSAGE = 3


def split_inputs(
    engine: Engine,
    inputs: Input,
    spec: InputSpec,
    is_lazy: bool = False,
    mend: Callable[[File], File] = lambda file: file,
) -> Iterable[Split]:
    """Unpack and sniff all of a job's inputs, and cut them into splits.

    Args:
        engine: Its workers open the files.
        inputs: The files, folders and URLs, or data from memory.
        spec: What the job reads.
        is_lazy: Whether to open the files only a few ahead of their reader, and not all at once.
        mend: Is given each file, and returns the one to read in its place.

    Returns:
        The splits in input order, usually as a list. They may be an iterator if `is_lazy` is set. So are those of a
        lone pipe or compressed file, which this process cuts as it reads, while the workers start on the first ones.
    """
    splits = inputs(engine.scratch) if callable(inputs) else _split_paths(engine, inputs, spec, is_lazy, mend)
    if not spec.needs_column_types:
        return splits

    sampler = _TypeSampler(spec)
    if not isinstance(splits, list):
        return map(sampler.with_types, splits)
    for split in splits:  # This lets an empty shard take the types that a later one shows.
        sampler.sample(split)
    return [sampler.with_types(split) for split in splits]


@dataclass
class Scan(Generic[Part]):
    """What the mappers made of an input, in input order.

    Attributes:
        engine: The engine that ran them.
        splits: The splits that were mapped.
        parts: What the mappers made of each batch.
        split_of: For each part, the place of its split among `splits`.
        dropped: The places of the skipped records among all the records.
        skipped: How many records were bad.
        empty_rows: How many rows of a text table had no value in any cell.
        files: Each file's name, and the number of records before it.
        passed_over: The names of the files that held no records.
    """

    engine: Engine
    splits: list[Split] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    split_of: list[int] = field(default_factory=list)
    dropped: list[int] = field(default_factory=list)
    skipped: int = 0
    empty_rows: int = 0
    files: list[tuple[str, int]] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)

    def reading(self, roles: Mapping[Any, str]) -> Reading:
        """Return how the input was read, for the summary. `roles` says what the job took each column for."""
        with_columns = (split for split in self.splits if split.schema.width)
        schema = next(with_columns, self.splits[0]).schema
        return Reading(schema, roles, len(self.files), self.passed_over)

    def describe_position(self, part: int, position: int) -> str:
        """Return the file and the line or row of the record at a position of a part's split, for a message."""
        split = self.split_of[part]
        return self.splits[split].describe_position(position, self.engine, self.splits[:split])


def scan(
    engine: Engine,
    splits: Iterable[Split],
    plan: Callable[[Split], Mapper[Part] | None],
    skip_bad: bool,
    phase: str,
    is_spent: Callable[[Part], bool] | None = None,
    may_be_empty: bool = False,
) -> Scan[Part]:
    """Map every split, and gather the parts.

    Args:
        engine: Runs the mappers.
        splits: The input, from `split_inputs`.
        plan: Sees the first split of each schema, and gives the mapper for that schema, or None to leave it unread.
        skip_bad: Whether to count the bad records and go on, or to stop at the first.
        phase: What the progress bar calls the work.
        is_spent: Says whether a part no longer needs its split. A split whose parts are all spent is discarded, so
            that an input can stream through scratch.
        may_be_empty: Whether it is acceptable that every record is bad.
    """
    gatherer = _Gatherer(Scan[Part](engine), skip_bad)
    result = gatherer.scan
    planned = _planned(splits, plan, result.passed_over)
    # The engine draws tasks ahead of their results, so the loop below needs its own pass over them.
    tasks: Iterable[tuple[Mapper[Part], Split]]
    same_tasks: Iterable[tuple[Mapper[Part], Split]]
    if isinstance(splits, Sized):  # With a list, the progress bar knows the total.
        tasks = list(planned)
        same_tasks = tasks
    else:
        tasks, same_tasks = itertools.tee(planned)

    spent_split = None
    last_tally = None
    all_mapped = engine.map_resumably(_run_mapper, tasks, phase, _record_count)
    for mapped, (mapper, split) in zip(all_mapped, same_tasks, strict=True):
        # Some cuts are guesses, as in CSV whose quoted cells hold line breaks. If the cut before this split fell
        # inside a record, the split is mapped again from the start of that record.
        if last_tally is not None:
            _, first_tally = mapped[0]
            resumed = split.resumed(engine.scratch, first_tally, result.splits[-1], last_tally)
            if resumed is not None:
                split = resumed
                (mapped,) = engine.map_resumably(_run_mapper, [(mapper, split)], "", _record_count)
        _, last_tally = mapped[-1]

        # The split before is discarded only now, since this one might have had to resume it.
        if spent_split is not None:
            spent_split.discard()
        spent_split = split if is_spent and all(is_spent(part) for part, _ in mapped) else None
        gatherer.add(split, mapped)

    if gatherer.first_fault and not may_be_empty:
        has_records = any(len(part) for part in result.parts)
        require(has_records, f"every record is bad; the first is {gatherer.first_fault}")
    return result


def by_batch(request: Request, function: Callable[[Batch], Part]) -> Mapper[Part]:
    """Return the usual mapper, which calls `function` on each batch of the requested columns.

    The function may reject more of the batch's records.
    """
    return partial(_map_batches, request, function)


def name_of(inputs: Input) -> str:
    """Return what a message calls a whole input."""
    if callable(inputs):
        return IN_MEMORY
    return abridged(inputs, _MOST_PATHS_IN_MESSAGE)


def record_places(rows: Array, dropped: Array) -> Array:
    """Return which of the input's records some rows came from, counting the skipped records too.

    Args:
        rows: Places among the good records alone.
        dropped: The places of the skipped records among all the records, in ascending order.
    """
    good_rows_before = dropped - np.arange(len(dropped))
    return rows + good_rows_before.searchsorted(rows, "right")


def _split_paths(
    engine: Engine, paths: Sequence[str], spec: InputSpec, is_lazy: bool, mend: Callable[[File], File]
) -> Iterable[Split]:
    """Cut files, folders and URLs into splits."""
    require(paths, "no input given")
    groups: list[Iterable[Split]] = []
    for group in with_picture_folders(paths, spec.options) if spec.takes_pictures else [list(paths)]:
        if isinstance(group, PictureFolder):
            engine.checks.append(change_check(group.files_read))
            groups.append(group.splits())
            if group.tars:
                groups.append(_split_listed_files(engine, group.tar_files, [], spec, is_lazy))
        else:
            files, other_names = list_files(group, spec.options.include)
            engine.checks.append(change_check(files))
            groups.append(_split_listed_files(engine, list(map(mend, files)), other_names, spec, is_lazy))
    return end_to_end(groups)


def end_to_end(groups: Sequence[Iterable[Split]]) -> Iterable[Split]:
    """Return the splits of several groups: as a list, unless some group opens its files only as they are needed."""
    splits = itertools.chain.from_iterable(groups)
    return list(splits) if all(isinstance(group, list) for group in groups) else splits


def _split_listed_files(
    engine: Engine, files: list[File], other_names: list[str], spec: InputSpec, is_lazy: bool
) -> Iterable[Split]:
    """Cut files into splits. Workers open several files, and this process opens a lone one."""
    unread = [passed_over(other_names)] if other_names else []
    # This guess from the name only plans the work. Whether a file is unpacked depends on its first bytes.
    is_compressed = bool(codec_named(files[0].name))

    if len(files) == 1:
        files = downloaded_if_small(engine, files)
        splits = itertools.chain(unread, split_files(engine.scratch, spec, layout=None, files=files))
        is_pipe = files[0].size is None
        return splits if is_pipe or is_compressed else list(splits)

    files = for_workers(engine, files)
    task_bytes = text.SPLIT_BYTES // USUAL_COMPRESSION if is_compressed else text.SPLIT_BYTES
    split_bundle = partial(_split_bundle, engine.scratch, spec, common_layout(files, spec))
    # Lazy opening is part of the reader's phase, and gets no progress bar.
    phase = "" if is_lazy else "Opening"
    splits_by_bundle = engine.map(split_bundle, bundles(files, task_bytes), phase)
    splits = itertools.chain(unread, itertools.chain.from_iterable(splits_by_bundle))
    return splits if is_lazy else list(splits)


def _split_bundle(scratch: Scratch, spec: InputSpec, layout: Layout | None, files: list[File]) -> list[Split]:
    return list(split_files(scratch, spec, layout, files))


class _TypeSampler:
    """Gives Arrow's columns of strings their types, from the first records of each schema.

    One sample serves every shard with that schema. So thousands of shards cost no more than one, and they cannot come
    to differ by the chance of their first cells.
    """

    def __init__(self, spec: InputSpec) -> None:
        self._spec = spec
        self._sampled: dict[Schema, Schema] = {}

    def sample(self, split: Split) -> None:
        """Learn the types of a split's schema from its cells, unless they are known or the split is empty."""
        if split.schema.string_columns and split.schema not in self._sampled:
            schema = split.sampled_schema(self._spec)
            if schema is not None:
                self._sampled[split.schema] = schema

    def with_types(self, split: Split) -> Split:
        """Return the split with the sampled types."""
        if not split.schema.string_columns:
            return split
        self.sample(split)
        sampled = self._sampled.get(split.schema, split.schema)
        return replace(split, schema=replace(sampled, source=split.schema.source))


class _Gatherer(Generic[Part]):
    """Adds each split's parts to a scan, and keeps the account of the bad records.

    Attributes:
        scan: The scan so far.
        first_fault: Where the first bad record is and what is wrong with it, if a message may need that.
    """

    def __init__(self, scan: Scan[Part], skip_bad: bool) -> None:
        self.scan = scan
        self.first_fault = ""
        self._skip_bad = skip_bad
        self._record_count = 0  # It includes the bad ones.
        self._unit_of_column: dict[str, str] = {}

    def add(self, split: Split, mapped: list[tuple[Part, Tally]]) -> None:
        """Add the next split, with the part and the tally of each of its batches."""
        scan = self.scan
        scan.splits.append(split)
        # Only a split of several files has `shard_sizes`, and it has just one batch.
        _, first_tally = mapped[0]
        shard_starts = itertools.accumulate(first_tally.shard_sizes, initial=self._record_count)
        for shard, records_before in zip(split.shards, shard_starts, strict=False):
            if shard.is_start:
                scan.files.append((shard.name, records_before))

        for part, tally in mapped:
            scan.parts.append(part)
            scan.split_of.append(len(scan.splits) - 1)
            scan.empty_rows += tally.empty_rows
            scan.skipped += len(tally.bad)
            scan.dropped += [self._record_count + place for place in tally.dropped]
            self._record_count += len(part) + len(tally.dropped)
            if tally.first_bad:
                self._note_bad_record(*tally.first_bad)
            self._refuse_mixed_units(tally)

    def _refuse_mixed_units(self, tally: Tally) -> None:
        """Refuse a column whose numbers have different units, such as $10 and €10, in any of the files."""
        for column, units in tally.units.items():
            first_unit = self._unit_of_column.setdefault(column.casefold(), units[0])
            for unit in units:
                require(
                    unit == first_unit,
                    f"{column} has numbers in {first_unit} and in {unit}; "
                    "convert them to one unit, or leave a feature out with --columns",
                )

    def _note_bad_record(self, position: int, cause: str) -> None:
        """Stop at a bad record of the latest part, unless such records are skipped."""
        # Finding its line is slow. When skipping, that is needed only in case every record turns out to be bad.
        has_good_record = self._record_count > len(self.scan.dropped)
        if self._skip_bad and (self.first_fault or has_good_record):
            return
        where = self.scan.describe_position(len(self.scan.parts) - 1, position)
        self.first_fault = f"{where}: {cause}"
        require(self._skip_bad, f"{self.first_fault} (--skip-bad skips such records)")


def _planned(
    splits: Iterable[Split], plan: Callable[[Split], Mapper[Part] | None], passed_over_names: list[str]
) -> Iterator[tuple[Mapper[Part], Split]]:
    """Yield each split that is to be read, with its mapper. Files with no records go on `passed_over_names`."""
    mappers: dict[Schema, Mapper[Part] | None] = {}
    for split in splits:
        if not split.schema.format.has_records:
            passed_over_names += [shard.name for shard in split.shards]
            continue
        if split.schema not in mappers:
            mappers[split.schema] = plan(split)
        mapper = mappers[split.schema]
        if mapper is not None:
            yield mapper, split


def _run_mapper(task: tuple[Mapper[Part], Split]) -> list[tuple[Part, Tally]]:
    mapper, split = task
    return list(mapper(split))


def _record_count(mapped: list[tuple[Part, Tally]]) -> int:
    return sum(len(part) for part, _ in mapped)


def _map_batches(
    request: Request, function: Callable[[Batch], Part], split: Split
) -> Iterator[tuple[Part, Tally]]:
    """Yield the part and the tally of each batch. Where a split joins files, also count each file's records."""
    for batch in split.batches(request):
        part = function(batch)
        tally = batch.final_tally()
        if len(split.shards) > 1:
            positions = np.append(batch.positions[batch.is_good], tally.bad)
            shard_sizes = np.bincount(split.shard_numbers(positions), minlength=len(split.shards))
            tally.shard_sizes = shard_sizes.tolist()
        yield part, tally
