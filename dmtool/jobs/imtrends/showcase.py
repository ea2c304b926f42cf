"""What the page shows: the pictures that top some month or year, their variants, and their thumbnails."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np

from dmtool.clustering.space import principal_plane
from dmtool.engine.base import Engine
from dmtool.errors import InputError
from dmtool.formats.crawls.archives import Archive, Unit, open_archives
from dmtool.formats.crawls.pictures import thumbnail
from dmtool.formats.crawls.records import month_name, payload
from dmtool.jobs.imtrends.clusters import Trends, bits_of, top
from dmtool.jobs.imtrends.hashing import Crawl
from dmtool.jobs.imtrends.settings import Hashing, Rank
from dmtool.locations import absolute, is_url
from dmtool.storage import Array

TOP = 24
VARIANTS = 6
URLS = 8
SCATTER_CLUSTERS, SCATTER_POINTS = 10, 40
THUMBNAIL_SIDE = 256
THUMBNAILS_PER_TASK = 32


@dataclass(frozen=True)
class Showcase:
    """Plain lists and dicts, ready to be JSON."""

    months: list[dict[str, Any]]
    pictures: list[dict[str, Any]]
    missing_thumbnails: int


def showcase(engine: Engine, trends: Trends, crawl: Crawl, folder: Path) -> Showcase:
    """Writes the thumbnails into `folder`."""
    by_month, groups = trends.by_month(), trends.groups.load()
    chosen = [month["cluster"][top(month, rank, TOP)] for month in by_month for rank in get_args(Rank)]
    for _, year in itertools.groupby(by_month, lambda month: month["month"][0] // 12):
        totals = sum(
            np.bincount(month["cluster"], month["count"], trends.clusters).astype(np.int32) for month in year
        )
        chosen.append(
            (best := np.flatnonzero(totals))[np.argsort(-np.take(totals, best), kind="stable")[:TOP]]
        )
    shown = groups[np.isin(groups["cluster"], np.concatenate([np.arange(TOP), *chosen]))]
    shown = shown[shown["cluster"].argsort(kind="stable")]
    places = {int(month["month"][0]): place for place, month in enumerate(by_month)}
    pictures = [
        _picture(trends, own, places)
        for own in np.split(shown, np.flatnonzero(np.diff(shown["cluster"])) + 1)
        if len(own)
    ]

    variants = {
        f"{own['id']}-{place}.jpg": variant
        for own in pictures
        for place, variant in enumerate(own["variants"])
    }
    names = {variant.pop("row"): name for name, variant in variants.items()}
    for row, data in _thumbnails_of(engine, crawl, list(names)):
        (folder / names[row]).write_bytes(data)
        variants[names[row]]["thumbnail"] = names[row]
    missing = sum("thumbnail" not in variant for variant in variants.values())
    return Showcase([_month(trends, month) for month in by_month], pictures, missing)


def _picture(trends: Trends, groups: Array, places: dict[int, int]) -> dict[str, Any]:
    rows, urls = trends.images.rows.load(), trends.images.urls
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
            examples.tolist(), urls.take(examples), counts[common].tolist(), strict=True
        )
    ]
    by_host = np.sort(np.unique(rows["host"][members], return_index=True)[1])
    sources = dict.fromkeys(urls.take(np.concatenate([members[by_host[:URLS]], members[:URLS]])))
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


def _thumbnails_of(engine: Engine, crawl: Crawl, wanted: list[int]) -> Iterator[tuple[int, bytes]]:
    rows, by_source = crawl.images.rows.load(), defaultdict(list)
    for row in wanted:
        by_source[int(rows["source"][row])].append((row, *rows[["offset", "record", "bytes"]][row].tolist()))
    wants: list[Any] = []
    for source, own in by_source.items():
        file, member = crawl.images.sources[source]
        holder = crawl.opened.get((file, member)) or _find(
            engine, crawl, file, member, is_archive=own[0][1] >= 0
        )
        wants += [(holder, *want) for want in own] if holder else []
    tasks = [wants[at : at + THUMBNAILS_PER_TASK] for at in range(0, len(wants), THUMBNAILS_PER_TASK)]
    for thumbnails in engine.map(_thumbnails, tasks, "Making thumbnails"):
        yield from thumbnails


def _find(engine: Engine, crawl: Crawl, file: str, member: str, is_archive: bool) -> Archive | str | None:
    beside = (
        os.path.join(os.path.dirname(absolute(table)), os.path.basename(file)) for table in crawl.tables
    )
    path = next((path for path in (file, *beside) if is_url(path) or os.path.isfile(path)), None)
    if path and is_archive:
        with suppress(InputError):
            return dict(open_archives(path, engine.scratch, member or None)).get(member)
    return None if is_archive else path


def _thumbnails(wants: list[tuple[Archive | str, int, int, int, int]]) -> list[tuple[int, bytes]]:
    made = []
    for holder, row, offset, record, size in wants:
        with suppress(Exception):  # The file has changed since it was hashed. The page shows a blank.
            if isinstance(holder, str):
                data = Path(holder).read_bytes()
            else:
                with holder.opened() as reader:
                    records = iter(Unit(reader, offset))
                    data = payload(next(itertools.islice(records, record, None)), size)
            if len(data) == size:
                made.append((row, thumbnail(data, THUMBNAIL_SIDE, 4 * Hashing.max_pixels)))
    return made
