"""The index as a whole. An update adds files, and takes effect only when the manifest is replaced."""

import json
import os
import re
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored
from dmtool.engine.shuffle import Run, spill
from dmtool.engine.storage import remove
from dmtool.errors import InputError, require, require_version
from dmtool.io import Schema, Split, whole_file
from dmtool.io.output import refusing_to_write, shared_lock
from dmtool.io.scan import Scan
from dmtool.io.sources import reading
from dmtool.jobs.lsh.corpus import Block, Corpus, Mapped, digest_of
from dmtool.jobs.lsh.index.keys import KeyTable, look_up, with_more
from dmtool.jobs.lsh.index.texts import DUPLICATE, KEPT, LEFT_OUT, SavedBatch, save_texts, split_saved
from dmtool.jobs.lsh.settings import Settings
from dmtool.locations import is_url

KIND, FORMAT_VERSION = "lsh index", 1
MANIFEST = "manifest.json"

_OWN_FILE = re.compile(r"(texts|keys)-\d+(-\d+)?")


@dataclass(frozen=True)
class Manifest:
    settings: dict[str, Any]
    format: str | None = None  # "text" or "shingles", once it has any documents.
    batches: list[SavedBatch] = field(default_factory=list)
    tables: list[KeyTable] = field(default_factory=list)

    def sizes(self) -> dict[str, int]:
        parts: list[SavedBatch | KeyTable] = [*self.batches, *self.tables]
        return {part.file: part.size for part in parts}


class Index(ExitStack):
    """Open while a run lasts. One that updates keeps the others waiting from its first look until it ends."""

    def __init__(self, name: str, settings: Settings, is_updated: bool) -> None:
        super().__init__()
        require(not is_url(name), f"--index {name}: an index must be local")
        self.name, self.is_updated, self._folder = name, is_updated, os.path.abspath(name)
        self._settings, self._keep = _deciding(settings), settings.keep
        self._manifest = self._pending = self._read()
        self._digest, self.is_rerun = "", False
        self._earlier: list[SavedBatch] = []
        if is_updated:
            with refusing_to_write(name):
                os.makedirs(self._folder, exist_ok=True)
            require(os.access(self._folder, os.W_OK), f"cannot write {name}: it is read-only")

    @property
    def documents(self) -> int:
        """Those that the batch is matched with."""
        return sum(batch.documents for batch in self._earlier)

    @property
    def records(self) -> int:
        return sum(batch.records for batch in self._earlier)

    def candidates(self, batch: Scan[Mapped], with_duplicates: bool) -> list[Split]:
        """The earlier documents that share a band with the batch. One that is run again sees what it saw before."""
        self._digest = digest_of(batch)
        with ExitStack() as looking:
            self._lock(self if self.is_updated else looking)
            manifest = self._manifest = self._pending = self._read()
            self._check_files()
            digests = [saved.digest for saved in manifest.batches]
            self.is_rerun = self._digest in digests
            self._earlier = manifest.batches[: digests.index(self._digest) if self.is_rerun else None]
            for saved in manifest.batches[len(self._earlier) :][
                :1
            ]:  # Other survivors would not be those that it holds.
                require(
                    saved.keep == self._keep, f"{self.name} has this batch already, with --keep {saved.keep}"
                )
            runs = [run for part in batch.parts for run in part.result]
            is_exact = self._settings["exact"]
            found = (
                np.arange(self.documents)
                if is_exact
                else look_up(batch.engine, self._folder, manifest.tables, runs)
            )
        schema = Schema(self.name, manifest.format or "text")
        return list(split_saved(batch.engine, schema, self._folder, self._earlier, found, with_duplicates))

    def add(self, corpus: Corpus, duplicates: Array, keeps_duplicates: bool) -> int:
        """Writes the batch's files, and gives how many documents `commit` will add."""
        engine, manifest = corpus.scan.engine, self._manifest
        if self.is_rerun or not len(corpus.items) + len(corpus.scan.dropped):
            return 0
        fates = np.full(len(corpus.items), KEPT, np.int8)
        fates[duplicates - corpus.items.start] = DUPLICATE if keeps_duplicates else LEFT_OUT
        (stored,), count, number = (
            engine.scratch.store(fates),
            int(np.count_nonzero(fates != LEFT_OUT)),
            len(manifest.batches),
        )
        self.callback(self._sweep)
        frames, size = save_texts(
            engine, os.path.join(self._folder, file := f"texts-{number}"), corpus, stored
        )
        records = len(corpus.items) + len(corpus.scan.dropped)
        saved = SavedBatch(file, self._digest, self._keep, self.documents, count, records, frames, size)
        tables = with_more(
            engine,
            self._folder,
            manifest.tables,
            _saved_runs(engine, corpus, stored),
            saved.first,
            f"keys-{number}",
        )
        format = "shingles" if corpus.format == "shingles" else "text"
        self._pending = replace(manifest, format=format, batches=[*manifest.batches, saved], tables=tables)
        return count

    def commit(self) -> None:
        if self.is_updated:
            with whole_file(os.path.join(self._folder, MANIFEST)) as output:
                about = {"kind": KIND, "format_version": FORMAT_VERSION, **asdict(self._pending)}
                output.write(f"{json.dumps(about, indent=1)}\n".encode())
                output.sync()

    def require_format(self, format: str) -> None:
        has_lists = self._manifest.format == "shingles"
        require(
            self._manifest.format is None or has_lists == (format == "shingles"),
            f"{self.name} holds {'lists of shingles' if has_lists else 'texts'}, and the input does not",
        )

    def _lock(self, holder: ExitStack) -> None:
        with suppress(*[] if self.is_updated else [OSError]):  # Nobody changes an index on a read-only disk.
            holder.enter_context(shared_lock(os.path.join(self._folder, ".lock")))

    def _read(self) -> Manifest:
        if not os.path.exists(path := os.path.join(self._folder, MANIFEST)):
            with reading(self.name):
                names = os.listdir(self._folder) if os.path.exists(self._folder) else []
            is_unused = all(name.startswith(".") or _OWN_FILE.fullmatch(name) for name in names)
            require(is_unused, f"{self.name}: not a dmtool index")
            require(self.is_updated, f"{self.name}: no such index; --update makes one")
            return Manifest(self._settings)
        with reading(self.name), open(path, "rb") as file:
            about = json.load(file)
            require(about.pop("kind", None) == KIND, f"{self.name}: not a dmtool index")
            require_version(self.name, about["format_version"], FORMAT_VERSION)
            batches, tables = (
                [SavedBatch(**b) for b in about["batches"]],
                [KeyTable(**t) for t in about["tables"]],
            )
            manifest = Manifest(about["settings"], about["format"], batches, tables)
            own = {name: manifest.settings[name] for name in self._settings}
        if others := [name for name, value in self._settings.items() if own[name] != value]:
            raise InputError(
                f"{self.name} was made with other settings: {', '.join(_as_flag(n, own[n]) for n in others)}"
            )
        return manifest

    def _check_files(self) -> None:
        for name, size in self._manifest.sizes().items():
            path = os.path.join(self._folder, name)
            is_whole = _OWN_FILE.fullmatch(name) and os.path.isfile(path) and os.path.getsize(path) == size
            require(is_whole, f"{self.name} is damaged: {name} is missing or cut off")

    def _sweep(self) -> None:
        """Removes merged tables, and what an update that never took effect has left."""
        named = self._read().sizes()
        for name in os.listdir(self._folder):
            if _OWN_FILE.fullmatch(name) and name not in named:
                remove(os.path.join(self._folder, name))


