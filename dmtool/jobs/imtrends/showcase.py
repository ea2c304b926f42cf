"""What the page shows: the pictures that top some period, their variants, and each month's cards and charts."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np

from dmtool.clustering.space import principal_plane
from dmtool.engine import Array, Engine, batched, groups_of
from dmtool.jobs.imtrends.clusters import Month, Trends, bits_of, top
from dmtool.jobs.imtrends.copies.compare import EDIT_NAMES, EDITS, MARKED, compare_all, new_room
from dmtool.jobs.imtrends.dates import month_name
from dmtool.jobs.imtrends.periods import TOP, find_leaders, host_returns
from dmtool.jobs.imtrends.settings import Rank
from dmtool.jobs.imtrends.thumbnails import Originals, cluster_of, make_thumbnails, names_of
from dmtool.kernels.hashing import combine

VARIANTS = 8
URLS = 100
SCATTER_CLUSTERS, SCATTER_POINTS = 10, 40
PICTURES_PER_TASK = 32


@dataclass(frozen=True)
class Showcase:
    """Plain lists and dicts, ready to be JSON."""

    months: list[dict[str, Any]]
    pictures: list[dict[str, Any]]
    missing_thumbnails: int


def showcase(engine: Engine, trends: Trends, originals: Originals, folder: Path) -> Showcase:
    """Writes the thumbnails into `folder`. A picture that had one keeps its page."""
    leaders, groups = find_leaders(engine, trends), trends.groups.load()
    shown = groups[
        np.isin(groups["cluster"], [*leaders.clusters, *(cluster_of(path.name) for path in originals.kept)])
    ]
    tasks = batched([shown[places] for places in groups_of(shown["cluster"])], PICTURES_PER_TASK)
    pictures = [picture for batch in engine.map(partial(_pictures, trends), tasks) for picture in batch]
    months = list(engine.map(partial(_month, trends), trends.months))
    for month, left_out in zip(months, leaders.most_left_out.tolist(), strict=True):
        month["leftOut"] = left_out

    cards = [card for picture in pictures for card in picture["variants"]]
    cards += [card for month in months for card in month["cards"].values()]
    wanted = {
        card["thumbnail"]: card.pop("row") for card in sorted(cards, key=lambda card: card["row"])
    }  # The newest.
    files = make_thumbnails(engine, trends.images, originals, wanted, folder)
    for card in cards:
        card["thumbnail"] = files.get(card["thumbnail"])
    return Showcase(months, pictures, len(wanted) - len(files))


def _cards(trends: Trends, places: Array, clusters: Array | int) -> list[dict[str, Any]]:
    rows = trends.images.rows.load()[places]
    columns = {"row": places.tolist(), "url": trends.images.urls.load()[places].tolist()}
    columns |= {name: rows[name].tolist() for name in ("width", "height", "bytes")}
    columns["thumbnail"] = names_of(rows, clusters)
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _pictures(trends: Trends, batch: list[Array]) -> list[dict[str, Any]]:
    places = {month.number: place for place, month in enumerate(trends.months)}
    returns = defaultdict[tuple[int, int], list[int]](list)
    for cluster, month, *figures in host_returns(trends, np.concatenate(batch)).tolist():
        returns[cluster, month] += figures
    pictures = [_picture(trends, groups) for groups in batch]
    for picture, groups in zip(pictures, batch, strict=True):
        months = [(places[month], count) for month, count in groups[["month", "count"]].tolist()]
        picture["history"] = [[month, count, *returns[picture["id"], month]] for month, count in months]
    return pictures


def _picture(trends: Trends, groups: Array) -> dict[str, Any]:
    members, id = (
        trends.members_of(groups[np.argsort(-groups["count"], kind="stable")]),
        int(groups["cluster"][0]),
    )
    edits, keys = _variants(trends, members)
    firsts, counts = np.unique(keys, return_index=True, return_counts=True)[1:]
    common = np.lexsort((firsts, -counts))[:VARIANTS]
    variants = _cards(trends, members[firsts[common]], id)
    for variant, edit, count in zip(
        variants, edits[firsts[common]].tolist(), counts[common].tolist(), strict=True
    ):
        variant |= {
            "count": count,
            "edits": [name for bit, name in zip(EDITS, EDIT_NAMES, strict=True) if edit & bit],
        }
    by_host = np.sort(np.unique(trends.hosts.load()[members], return_index=True)[1])
    by_url = np.sort(np.unique(trends.images.rows.load()["url"][members], return_index=True)[1])
    listed = members[np.append(by_host[:URLS], by_url[:URLS])]  # Every host first.
    urls = list(dict.fromkeys(trends.images.urls.load()[listed].tolist()))[:URLS]
    figures = {"id": id, "hosts": len(by_host), "versions": len(firsts), "moreUrls": len(by_url) - len(urls)}
    return figures | {"variants": variants, "urls": urls}


def _variants(trends: Trends, members: Array) -> tuple[Array, Array]:
    """Each member's edits, and a key that is equal for one size with the same edits and the same words on it."""
    rows, edits = trends.images.rows.load()[members], np.zeros(len(members), np.int64)
    keys = rows[trends.settings.hash].copy()
    if trends.centres is not None:
        firsts, codes = np.unique(rows["version"], return_index=True, return_inverse=True)[1:]
        descriptors, found = trends.images.descriptors.load(), np.empty((len(firsts), 2), np.int64)
        centre = descriptors[rows["descriptor"][[trends.centres.load()[members].argmax()]]][0]
        compare_all(centre, descriptors[rows["descriptor"][firsts]], new_room(), found)
        keys[(edits := found[codes, 1]) & MARKED == 0] = 0
    for figure in (rows["width"], rows["height"], edits):
        combine(keys, figure.astype(np.uint64))
    return edits, keys


def _month(trends: Trends, month: Month) -> dict[str, Any]:
    groups = trends.groups[month.groups].load()
    best = [top(groups, rank, TOP) for rank in get_args(Rank)]
    carded, drawn = (
        groups[np.unique(np.concatenate([b[:count] for b in best]))] for count in (TOP, SCATTER_CLUSTERS)
    )
    hashes, clouds = trends.images.rows.load()[trends.settings.hash], []
    for place in range(len(drawn)):
        distinct, counts = np.unique(hashes[trends.members_of(drawn[place : place + 1])], return_counts=True)
        common = np.argsort(-counts, kind="stable")[:SCATTER_POINTS]
        clouds.append((bits_of(distinct[common]).astype(float), counts[common]))
    plane = principal_plane(np.concatenate([bits for bits, _ in clouds]))
    scatter = [np.c_[plane(bits).T.round(2), counts].tolist() for bits, counts in clouds]
    cards = _cards(trends, carded["row"], carded["cluster"])
    return {
        "name": month_name(month.number),
        "images": int(groups["count"].sum()),
        "clusters": len(groups),
        "sizes": np.bincount(
            np.log2(groups["count"]).astype(int)
        ).tolist(),  # Clusters of 1, 2-3, 4-7, ... images.
        "scatter": dict(zip(drawn["cluster"].tolist(), scatter, strict=True)),
        "cards": dict(zip(carded["cluster"].tolist(), cards, strict=True)),
    }
