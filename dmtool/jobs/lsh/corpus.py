"""One side of a search after its first reading, with its items numbered, named and located."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dmtool.engine import Array, Engine, Stored, offsets_of
from dmtool.engine.shuffle import shuffle
from dmtool.errors import InputError, require
from dmtool.features.pictures import picture_files
from dmtool.io import Batch, Schema, Split, Strings, StringTable
from dmtool.io.scan import Scan
from dmtool.jobs.lsh.documents import RecordFields
from dmtool.jobs.lsh.formats import IdLines, holds_shingles
from dmtool.jobs.lsh.mapping import MappedBatch
from dmtool.jobs.lsh.names import ItemNames, ShardStarts
from dmtool.jobs.lsh.settings import BY_SHARD, Settings

# Prefix filtering gives each item two rows, whose numbers must fit an int32.
MAX_ITEMS = 2**30 - 1


@dataclass(frozen=True)
class CorpusBlock:
    """One batch of a corpus, with all that a task needs to read it again.

    Attributes:
        split: The split that the batch is in.
        settings: What says which fields hold the text.
        mapped: What the first reading left of the batch.
        items: The numbers of its items.
    """

    split: Split
    settings: Settings
    mapped: MappedBatch
    items: slice

    def __len__(self) -> int:
        return len(self.mapped)

    def texts(self, rows: Array) -> Strings:
        """Read the texts of some of the block's items again. They are given by their ascending places in the block."""
        fields = RecordFields.to_read_again(self.split.schema, self.settings)
        if not fields.texts:
            return Strings.empty(len(rows))
        return fields.documents_in(self.batch(rows)).texts

    def batch(self, rows: Array) -> Batch:
        """Read the records of at least one of the block's items again. They are given as for `texts`."""
        request = RecordFields.to_read_again(self.split.schema, self.settings).request
        positions = self.mapped.positions.load()[rows].astype(np.int64)
        # All the positions lie in one of the split's batches, so any others come back empty.
        return next(batch for batch in self.split.batches(request, positions) if len(batch))


