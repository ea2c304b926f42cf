"""Groups versions around centres. Each member is a copy of its centre itself, so groups never chain."""

from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Engine, StoredObject, offsets_of, spans_by_work
from dmtool.jobs.imtrends.copies.candidates import Versions, find_links
from dmtool.jobs.imtrends.copies.compare import DIFFERENT, Room, compare, new_room
from dmtool.jobs.imtrends.table import IMAGE, Images
from dmtool.kernels.components import components
from dmtool.kernels.jit import inlined, kernel

FREE = -1
BRIDGING_ROUNDS = 3
NOMINEES, ELECTORATE = 16, 1024  # A centre is the most typical of so many, from among so many neighbours.
DETOUR, MOST_MISSES = 2, 64  # How far past versions that are no copies a centre looks, and at how many.
TASK_VERSIONS = 1 << 10, 1 << 15


class Copies(NamedTuple):
    """For each row that is an image."""

    pictures: Array  # The number of its centre.
    versions: Array  # 0 for a centre; the others ascend from the commonest.


class Graph(NamedTuple):
    offsets: Array
    neighbours: Array
    counts: Array  # Of each version's images.


def group_copies(engine: Engine, images: Images, rows: Array) -> Copies:
    """`rows` are the places of the images. Those that were grouped before keep their centres."""
    table = images.rows.load()
    _, firsts, codes, counts = np.unique(table["version"][rows], True, True, True)
    order = np.lexsort((-table["width"][rows[firsts]].astype(int) * table["height"][rows[firsts]], -counts))
    codes, count = np.argsort(order)[codes], len(order)
    versions = Versions(images.descriptors, *engine.scratch.store(table["descriptor"][rows[firsts[order]]]))

    centres, clusters, is_centre = np.full(count, FREE), table["cluster"][rows], table["is_centre"][rows]
    centre_of_cluster = np.full(clusters.max(initial=0) + 1, FREE)
    centre_of_cluster[clusters[is_centre]] = codes[is_centre]
    centres[codes[clusters >= 0]] = centre_of_cluster[clusters[clusters >= 0]]

    settled = np.flatnonzero((centres != FREE) & (centres != np.arange(count)))
    links = np.vstack(
        [find_links(engine, versions, centres == FREE), np.c_[settled, centres[settled]]]
    ).astype(np.int64)
    links, roots = _bridged(engine, versions, links)
    both_ways = np.unique(np.append(links[:, 0] << 32 | links[:, 1], links[:, 1] << 32 | links[:, 0]))
    graph = Graph(
        offsets_of(np.bincount(both_ways >> 32, minlength=count)), both_ways & 0xFFFFFFFF, counts[order]
    )

    linked = np.flatnonzero(np.isin(roots, roots[(centres == FREE) & (np.diff(graph.offsets) > 0)]))
    linked = linked[np.argsort(roots[linked], kind="stable")]
    sizes = np.unique(roots[linked], return_counts=True)[1]
    starts = offsets_of(sizes)
    tasks = [linked[starts[span.start] : starts[span.stop]] for span in spans_by_work(sizes, *TASK_VERSIONS)]
    group = partial(_group, versions, engine.scratch.store_object((graph, centres)))
    for members, found in zip(tasks, engine.map(group, tasks, "Grouping"), strict=True):
        centres[members] = found
    centres[centres == FREE] = np.flatnonzero(centres == FREE)
    return Copies(centres[codes], np.where(centres[codes] == codes, 0, codes + 1))


def are_described(images: Images) -> bool:
    rows = images.rows.load()
    return bool((rows["descriptor"][rows["state"] == IMAGE] >= 0).all())


def _bridged(engine: Engine, versions: Versions, links: Array) -> tuple[Array, Array]:
    """A crowd of one edit links only to itself. So one version of each component looks for the others.

    Gives all the links, and each version's component.
    """
    roots = components(len(versions.places), links)
    for _ in range(BRIDGING_ROUNDS):
        envoys = np.flatnonzero(np.bincount(roots) > 1)
        theirs = versions._replace(places=engine.scratch.store(versions.places.load()[envoys])[0])
        if not len(bridges := envoys[find_links(engine, theirs, np.ones(len(envoys), bool))]):
            break
        roots = components(len(roots), links := np.vstack([links, bridges]))
    return links, roots


