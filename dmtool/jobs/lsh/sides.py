"""Opens the sides of a search: the input, and any other collection that it is matched with."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from dmtool.engine import Engine, Scratch
from dmtool.errors import require
from dmtool.io import Input, Schema, Shard, Split
from dmtool.io.formats.pictures import PICTURE_FILES
from dmtool.io.scan import name_of
from dmtool.jobs.lsh.documents import RecordFields, compared_pictures
from dmtool.jobs.lsh.settings import RECORD_OUTPUTS, Emit, Settings
from dmtool.jobs.lsh.sources import split_corpus
from dmtool.options import Options


@dataclass(frozen=True)
class Side:
    """One side of a search, which is open and yet to be read.

    Attributes:
        splits: Its splits. Unless they are a list, they can be gone through only once.
        schema: The schema of its first file of records.
        settings: The settings to read it with.
        name: What messages call it. It is empty for the documents of an index, of which there may be none.
        first_shard: Where its first records are, if they come from the user.
        skip_bad: Whether bad records are skipped and counted, and not refused.
        needs_distinct_ids: Whether a repeated id is refused, because the output names records by their ids.
        needs_digest: Whether an index must be able to tell this batch from others.
        keeps_records: Whether its records are to be written out again.
        is_marked: Whether those are to gain a field that marks the duplicates.
    """

    splits: Iterable[Split]
    schema: Schema
    settings: Settings
    name: str = ""
    first_shard: Shard | None = None
    skip_bad: bool = False
    needs_distinct_ids: bool = True
    needs_digest: bool = False
    keeps_records: bool = False
    is_marked: bool = False

    @property
    def fields(self) -> RecordFields:
        """Which parts of its first file's records are read."""
        return RecordFields.find(self.schema, self.settings)

    def without_splits(self) -> "Side":
        """Return what a worker needs to know of the side. The splits themselves are its tasks."""
        return replace(self, splits=())


def open_input(
    engine: Engine,
    inputs: Input,
    options: Options,
    settings: Settings,
    emit: Emit,
    *,
    has_against: bool = False,
    has_index: bool = False,
) -> Side:
    """Open the input, and refuse before any long work the settings that do not suit it or the run.

    Args:
        engine: Opens and cuts the files.
        inputs: The paths, or what stores data from memory.
        options: How to read.
        settings: The user's settings. The side's own say `cosine` if it turns out to be an array or pictures.
        emit: What the run will write.
        has_against: Whether there is another side. Either may then be the one that streams.
        has_index: Whether the input is a batch for an index.
    """
    side = _open(engine, inputs, options, settings.for_output(emit), is_lazy=has_against)
    side.settings.check_use(emit, has_against=has_against, has_index=has_index)
    require(
        has_against or not settings.picture_field or side.schema.format != PICTURE_FILES,
        f"--picture-field: {side.name} holds image files, which need no field to be named",
    )
    return replace(
        side,
        needs_distinct_ids=emit != "unique",
        needs_digest=has_index,
        keeps_records=emit in RECORD_OUTPUTS,
        is_marked=emit == "marked",
    )


def open_other_side(engine: Engine, inputs: Input, options: Options, input_side: Side) -> Side:
    """Open what the input is matched with, and refuse it if the two cannot be compared."""
    side = _open(engine, inputs, options, input_side.settings.for_other_side(), is_lazy=True)
    role = side.fields.compared_role
    input_role = input_side.fields.compared_role
    require(
        role == input_role or "picture" not in (role, input_role),
        f"the input's {input_role}s cannot be compared with the {role}s of --against; see --picture-field",
    )
    require(
        side.settings.compares_vectors == input_side.settings.compares_vectors,
        "--against holds vectors, but the input is read as text; see --vector-field",
    )
    return replace(side, needs_distinct_ids=input_side.needs_distinct_ids)


def _open(engine: Engine, inputs: Input, options: Options, settings: Settings, *, is_lazy: bool) -> Side:
    """Open a side as far as its first split of records, and check that split's fields."""
    splits = split_corpus(engine, inputs, options, settings, is_lazy=is_lazy)
    unopened = iter(splits)
    opened = [next(unopened)]
    while not opened[-1].schema.format.has_records:
        opened.append(next(unopened))
    if not isinstance(splits, list):
        splits = itertools.chain(opened, unopened)

    first = opened[-1]
    if first.schema.format.is_array or compared_pictures(first.schema, settings):
        settings = settings.for_vectors()
    RecordFields.find(first.schema, settings)
    return Side(splits, first.schema, settings, name_of(inputs), first.shards[0], skip_bad=options.skip_bad)


def readable_twice(engine: Engine, side: Side) -> Side:
    """Return the side with splits from which single records are cheap to read again.

    Text is so already. Columnar files are decoded into scratch: whole if their records are to be written out, and
    otherwise only the columns that are read.
    """
    hold = partial(_hold, engine.scratch, side.without_splits())

    def held_splits() -> Iterator[Split]:
        for is_columnar, splits in itertools.groupby(
            side.splits, lambda split: split.schema.format.is_columnar
        ):
            if is_columnar:
                yield from itertools.chain.from_iterable(engine.map(hold, splits))
            else:
                yield from splits

    return replace(side, splits=list(held_splits()) if isinstance(side.splits, list) else held_splits())


def _hold(scratch: Scratch, side: Side, split: Split) -> list[Split]:
    if side.keeps_records:
        return split.held(scratch, None)
    return split.held(scratch, RecordFields.find(split.schema, side.settings).request.columns)
