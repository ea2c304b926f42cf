"""A split is the part of the input that one task reads: a range of a large file, or several small ones."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dmtool.engine import Array, Engine, Scratch, offsets_of
from dmtool.io.batch import Batch, Request, Tally
from dmtool.io.schema import Schema

SMALL_BYTES = 2 << 20  # An array or a Parquet file under this size is joined with others.


class Shard(NamedTuple):
    """A file's share of a split."""

    name: str
    start: int = 0  # Its position in the split.
    first: int | None = (
        1  # The number there of the file's line or row. None: it goes on from the split before.
    )


@dataclass(frozen=True)
class Split:
    schema: Schema
    shards: tuple[Shard, ...]

    def read(self, request: Request, only: Array | None = None) -> Iterator[Batch]:
        """At least one batch. A second reading may ask for `only` the good records at some positions."""
        raise NotImplementedError  # Web archives have no columns, and their mapper reads them itself.

    def shard_at(self, position: int) -> Shard:
        return self.shards[bisect_right(self.shards, position, key=lambda shard: shard.start) - 1]

    def place(self, position: int, engine: Engine, earlier: Sequence["Split"]) -> str:
        """Where a record is, for a message."""
        shard = self.shard_at(position)
        return f"{shard.name}, row {(shard.first or 1) + position - shard.start}"

    def held(self, scratch: Scratch, columns: Sequence[int] | None) -> list["Split"]:
        """As splits of one batch each, which are cheap to read again. They have these columns at least."""
        return [self]

    def resumed(self, scratch: Scratch, tally: Tally, before: "Split", before_tally: Tally) -> "Split | None":
        """The split to read instead, if this one did not start where the one before it stopped."""
        return None


@dataclass(frozen=True)
class SmallFile:
    """One that is held in memory, until it is joined with its like into one split."""

    schema: Schema
    shard: Shard
    content: Any
    size: int
    join: Callable[[Scratch, Schema, tuple[Shard, ...], list[Any]], Split]


def joined(scratch: Scratch, files: Sequence[SmallFile]) -> Split:
    contents = [file.content for file in files]
    starts = offsets_of(list(map(len, contents))).tolist()
    shards = tuple(
        Shard(file.shard.name, start, file.shard.first) for file, start in zip(files, starts, strict=False)
    )
    return files[0].join(scratch, files[0].schema, shards, contents)