@dataclass(frozen=True)
class Corpus:
    """One side of a search. Its items are numbered in input order, after those of any side before it.

    Attributes:
        scan: The side's first reading.
        blocks: Its batches.
        names: The names of its items.
        settings: The settings that it was read with.
    """

    scan: Scan[MappedBatch]
    blocks: list[CorpusBlock]
    names: ItemNames
    settings: Settings

    @classmethod
    def of(
        cls, scan: Scan[MappedBatch], settings: Settings, first_item: int = 0, first_position: int = 0
    ) -> "Corpus":
        """Number the items of a side that has been read, and refuse it if two of them have one id.

        Args:
            scan: The side's first reading.
            settings: The settings that it was read with.
            first_item: The number of its first item.
            first_position: The name of its first record, if that has no id.
        """
        engine = scan.engine
        bounds = (first_item + offsets_of([len(batch) for batch in scan.parts])).tolist()
        require(bounds[-1] <= MAX_ITEMS, f"the input has more than the limit of {MAX_ITEMS:,} items")
        blocks = [
            CorpusBlock(
                scan.splits[scan.split_of[number]], settings, batch, slice(*bounds[number : number + 2])
            )
            for number, batch in enumerate(scan.parts)
        ]

        shards = None
        if settings.id_field == BY_SHARD:
            file_names = Strings.of(name for name, _ in scan.files)
            first_positions = np.array([first for _, first in scan.files])
            shards = engine.scratch.store_object(ShardStarts(file_names, first_positions))
        names = ItemNames(
            items=range(first_item, bounds[-1]),
            ids=StringTable.of(engine, [batch.ids for batch in scan.parts]),
            skipped=engine.scratch.store(np.array(scan.dropped, int))[0],
            first_position=first_position,
            shards=shards,
        )
        corpus = cls(scan, blocks, names, settings)
        corpus._refuse_repeated_ids()
        return corpus

    @property
    def items(self) -> range:
        """The numbers of its items."""
        return self.names.items

    @property
    def record_count(self) -> int:
        """The number of its records, with the bad ones that were skipped."""
        return len(self.items) + len(self.scan.dropped)

    @property
    def schema(self) -> Schema:
        """The schema that stands for the whole side in the summary."""
        return self.scan.reading(roles={}).schema

    @property
    def fields(self) -> RecordFields:
        """Which parts of the records of that schema were read."""
        return RecordFields.find(self.schema, self.settings)

    def picture(self, item: int) -> bytes:
        """Read the image file of one item again, to be shown. Only an item that has a match surely has one."""
        number, row = self._locate(item)
        block = self.blocks[number]
        field = RecordFields.to_read_again(block.split.schema, self.settings).vector
        assert field is not None
        ((_, data),) = picture_files(block.batch(np.array([row])), field)
        return data

    def name_and_text(self, item: int) -> tuple[str, str]:
        """Return one item's name and text, to be shown."""
        block, row = self._locate(item)
        text = self.blocks[block].texts(np.array([row])).raw(0)
        (name,) = self.names.of(np.array([item])).tolist()
        return name, text.decode(errors="replace")

    def _locate(self, item: int) -> tuple[int, int]:
        """Return the number of an item's block, and its place in that block."""
        number = next(number for number, block in enumerate(self.blocks) if item < block.items.stop)
        return number, item - self.blocks[number].items.start

    def _refuse_repeated_ids(self) -> None:
        """Find through the shuffle the ids whose hashes meet, and refuse the first that really is repeated."""
        runs = [batch.id_hashes for batch in self.scan.parts if batch.id_hashes]
        suspects = np.concatenate(
            [np.empty(0, int), *shuffle(self.scan.engine, runs, _rows_that_share_a_key)]
        )
        ids = self.names.ids.load()
        first_rows: dict[bytes, int] = {}
        for row in map(int, np.sort(suspects)):
            first_row = first_rows.setdefault(ids.raw(row), row)
            if first_row != row:
                raise InputError(self._explain_repeated_id(ids.raw(row).decode(), first_row, row))

    def _explain_repeated_id(self, name: str, first_row: int, row: int) -> str:
        message = (
            f"the id {name!r} is repeated: {self._place_in_input(first_row)} and {self._place_in_input(row)}"
        )
        if isinstance(self.schema.format, IdLines):
            message += "; for a document a line, give --format lines"
        if len(self.scan.files) > 1:
            message += f"; where ids restart in each shard, give {self.settings.flag_for('id')} {BY_SHARD}"
        return message

    def _place_in_input(self, row: int) -> str:
        """Return the file and the line of the side's item in this row."""
        block, row_in_block = self._locate(self.items[row])
        position = self.blocks[block].mapped.positions.load()[row_in_block]
        return self.scan.describe_position(block, int(position))


def _rows_that_share_a_key(rows: Array, sizes: Array) -> Array:
    """Return the rows as they are, since the shuffle hands a reducer only those that share a key with another."""
    return rows


def priorities_of(engine: Engine, corpora: Sequence[Corpus]) -> Stored | None:
    """Return the priority for --keep of every item of these sides, or None if the first is preferred."""
    batches = [batch for corpus in corpora for batch in corpus.scan.parts]
    if all(batch.priorities is None for batch in batches):
        return None
    # With an index, the saved documents have priorities even if the new ones do not. The new ones then all get 0.
    (zeros,) = engine.scratch.store(np.zeros(max(len(batch) for batch in batches)))
    parts = [zeros[: len(batch)] if batch.priorities is None else batch.priorities for batch in batches]
    return engine.concatenate(parts, float)


def require_shingled_alike(corpora: Sequence[Corpus]) -> None:
    """Refuse lists of shingles beside texts, or beside settings for text. Such a file is probably misread prose."""
    schemas = [block.split.schema for corpus in corpora for block in corpus.blocks if len(block)]
    list_files = [schema.source for schema in schemas if holds_shingles(schema.format)]
    if not list_files:
        return
    settings = corpora[0].settings
    has_text_settings = settings.ngram or settings.unit or settings.preset or settings.embed
    require(
        len(list_files) == len(schemas) and not has_text_settings,
        f"{list_files[0]} reads as lists of shingles; if it holds documents, give --format text or lines",
    )
