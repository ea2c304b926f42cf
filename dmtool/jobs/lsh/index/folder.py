"""The index as a whole. An update adds files, and takes effect only when the manifest is replaced."""

import os
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored
from dmtool.engine.shuffle import SortedRun
from dmtool.errors import require
from dmtool.io import Schema, Split
from dmtool.io.scan import Scan
from dmtool.jobs.lsh.corpus import Corpus, CorpusBlock
from dmtool.jobs.lsh.digests import combine_digests
from dmtool.jobs.lsh.formats import ID_AND_TEXT, SAVED_FORMATS, SHINGLES, holds_shingles
from dmtool.jobs.lsh.index.keys import add_keys, look_up, spill_saved_rows
from dmtool.jobs.lsh.index.manifest import (
    INDEX_FILE,
    LAYOUT,
    IndexManifest,
    deciding_settings,
    read_manifest,
    require_whole_files,
)
from dmtool.jobs.lsh.index.texts import Fate, SavedBatch, save_texts, split_saved
from dmtool.jobs.lsh.mapping import MappedBatch
from dmtool.jobs.lsh.settings import Settings
from dmtool.locations import is_url
from dmtool.store import FolderUpdate, ManifestFolder


class SavedIndex(ExitStack):
    """An index that is open for one run, in a `with` block.

    The run calls `candidates`, and to update the index then `add` and `commit`. A run that updates holds the lock from
    its first look until the block ends, so that each batch is matched with all that came before it.

    Attributes:
        name: The folder as the user named it.
        is_rerun: Whether the index has the run's batch already. This is known once `candidates` has been called.
    """

    def __init__(self, name: str, settings: Settings, *, is_updated: bool) -> None:
        """Open the index, or make its folder if it `is_updated`. One that cannot serve the run is refused at once."""
        super().__init__()
        require(not is_url(name), f"--index {name}: an index must be local")
        self.name = name
        self.is_rerun = False
        self._settings = settings
        self._is_updated = is_updated
        self._folder = ManifestFolder(name, LAYOUT)
        self._path = os.path.abspath(name)  # Workers may have another working folder.
        self._manifest = self._read_manifest()
        self._update = self.enter_context(FolderUpdate(self._folder)) if is_updated else None
        self._digest = ""
        self._earlier_batches: list[SavedBatch] = []

    @property
    def schema(self) -> Schema:
        """The schema that the saved documents are read with."""
        return Schema(self.name, SAVED_FORMATS[self._manifest.format or ID_AND_TEXT.name])

    @property
    def earlier_documents(self) -> int:
        """The number of saved documents that the run's batch is matched with."""
        return sum(batch.documents for batch in self._earlier_batches)

    @property
    def earlier_records(self) -> int:
        """The number of records that the earlier batches came with, whether they were saved or not."""
        return sum(batch.records for batch in self._earlier_batches)

    def candidates(self, batch: Scan[MappedBatch], *, with_duplicates: bool) -> list[Split]:
        """Return the earlier documents that share a band with a batch, as splits to read.

        A batch that is run again sees only what it saw the first time.

        Args:
            batch: The signed records.
            with_duplicates: Whether to include the documents that were saved although they are duplicates.
        """
        self._digest = _digest_of(batch)
        with ExitStack() as while_looking:
            if self._is_updated:
                self.enter_context(self._folder.lock())
            else:
                while_looking.enter_context(self._folder.lock_for_reading())
            self._manifest = self._read_manifest()  # Another run may have updated it meanwhile.
            require_whole_files(self._folder, self._manifest)
            self._find_earlier_batches()
            if self._settings.exact:
                documents = np.arange(self.earlier_documents)
            else:
                runs = [run for part in batch.parts for run in part.result]
                documents = look_up(batch.engine, self._path, self._manifest.tables, runs)

        splits = split_saved(
            batch.engine,
            self.schema,
            self._path,
            self._earlier_batches,
            documents,
            with_duplicates=with_duplicates,
        )
        return list(splits)

    def require_same_format(self, corpus: Corpus) -> None:
        """Refuse texts if the index holds lists of shingles, and the reverse."""
        if not corpus.items or self._manifest.format is None:
            return
        has_lists = holds_shingles(self.schema.format)
        contents = "lists of shingles" if has_lists else "texts"
        require(
            has_lists == holds_shingles(corpus.schema.format),
            f"{self.name} holds {contents}, and the input does not",
        )

    def add(self, corpus: Corpus, duplicates: Array, *, saves_duplicates: bool) -> int:
        """Write the files of the run's batch, and return how many documents `commit` will add.

        Args:
            corpus: The batch.
            duplicates: Those of its items that a clean corpus drops.
            saves_duplicates: Whether to save those too, so that later pairs can name them.
        """
        if self.is_rerun or not corpus.record_count:
            return 0
        engine = corpus.scan.engine
        fates = np.full(len(corpus.items), Fate.KEPT, np.int8)
        fates[duplicates - corpus.items.start] = Fate.DUPLICATE if saves_duplicates else Fate.LEFT_OUT
        (stored_fates,) = engine.scratch.store(fates)
        blocks = [(block, stored_fates[_rows_in(corpus, block)]) for block in corpus.blocks]

        # If this update never takes effect its files must go again, and so must those of any that was killed.
        self.callback(self._folder.remove_leftovers, INDEX_FILE)
        number = len(self._manifest.batches)
        texts_file = f"texts-{number}"
        frames, size = save_texts(engine, os.path.join(self._path, texts_file), corpus.names, blocks)
        batch = SavedBatch(
            file=texts_file,
            digest=self._digest,
            keep=self._settings.keep,
            first=self.earlier_documents,
            documents=int(np.count_nonzero(fates != Fate.LEFT_OUT)),
            records=corpus.record_count,
            frames=frames,
            size=size,
        )
        runs = _keys_of_saved(engine, blocks)
        tables = add_keys(engine, self._path, self._manifest.tables, runs, batch.first, f"keys-{number}")
        batches = [*self._manifest.batches, batch]
        self._manifest = replace(
            self._manifest, format=_format_to_save(corpus), batches=batches, tables=tables
        )
        return batch.documents

    def commit(self) -> None:
        """Make what was added take effect. An index that is not updated stays as it is."""
        if self._update is not None:
            self._update.prepare(asdict(self._manifest))
            self._update.commit()

    def _read_manifest(self) -> IndexManifest:
        manifest = read_manifest(self._folder, self._settings)
        if manifest is not None:
            return manifest
        require(self._is_updated, f"{self.name}: no such index; --update makes one")
        return IndexManifest(deciding_settings(self._settings))

    def _find_earlier_batches(self) -> None:
        """Settle which batches the run's batch is matched with: all of them, or for a rerun those before it."""
        self._earlier_batches = []
        for batch in self._manifest.batches:
            if batch.digest == self._digest:
                # Another rule would keep other records than those that the index holds.
                require(
                    batch.keep == self._settings.keep,
                    f"{self.name} has this batch already, with --keep {batch.keep}",
                )
                self.is_rerun = True
                return
            self._earlier_batches.append(batch)


