"""Thumbnails, made from the pictures' own files or kept from the folder that is being added to."""

import itertools
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dmtool.engine import Array, Engine, Scratch, batched
from dmtool.errors import InputError, ignoring_damage
from dmtool.io.formats.archives import open_archives
from dmtool.io.formats.warc import Archive, Unit
from dmtool.io.sources import File
from dmtool.jobs.imtrends.pictures import thumbnail
from dmtool.jobs.imtrends.settings import Hashing
from dmtool.jobs.imtrends.sightings import payload
from dmtool.jobs.imtrends.table import Images
from dmtool.kernels.hashing import combine
from dmtool.locations import absolute, is_url

SIDE = 256
PER_TASK = 32


@dataclass(frozen=True)
class Originals:
    """Where the pictures' bytes are."""

    archives: dict[tuple[str, str], Archive]  # Those that this run has opened.
    tables: Sequence[str] = ()  # An archive that has moved is looked for beside these.
    kept: Sequence[Path] = field(default_factory=list)  # Earlier thumbnails.


def names_of(rows: Array, clusters: Array | int) -> list[str]:
    """Equal files of one cluster share a thumbnail."""
    keys = np.zeros(len(rows), np.uint64)
    for figure in ("width", "height", "bytes", "phash", "ahash"):
        combine(keys, rows[figure].astype(np.uint64))
    return [
        f"{cluster}-{key >> 24:010x}.jpg"
        for cluster, key in zip(np.broadcast_to(clusters, len(keys)), keys.tolist(), strict=True)
    ]


def cluster_of(name: str) -> int:
    return int(name.partition("-")[0])


def make_thumbnails(
    engine: Engine, images: Images, originals: Originals, wanted: Mapping[str, int], folder: Path
) -> dict[str, str]:
    """`wanted` has a row for each name. Gives the file for each: its own, or else another of its picture, if any."""
    made = {path.name for path in originals.kept}
    for path in originals.kept:
        shutil.copyfile(path, folder / path.name)
    names = {row: name for name, row in wanted.items() if name not in made}
    for row, data in _from_originals(engine, images, originals, list(names)):
        (folder / names[row]).write_bytes(data)
        made.add(names[row])
    others = {cluster_of(name): name for name in sorted(made, reverse=True)}
    return {
        name: name if name in made else others[cluster_of(name)]
        for name in wanted
        if cluster_of(name) in others
    }


def _from_originals(
    engine: Engine, images: Images, originals: Originals, wanted: list[int]
) -> Iterator[tuple[int, bytes]]:
    rows, sources, by_source = images.rows.load(), images.sources.load(), defaultdict(list)
    for row in wanted:
        by_source[int(rows["source"][row])].append((row, *rows[["offset", "record", "bytes"]][row].tolist()))
    wants: list[Any] = []
    for source, examples in by_source.items():
        file, member = sources[source]
        holder = originals.archives.get((file, member)) or _find(
            engine, originals, file, member, examples[0][1] >= 0
        )
        wants += [(holder, *want) for want in examples] if holder else []
    for thumbnails in engine.map(
        partial(_thumbnails, engine.scratch), batched(wants, PER_TASK), "Making thumbnails"
    ):
        yield from thumbnails


def _find(
    engine: Engine, originals: Originals, file: str, member: str, is_archive: bool
) -> Archive | str | None:
    folders = (
        table if os.path.isdir(table) else os.path.dirname(absolute(table)) for table in originals.tables
    )
    beside = (os.path.join(folder, os.path.basename(file)) for folder in folders)
    path = next((path for path in (file, *beside) if is_url(path) or os.path.isfile(path)), None)
    if path and is_archive:
        with suppress(InputError):
            return dict(open_archives(File.at(path), engine.scratch, member or None)).get(member)
    return None if is_archive else path


def _thumbnails(
    scratch: Scratch, wants: list[tuple[Archive | str, int, int, int, int]]
) -> list[tuple[int, bytes]]:
    made = []
    for holder, row, offset, record, size in wants:
        with ignoring_damage():  # The file has changed since it was hashed. The page shows a blank.
            data = (
                Path(holder).read_bytes() if isinstance(holder, str) else _read(holder, offset, record, size)
            )
            if len(data) == size:
                made.append((row, thumbnail(data, SIDE, 4 * Hashing.max_pixels, scratch.alone)))
    return made


def _read(archive: Archive, offset: int, place: int, size: int) -> bytes:
    with archive.opened() as reader:
        if archive.files is not None:
            return reader.read(offset, size)
        record = next(itertools.islice(Unit(reader, offset), place, None))
        return payload(record, record.http()[1], 2 * size + 4096) or b""
