"""What the page shows: the pictures that top some month or year, their variants, and their thumbnails."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np

from dmtool.clustering.space import principal_plane
from dmtool.engine import Array, Engine, Scratch, Stored, batched, groups_of
from dmtool.errors import InputError, ignoring_damage
from dmtool.io.formats.warc import Archive, Unit, open_archives
from dmtool.io.sources import File
from dmtool.jobs.imtrends.clusters import Month, Trends, bits_of, top
from dmtool.jobs.imtrends.pictures import thumbnail
from dmtool.jobs.imtrends.settings import Hashing, Rank
from dmtool.jobs.imtrends.sightings import month_name, payload
from dmtool.jobs.imtrends.table import Images
from dmtool.locations import absolute, is_url

TOP = 24
VARIANTS = 6
URLS = 8
SCATTER_CLUSTERS, SCATTER_POINTS = 10, 40
THUMBNAIL_SIDE = 256
THUMBNAILS_PER_TASK = PICTURES_PER_TASK = 32


@dataclass(frozen=True)
class Showcase:
    """Plain lists and dicts, ready to be JSON."""

    months: list[dict[str, Any]]
    pictures: list[dict[str, Any]]
    missing_thumbnails: int


@dataclass(frozen=True)
class Originals:
    """Where the pictures' bytes are."""

    archives: dict[tuple[str, str], Archive]  # Those that this run has opened.
    tables: Sequence[str] = ()  # An archive that has moved is looked for beside these.