def _digest_of(batch: Scan[MappedBatch]) -> str:
    """Return a batch's digest. Where its records have no ids, the names of their files count too."""
    has_ids = any(len(part.ids.data) for part in batch.parts)
    file_names = [] if has_ids else [os.path.basename(name) for name, _ in batch.files]
    return combine_digests([(part.digest, len(part)) for part in batch.parts], file_names)


def _format_to_save(corpus: Corpus) -> str:
    """Return what the manifest calls this kind of document."""
    return SHINGLES.name if holds_shingles(corpus.schema.format) else ID_AND_TEXT.name


def _rows_in(corpus: Corpus, block: CorpusBlock) -> slice:
    """Return the places of a block's items among those of its corpus."""
    return slice(block.items.start - corpus.items.start, block.items.stop - corpus.items.start)


def _keys_of_saved(engine: Engine, blocks: list[tuple[CorpusBlock, Stored]]) -> list[SortedRun]:
    """Return the band keys of the records that are saved. Each block comes with the fates of its records."""
    by_block = engine.map(partial(_keys_of_saved_in_block, engine.scratch), blocks)
    return [run for runs in by_block for run in runs]


def _keys_of_saved_in_block(scratch: Scratch, task: tuple[CorpusBlock, Stored]) -> list[SortedRun]:
    block, fates = task
    is_saved = fates.load() != Fate.LEFT_OUT
    runs = []
    first_row = 0
    for run in block.mapped.result:
        runs.append(spill_saved_rows(scratch, run, is_saved[first_row : first_row + run.rows]))
        first_row += run.rows
    return runs
