"""The kernel that chooses centres among linked versions, and gathers each centre's copies.

A link only says where to look. A version joins a centre only if it is a copy of that centre itself.
"""

from typing import NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.imtrends.copies.compare import DIFFERENT, Workspace
from dmtool.jobs.imtrends.copies.versions import Versions, distance_between
from dmtool.kernels.jit import inlined, kernel
from dmtool.pairs.kernels.keeping import UNDECIDED

# A centre is the most typical of MAX_NOMINEES versions, which are compared pair by pair. They are drawn evenly from
# about MAX_NEIGHBOURS around a seed, since the seed's nearest ones tend to share its edit.
MAX_NOMINEES = 16
MAX_NEIGHBOURS = 1024
# A nominee scores this for each image that is a copy of it, less the copy's distance. Distances are at most 100, so
# having more copies matters more than having near ones.
SCORE_PER_COPY = 300

# A copy may be linked only through versions that are no copies, so a centre looks past up to MAX_DETOUR of them in a
# row. To bound that work it has a budget, from which each miss takes 1, and to which each copy adds DETOURS_PER_COPY.
MAX_DETOUR = 2
FIRST_DETOUR_BUDGET = 64
DETOURS_PER_COPY = 2


class LinkGraph(NamedTuple):
    """The links between versions, both ways round.

    Attributes:
        offsets: Where each version's neighbours start, and where the last one's end.
        neighbours: The versions that each one is linked to, in ascending order.
        image_counts: How many images each version has.
    """

    offsets: Array
    neighbours: Array
    image_counts: Array


class _Walks(NamedTuple):
    """The room for breadth-first walks over the graph. Each walk has a new number, so nothing needs clearing.

    Attributes:
        last_visit: For each version, the number of the last walk that reached it.
        queue: The versions that the current walk goes on from, in order.
        detours: For each of the queue's versions, how many in a row, up to and including it, were no copies.
    """

    last_visit: Array
    queue: Array
    detours: Array


@kernel
def assign_centres(
    versions: Versions,
    graph: LinkGraph,
    members: Array,
    centres: Array,
    last_visit: Array,
    workspace: Workspace,
) -> None:
    """Give a centre to every version of some whole components of the graph.

    Args:
        versions: All the versions.
        graph: The links between them.
        members: The versions of the components, with the commonest of each component first.
        centres: Each version's centre, or UNDECIDED. It is filled in for the members.
        last_visit: Room to work in, which comes as a zero for each version.
        workspace: Room for comparing.
    """
    walks = _Walks(last_visit, np.empty(len(members), np.int64), np.empty(len(members), np.int64))
    scores = np.empty(MAX_NOMINEES, np.int64)
    walk = 0

    # The centres of a folder that is being added to choose their copies first.
    for version in members:
        if centres[version] == version:
            walk += 1
            _gather_copies(versions, graph, version, centres, walks, walk, workspace)

    # The centre that is chosen near a seed may leave the seed itself out, which then needs another.
    for seed in members:
        while centres[seed] == UNDECIDED:
            walk += 1
            nominees = _nominate(graph, seed, centres, walks, walk)
            centre = _most_typical(versions, graph, walks.queue[:nominees], scores, workspace)
            walk += 1
            _gather_copies(versions, graph, centre, centres, walks, walk, workspace)


@inlined
def _nominate(graph: LinkGraph, seed: int, centres: Array, walks: _Walks, walk: int) -> int:
    """Put the seed and an even sample of the undecided versions around it in the queue, and return their number."""
    queue = walks.queue
    queue[0] = seed
    walks.last_visit[seed] = walk
    queued = 1
    done = 0
    while done < queued < MAX_NEIGHBOURS:
        version = queue[done]
        done += 1
        for at in range(graph.offsets[version], graph.offsets[version + 1]):
            neighbour = graph.neighbours[at]
            if centres[neighbour] == UNDECIDED and walks.last_visit[neighbour] != walk:
                walks.last_visit[neighbour] = walk
                queue[queued] = neighbour
                queued += 1

    nominees = min(queued, MAX_NOMINEES)
    for place in range(nominees):
        queue[place] = queue[place * queued // nominees]
    return nominees


@inlined
def _most_typical(
    versions: Versions, graph: LinkGraph, nominees: Array, scores: Array, workspace: Workspace
) -> int:
    """Return the nominee that has the most, and the nearest, copies among the nominees' images."""
    for i in range(len(nominees)):
        scores[i] = SCORE_PER_COPY * graph.image_counts[nominees[i]]
    best = 0
    for i in range(len(nominees)):
        for j in range(i + 1, len(nominees)):
            distance = distance_between(versions, nominees[i], nominees[j], workspace)
            if distance != DIFFERENT:
                scores[i] += (SCORE_PER_COPY - distance) * graph.image_counts[nominees[j]]
                scores[j] += (SCORE_PER_COPY - distance) * graph.image_counts[nominees[i]]
        if scores[i] > scores[best]:
            best = i
    return nominees[best]


@inlined
def _gather_copies(
    versions: Versions,
    graph: LinkGraph,
    centre: int,
    centres: Array,
    walks: _Walks,
    walk: int,
    workspace: Workspace,
) -> None:
    """Walk outwards from a centre, and give it every undecided version on the way that is a copy of it."""
    centres[centre] = centre
    walks.last_visit[centre] = walk
    walks.queue[0] = centre
    walks.detours[0] = 0
    queued = 1
    done = 0
    detour_budget = FIRST_DETOUR_BUDGET
    while done < queued:
        version = walks.queue[done]
        detour = walks.detours[done]
        done += 1
        for at in range(graph.offsets[version], graph.offsets[version + 1]):
            neighbour = graph.neighbours[at]
            if walks.last_visit[neighbour] == walk or (detour > 0 and detour_budget <= 0):
                continue
            walks.last_visit[neighbour] = walk
            is_undecided = centres[neighbour] == UNDECIDED
            if is_undecided and distance_between(versions, centre, neighbour, workspace) != DIFFERENT:
                centres[neighbour] = centre

            if centres[neighbour] == centre:
                detour_budget += DETOURS_PER_COPY
                next_detour = 0
            else:
                detour_budget -= 1
                next_detour = detour + 1
            if next_detour <= MAX_DETOUR:
                walks.queue[queued] = neighbour
                walks.detours[queued] = next_detour
                queued += 1