def showcase(engine: Engine, trends: Trends, originals: Originals, folder: Path) -> Showcase:
    """Writes the thumbnails into `folder`."""
    years = [list(months) for _, months in itertools.groupby(trends.months, lambda month: month.number // 12)]
    found = list(engine.map(partial(_year, trends), years[::-1], "Ranking"))[
        ::-1
    ]  # The busiest tend to come last.
    (chosen,) = engine.scratch.store(np.concatenate([np.arange(TOP), *(best for _, best in found)]))
    parts = engine.map(
        partial(_groups_of_pictures, chosen), [trends.groups[month.groups] for month in trends.months]
    )
    shown = np.concatenate([trends.groups[:0].load(), *parts])
    tasks = batched([shown[places] for places in groups_of(shown["cluster"])], PICTURES_PER_TASK)
    pictures = [picture for batch in engine.map(partial(_pictures, trends), tasks) for picture in batch]
    variants = {
        f"{picture['id']}-{place}.jpg": variant
        for picture in pictures
        for place, variant in enumerate(picture["variants"])
    }
    names = {variant.pop("row"): name for name, variant in variants.items()}
    for row, data in _thumbnails_of(engine, trends.images, originals, list(names)):
        (folder / names[row]).write_bytes(data)
        variants[names[row]]["thumbnail"] = names[row]
    missing = sum("thumbnail" not in variant for variant in variants.values())
    return Showcase([month for months, _ in found for month in months], pictures, missing)


def _year(trends: Trends, months: list[Month]) -> tuple[list[dict[str, Any]], Array]:
    """What the page shows of each month; and the pictures that top the year, or a month by any rank."""
    by_month = [trends.groups[month.groups].load() for month in months]
    best = [groups["cluster"][top(groups, rank, TOP)] for groups in by_month for rank in get_args(Rank)]
    year = trends.groups[months[0].groups.start : months[-1].groups.stop].load()
    totals = np.bincount(year["cluster"], year["count"])
    seen = np.flatnonzero(totals)
    best.append(seen[np.argsort(-totals[seen], kind="stable")[:TOP]])
    return [_month(trends, groups) for groups in by_month], np.concatenate(best)


def _groups_of_pictures(pictures: Stored, stored: Stored) -> Array:
    groups = stored.load()
    return groups[np.isin(groups["cluster"], pictures.load())]


def _pictures(trends: Trends, batch: list[Array]) -> list[dict[str, Any]]:
    places = {month.number: place for place, month in enumerate(trends.months)}
    return [_picture(trends, groups, places) for groups in batch]


def _picture(trends: Trends, groups: Array, places: dict[int, int]) -> dict[str, Any]:
    rows, urls = trends.images.rows.load(), trends.images.urls.load()
    members = _members(trends, groups[np.argsort(-groups["count"], kind="stable")])
    firsts, counts = np.unique(rows[trends.settings.hash][members], return_index=True, return_counts=True)[1:]
    common = np.lexsort((firsts, -counts))[:VARIANTS]
    examples = members[firsts[common]]
    variants = [
        {
            "row": row,
            "url": url,
            "count": count,
            **{name: int(rows[name][row]) for name in ("width", "height", "bytes")},
        }
        for row, url, count in zip(
            examples.tolist(), urls[examples].tolist(), counts[common].tolist(), strict=True
        )
    ]
    by_host = np.sort(np.unique(rows["host"][members], return_index=True)[1])
    sources = dict.fromkeys(urls[np.concatenate([members[by_host[:URLS]], members[:URLS]])].tolist())
    history = [[places[month], *figures] for month, *figures in groups[["month", "count", "hosts"]].tolist()]
    figures = {"id": int(groups["cluster"][0]), "hosts": len(by_host), "versions": len(firsts)}
    return figures | {"history": history, "variants": variants, "urls": list(sources)[:URLS]}


def _month(trends: Trends, groups: Array) -> dict[str, Any]:
    best, hashes = (
        groups[top(groups, "count", SCATTER_CLUSTERS)],
        trends.images.rows.load()[trends.settings.hash],
    )
    clouds = []
    for place in range(len(best)):
        distinct, counts = np.unique(hashes[_members(trends, best[place : place + 1])], return_counts=True)
        common = np.argsort(-counts, kind="stable")[:SCATTER_POINTS]
        clouds.append((bits_of(distinct[common]).astype(float), counts[common]))
    plane = principal_plane(np.concatenate([bits for bits, _ in clouds]))
    scatter = [
        {"id": id, "points": np.c_[plane(bits).T.round(2), counts].tolist()}
        for id, (bits, counts) in zip(best["cluster"].tolist(), clouds, strict=True)
    ]
    sizes = np.bincount(np.log2(groups["count"]).astype(int)).tolist()  # Clusters of 1, 2-3, 4-7, ... images.
    return {
        "name": month_name(int(groups["month"][0])),
        "images": int(groups["count"].sum()),
        "clusters": len(groups),
        "sizes": sizes,
        "scatter": scatter,
    }


def _members(trends: Trends, groups: Array) -> Array:
    members = trends.members.load()
    return np.concatenate(
        [members[first : first + count] for first, count in groups[["first", "count"]].tolist()]
    )


def _thumbnails_of(
    engine: Engine, images: Images, originals: Originals, wanted: list[int]
) -> Iterator[tuple[int, bytes]]:
    rows, sources, by_source = images.rows.load(), images.sources.load(), defaultdict(list)
    for row in wanted:
        by_source[int(rows["source"][row])].append((row, *rows[["offset", "record", "bytes"]][row].tolist()))
    wants: list[Any] = []
    for source, examples in by_source.items():
        file, member = sources[source]
        holder = originals.archives.get((file, member)) or _find(
            engine, originals, file, member, is_archive=examples[0][1] >= 0
        )
        wants += [(holder, *want) for want in examples] if holder else []
    for thumbnails in engine.map(
        partial(_thumbnails, engine.scratch), batched(wants, THUMBNAILS_PER_TASK), "Making thumbnails"
    ):
        yield from thumbnails


def _find(
    engine: Engine, originals: Originals, file: str, member: str, is_archive: bool
) -> Archive | str | None:
    beside = (
        os.path.join(
            table if os.path.isdir(table) else os.path.dirname(absolute(table)), os.path.basename(file)
        )
        for table in originals.tables
    )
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
            if isinstance(holder, str):
                data = Path(holder).read_bytes()
            else:
                with holder.opened() as reader:
                    records = iter(Unit(reader, offset))
                    data = payload(next(itertools.islice(records, record, None)), size)
            if len(data) == size:
                made.append((row, thumbnail(data, THUMBNAIL_SIDE, 4 * Hashing.max_pixels, scratch.alone)))
    return made
