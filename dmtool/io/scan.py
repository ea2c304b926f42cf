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
from dmtool.io.compression import CODECS
from dmtool.io.folders import is_stray, list_files
from dmtool.io.formats import npy, text
from dmtool.io.reading import Reading
from dmtool.io.schema import Schema
from dmtool.io.sniff import Expected, Layout, binary_format
from dmtool.io.sources import File, Source, bundles, open_source
from dmtool.io.splits import PASSED_OVER, SmallFile, Split, joined, passed_over

Part = TypeVar("Part", bound=Sized)
Mapper = Callable[[Any], Iterable[tuple[Part, Tally]]]  # From a split.
Input = Sequence[str] | Callable[[Scratch], list[Split]]  # Paths, or what stores data from memory as splits.

IN_MEMORY = "the data"  # Its name in messages.
USUAL_COMPRESSION = 4


def split_inputs(engine: Engine, inputs: Input, expected: Expected, is_lazy: bool = False) -> Iterable[Split]:
    """Workers unpack, sniff and cut the files: all at once, or only a few ahead of a lazy reader.

    A lone file is cut here, as it is read, so that a pipe streams.
    """
    if callable(inputs):
        return inputs(engine.scratch)
    require(inputs, "no input given")
    files, others = list_files(inputs, expected.options.include)
    engine.checks.append(change_check(files))
    counted = [passed_over(others)] * bool(others)
    if len(files) == 1:
        splits = itertools.chain(counted, _split_files(engine.scratch, expected, None, files))
        return splits if files[0].size is None or _is_compressed(files[0]) else list(splits)
    files = [file.shared(engine.scratch) for file in files]
    tasks = bundles(files, text.SPLIT_BYTES // (USUAL_COMPRESSION if _is_compressed(files[0]) else 1))
    split_files = partial(_split_files, engine.scratch, expected, text.common_layout(files, expected))
    opened = engine.map(partial(_listed, split_files), tasks, "" if is_lazy else "Opening")
    splits = itertools.chain(counted, itertools.chain.from_iterable(opened))
    return splits if is_lazy else list(splits)


@dataclass
class Scan(Generic[Part]):
    """What the mappers made, in input order."""

    engine: Engine
    splits: list[Split] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    split_of: list[int] = field(default_factory=list)  # For each part.
    dropped: list[int] = field(default_factory=list)  # The skipped records' places among all the records.
    skipped: int = 0
    empty_rows: int = 0
    files: list[tuple[str, int]] = field(default_factory=list)  # Each one's name, and the records before it.
    passed_over: list[str] = field(default_factory=list)

    def reading(self, roles: Mapping[Any, str]) -> Reading:
        schema = next((s for s in self.splits if s.schema.width), self.splits[0]).schema
        return Reading(schema, roles, len(self.files), self.passed_over)

    def place(self, part: int, position: int) -> str:
        split = self.split_of[part]
        return self.splits[split].place(position, self.engine, self.splits[:split])


def scan(
    engine: Engine,
    splits: Iterable[Split],
    plan: Callable[[Split], Mapper[Part] | None],
    skip_bad: bool,
    phase: str,
    is_spent: Callable[[Part], bool] | None = None,
    may_be_empty: bool = False,
) -> Scan[Part]:
    """Maps every split, and stops at the first bad record or counts them all.

    `plan` sees the first split of each schema, and gives the mapper for that schema, or None to pass it over.
    A split whose parts are all spent is discarded, so that input can stream through scratch.
    """
    found, records, first_bad, tally = Scan[Part](engine), 0, "", None
    spent: list[Split] = []
    planned: Iterable[Any] = _planned(splits, plan, found.passed_over)
    tasks, echo = [list(planned)] * 2 if isinstance(splits, Sized) else itertools.tee(planned)
    for results, (mapper, split) in zip(engine.map(_run_mapper, tasks, phase), echo, strict=True):
        if tally and (resumed := split.resumed(engine.scratch, results[0][1], found.splits[-1], tally)):
            split, (results,) = resumed, engine.map(_run_mapper, [(mapper, resumed)])
        while spent:  # Only now, since a split may have to resume the one before it.
            spent.pop().discard()
        spent += [split] if is_spent and all(is_spent(part) for part, _ in results) else []
        found.splits.append(split)
        firsts = itertools.accumulate(results[0][1].shard_sizes, initial=records)
        found.files += [
            (shard.name, first) for shard, first in zip(split.shards, firsts, strict=False) if shard.is_start
        ]
        for part, tally in results:
            found.parts.append(part)
            found.empty_rows += tally.empty_rows
            found.split_of.append(len(found.splits) - 1)
            found.dropped += [records + place for place in tally.dropped]
            found.skipped, records = found.skipped + len(tally.bad), records + len(part) + len(tally.dropped)
            if tally.first_bad and not (skip_bad and (first_bad or records > len(found.dropped))):
                first_bad = f"{found.place(len(found.parts) - 1, tally.first_bad[0])}: {tally.first_bad[1]}"
                require(skip_bad, f"{first_bad} (--skip-bad skips such records)")
    require(
        may_be_empty or not first_bad or any(map(len, found.parts)),
        f"every record is bad; the first is {first_bad}",
    )
    return found


def by_batch(request: Request, function: Callable[[Batch], Part]) -> Mapper[Part]:
    """The usual mapper. The function may reject more of a batch's records."""
    return partial(_map_batches, request, function)


def name_of(inputs: Input) -> str:
    return IN_MEMORY if callable(inputs) else ", ".join(inputs[:3]) + ", ..." * (len(inputs) > 3)


def record_positions(rows: Array, dropped: Array) -> Array:
    """The places of good rows among all the input's records, skipped ones included."""
    return rows + (dropped - np.arange(len(dropped))).searchsorted(rows, "right")


def _planned(
    splits: Iterable[Split], plan: Callable[[Split], Any], others: list[str]
) -> Iterator[tuple[Any, Split]]:
    mappers: dict[Schema, Any] = {}
    for split in splits:
        if split.schema.format == PASSED_OVER:
            others += [shard.name for shard in split.shards]
            continue
        if split.schema not in mappers:
            mappers[split.schema] = plan(split)
        if mappers[split.schema]:
            yield mappers[split.schema], split


def _map_batches(
    request: Request, function: Callable[[Batch], Part], split: Split
) -> Iterator[tuple[Part, Tally]]:
    for batch in split.batches(request):
        part, tally = function(batch), batch.closed()
        if len(split.shards) > 1:
            shards = split.shard_numbers(np.append(batch.positions[batch.is_good], tally.bad))
            tally.shard_sizes = np.bincount(shards, minlength=len(split.shards)).tolist()
        yield part, tally


def _run_mapper(task: tuple[Mapper[Part], Split]) -> list[tuple[Part, Tally]]:
    return list(task[0](task[1]))


def _listed(function: Callable[[Any], Iterable[Split]], task: Any) -> list[Split]:
    return list(function(task))


def _is_compressed(file: File) -> bool:
    """Only a guess at the work: what a file holds is known by its first bytes."""
    return file.name.lower().endswith(tuple(CODECS))


def _split_files(
    scratch: Scratch, expected: Expected, layout: Layout | None, files: list[File]
) -> Iterator[Split]:
    """Small files of one schema are joined in scratch, and so parsed at once and never opened again."""
    held: list[SmallFile] = []
    size = 0
    for piece in _pieces(scratch, expected, layout, files):
        is_small = isinstance(piece, SmallFile)
        if held and not (is_small and piece.schema == held[0].schema and size < 2 * text.SPLIT_BYTES):
            yield joined(scratch, held)
            held, size = [], 0
        if isinstance(piece, SmallFile):
            held, size = [*held, piece], size + piece.size
        else:
            yield piece
    if held:
        yield joined(scratch, held)


def _pieces(
    scratch: Scratch, expected: Expected, layout: Layout | None, files: list[File]
) -> Iterator[Split | SmallFile]:
    may_join = len(files) > 1
    for place, file in enumerate(files):
        with open_source(file) as source:
            pieces: Iterable[Split | SmallFile]
            if is_stray(file, source.head):
                pieces = [passed_over([file.name])]
            elif format := binary_format(source.head, expected):
                pieces = _binary_pieces(scratch, expected, source, format, may_join)
            else:
                body = text.Text(source, expected.options)
                if not (layout and layout.fits(body.head, file.name)):
                    layout = text.common_layout(files[place:], expected) if may_join else None
                pieces = body.split(scratch, layout or body.sniff(expected), may_join)
            yield from (_described(piece, file, source) for piece in pieces)


def _binary_pieces(
    scratch: Scratch, expected: Expected, source: Source, format: str, may_join: bool
) -> Iterable[Split | SmallFile]:
    if format in ("npy", "npz"):
        return npy.split_file(scratch, source, format, expected.columns, may_join)
    from dmtool.io.formats import parquet  # Arrow is slow to import.

    return (
        parquet.split_file(scratch, source, may_join)
        if format == "parquet"
        else parquet.split_arrow(scratch, source)
    )


def _described(piece: Any, file: File, source: Source) -> Any:
    """With its file's codec, and with the columns that are in its folders' names."""
    partition = file.partition if piece.schema.names else ()
    if not (partition or source.codec):
        return piece
    values = {key: value for key, value in partition if not piece.schema.named(key)}
    shards = tuple(
        shard._replace(partition=tuple(values.values()), codec=source.codec) for shard in piece.shards
    )
    return replace(
        piece, schema=piece.schema.with_partitions(list(values)) if values else piece.schema, shards=shards
    )