def _group(versions: Versions, shared: StoredObject[tuple[Graph, Array]], members: Array) -> Array:
    """Of whole components of the graph."""
    graph, centres = shared.load_private()
    _grow_all(*versions.load(), graph, members, centres, np.zeros(len(centres), np.int32), new_room())
    return centres[members]


@kernel
def _grow_all(
    descriptors: Array, places: Array, graph: Graph, members: Array, centres: Array, stamps: Array, room: Room
) -> None:
    queue, scores, stamp = np.empty((len(members), 2), np.int64), np.empty(NOMINEES, np.int64), 0
    for is_new in (False, True):  # Earlier centres choose first.
        for version in members:
            is_due = centres[version] == (FREE if is_new else version)
            while is_due:
                centre, stamp = version, stamp + 2
                if is_new:
                    count = _nominate(graph, version, centres, stamps, stamp - 1, queue)
                    centre = _medoid(descriptors, places, graph, queue, count, scores, room)
                _grow(descriptors, places, graph, centre, centres, stamps, stamp, queue, room)
                is_due = centres[version] == FREE


@inlined
def _nominate(graph: Graph, seed: int, centres: Array, stamps: Array, stamp: int, queue: Array) -> int:
    """Leaves in the queue the seed and an even sample of the free versions around it, and gives their number."""
    queue[0, 0], stamps[seed], count, done = seed, stamp, 1, 0
    while done < count < ELECTORATE:
        for at in range(graph.offsets[queue[done, 0]], graph.offsets[queue[done, 0] + 1]):
            other = graph.neighbours[at]
            if centres[other] == FREE and stamps[other] != stamp:
                queue[count, 0], stamps[other], count = other, stamp, count + 1
        done += 1
    nominees = min(count, NOMINEES)
    for place in range(nominees):
        queue[place, 0] = queue[place * count // nominees, 0]
    return nominees


@inlined
def _medoid(
    descriptors: Array, places: Array, graph: Graph, queue: Array, count: int, scores: Array, room: Room
) -> int:
    """The nominee with the most copies among them, and then the nearest ones."""
    best = 0
    for i in range(count):
        scores[i] = 300 * graph.counts[queue[i, 0]]
    for i in range(count):
        for j in range(i + 1, count):
            gap = compare(descriptors[places[queue[i, 0]]], descriptors[places[queue[j, 0]]], room)[0]
            if gap != DIFFERENT:
                scores[i] += (300 - gap) * graph.counts[queue[j, 0]]
                scores[j] += (300 - gap) * graph.counts[queue[i, 0]]
        best = i if scores[i] > scores[best] else best
    return queue[best, 0]


@inlined
def _grow(
    descriptors: Array, places: Array, graph: Graph, centre: int, centres: Array, stamps: Array, stamp: int,
    queue: Array, room: Room,
) -> None:  # fmt: skip
    """Breadth first. The queue has each version, and the steps to it from the last member."""
    centres[centre], stamps[centre], queue[0, 0], queue[0, 1] = centre, stamp, centre, 0
    done, count, patience = 0, 1, MOST_MISSES
    while done < count:
        version, detour, done = queue[done, 0], queue[done, 1], done + 1
        for at in range(graph.offsets[version], graph.offsets[version + 1]):
            other = graph.neighbours[at]
            if stamps[other] == stamp or (detour and patience <= 0):
                continue
            stamps[other] = stamp
            if centres[other] == FREE and _is_copy(descriptors, places, centre, other, room):
                centres[other] = centre
            is_member = centres[other] == centre
            patience += 2 if is_member else -1
            if is_member or detour < DETOUR:
                queue[count, 0], queue[count, 1], count = other, 0 if is_member else detour + 1, count + 1


@inlined
def _is_copy(descriptors: Array, places: Array, centre: int, version: int, room: Room) -> bool:
    return compare(descriptors[places[centre]], descriptors[places[version]], room)[0] != DIFFERENT