def _deciding(settings: Settings) -> dict[str, Any]:
    """The settings that decide which records match."""
    (unit, ngram), banding = settings.shingling(), {} if settings.exact else asdict(settings.banding)
    return {
        "preset": settings.preset,
        "threshold": settings.least_similarity,
        "unit": unit,
        "ngram": ngram,
        "exact": settings.exact,
        "bands": banding.get("bands"),
        "rows": banding.get("rows"),
        "seed": settings.seed,
    }


def _as_flag(name: str, value: Any) -> str:
    return (
        f"no --{name}"
        if value is None or value is False
        else f"--{name}"
        if value is True
        else f"--{name} {value}"
    )


def _saved_runs(engine: Engine, corpus: Corpus, fates: Stored) -> list[Run]:
    """The band keys of the records that are saved, which are numbered anew."""
    tasks = [(block, fates[block.items.start - corpus.items.start :]) for block in corpus.blocks]
    return [run for runs in engine.map(partial(_saved_of_block, engine.scratch), tasks) for run in runs]


def _saved_of_block(scratch: Scratch, task: tuple[Block, Stored]) -> list[Run]:
    (block, fates), saved = task, []
    for run in block.mapped.result:
        is_saved, records, fates = fates[: run.rows].load() != LEFT_OUT, run.records.load(), fates[run.rows :]
        rows = (records & np.uint64(2**run.row_bits - 1)).view(np.int64)
        numbers, is_wanted = is_saved.cumsum() - 1, is_saved[rows]
        keys = records[is_wanted] >> np.uint64(run.row_bits) << np.uint64(run.row_bits)
        saved.append(spill(scratch, keys, numbers[rows[is_wanted]], int(is_saved.sum())))
    return saved
