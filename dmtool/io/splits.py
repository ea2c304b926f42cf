"""A split is the part of the input that one task reads: a range of a large file, or several small ones."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dmtool.engine import Array, Engine, Scratch, offsets_of
from dmtool.io.batch import Batch, Request, Tally
from dmtool.io.columns import Cells
from dmtool.io.schema import Schema
from dmtool.io.strings import Strings

PASSED_OVER = "passed over"
ARROW_FILE, ARROW_STREAM = "Arrow file", "Arrow stream"
SMALL_BYTES = 2 << 20  # An array or a Parquet file under this size is joined with others.


class Shard(NamedTuple):
    """A file's share of a split."""

    name: str
    start: int = 0  # Its position in the split.
    first: int | None = (
        1  # The number of the file's line or row there. None: it goes on from the split before.
    )
    partition: tuple[str, ...] = ()  # Its values in the schema's partition columns.
    is_start: bool = True  # Of its file.
    codec: str = ""  # What the file is compressed with, such as .gz.
    container: str = ""  # For Parquet, its pages' codec; else ARROW_FILE or ARROW_STREAM, if it is one.


@dataclass(frozen=True)
class Split:
    schema: Schema
    shards: tuple[Shard, ...]

    def read(self, request: Request, only: Array | None = None) -> Iterator[Batch]:
        """At least one batch. A second reading may ask for `only` the good records at some positions."""
        raise NotImplementedError  # Web archives have no columns, and their mapper reads them itself.

    def batches(self, request: Request, only: Array | None = None) -> Iterator[Batch]:
        """As `read`, with the partition columns."""
        first = self.schema.width - self.schema.partitions
        for batch in self.read(
            replace(request, columns=[c for c in request.columns if c < first or not self.schema.partitions]),
            only,
        ):
            for place in range(self.schema.partitions):
                values = Strings.of(shard.partition[place] for shard in self.shards)
                batch.columns[first + place] = Cells.of(values[self.shard_numbers(batch.positions)])
            yield batch

    @property
    def size(self) -> int:
        """About how many bytes it has, unpacked."""
        return 2 * SMALL_BYTES

    def discard(self) -> None:
        """Frees the scratch that it takes. It cannot be read again."""

    def shard_numbers(self, positions: Array) -> Array:
        return np.searchsorted([shard.start for shard in self.shards], positions, "right") - 1

    def shard_at(self, position: int) -> Shard:
        return self.shards[self.shard_numbers(np.array(position))]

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


def passed_over(names: Iterable[str]) -> Split:
    """Stands for files that hold no records, so that they are counted."""
    return Split(Schema("", PASSED_OVER), tuple(map(Shard, names)))


@dataclass(frozen=True)
class SmallFile:
    """One that is held in memory, until it is joined with its like into one split."""

    schema: Schema
    shards: tuple[Shard]
    content: Any
    size: int
    join: Callable[[Scratch, Schema, tuple[Shard, ...], list[Any]], Split]


def joined(scratch: Scratch, files: Sequence[SmallFile]) -> Split:
    contents = [file.content for file in files]
    starts = offsets_of(list(map(len, contents))).tolist()
    shards = tuple(file.shards[0]._replace(start=start) for file, start in zip(files, starts, strict=False))
    return files[0].join(scratch, files[0].schema, shards, contents)
