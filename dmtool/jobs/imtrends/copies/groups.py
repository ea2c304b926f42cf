"""Groups images around centres. Each member is a copy of its centre itself, so groups never chain."""

from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Stored, offsets_of
from dmtool.jobs.imtrends.copies.candidates import find_links
from dmtool.jobs.imtrends.copies.centres import LinkGraph, assign_centres
from dmtool.jobs.imtrends.copies.compare import new_workspace
from dmtool.jobs.imtrends.copies.versions import StoredVersions
from dmtool.jobs.imtrends.images import Images
from dmtool.jobs.imtrends.rows import NO_CLUSTER
from dmtool.jobs.imtrends.trends import Assignment
from dmtool.pairs.components import Components, split_by_component
from dmtool.pairs.kernels.keeping import UNDECIDED
from dmtool.pairs.packing import pack, unpack

# Components look for each other in at most so many rounds. Each round is a search of its own, and finds fewer links.
MAX_BRIDGING_ROUNDS = 3
# The least and the most versions in a task that chooses centres.
TASK_VERSIONS = (1 << 10, 1 << 15)

# The version that an `Assignment` gives to a centre's images, so that they come before their copies.
CENTRE_VERSION = 0


def group_copies(engine: Engine, images: Images, places: Array) -> Assignment:
    """Group some images into pictures. Those of a folder that is being added to keep their centres.

    Args:
        engine: Runs the tasks.
        images: The crawl.
        places: The rows to group, each of which has a descriptor.

    Returns:
        Each row's picture, which is numbered by its centre, and its version.
    """
    rows = images.rows.load()
    examples, version_of_image, image_counts = _number_versions(rows, places)
    versions = StoredVersions(images.descriptors, *engine.scratch.store(rows["descriptor"][examples]))
    centres = _earlier_centres(rows, places, version_of_image, versions.size)

    # Only new versions look for copies. An earlier one is linked to its centre, so a new one may be found through it.
    new_links = find_links(engine, versions, is_voter=centres == UNDECIDED)
    earlier_copies = np.flatnonzero((centres != UNDECIDED) & (centres != np.arange(versions.size)))
    earlier_links = np.column_stack([earlier_copies, centres[earlier_copies]])
    # A component of the links is known by its root, which is one of its versions.
    links, roots = _bridge_components(engine, versions, np.vstack([new_links, earlier_links]))

    centres = _choose_centres(engine, versions, _graph_of(links, image_counts), roots, centres)
    centre_of_image = centres[version_of_image]
    is_centre = centre_of_image == version_of_image
    return Assignment(centre_of_image, np.where(is_centre, CENTRE_VERSION, version_of_image + 1))


def _number_versions(rows: Array, places: Array) -> tuple[Array, Array, Array]:
    """Number the distinct descriptors of some rows: the commonest first, and among equals the largest picture.

    Returns:
        A row that has each version, the version of each of `places`, and each version's number of images.
    """
    _, firsts, codes, counts = np.unique(
        rows["version"][places], return_index=True, return_inverse=True, return_counts=True
    )
    examples = places[firsts]
    areas = rows["width"][examples].astype(np.int64) * rows["height"][examples]
    order = np.lexsort((-areas, -counts))
    return examples[order], np.argsort(order)[codes], counts[order]


def _earlier_centres(rows: Array, places: Array, version_of_image: Array, version_count: int) -> Array:
    """Return the centre that each version has in the folder that is being added to, or UNDECIDED."""
    clusters = rows["cluster"][places]
    is_centre = rows["is_centre"][places]
    centre_of_cluster = np.full(clusters.max(initial=0) + 1, UNDECIDED)
    centre_of_cluster[clusters[is_centre]] = version_of_image[is_centre]

    is_earlier = clusters != NO_CLUSTER
    centres = np.full(version_count, UNDECIDED)
    centres[version_of_image[is_earlier]] = centre_of_cluster[clusters[is_earlier]]
    return centres


def _bridge_components(engine: Engine, versions: StoredVersions, links: Array) -> tuple[Array, Array]:
    """Add links between components that show one picture. Return all the links, and each version's component.

    A version keeps only its few best links, so many copies with the same edit link only to each other. One
    representative of each component that has links therefore looks for copies among the other representatives.
    """
    components = Components(versions.size)
    components.join(links[:, 0], links[:, 1])
    roots = components.roots()
    for _ in range(MAX_BRIDGING_ROUNDS):
        representatives = np.flatnonzero(np.bincount(roots) > 1)
        (places,) = engine.scratch.store(versions.places.load()[representatives])
        all_vote = np.ones(len(representatives), bool)
        bridges = representatives[find_links(engine, StoredVersions(versions.descriptors, places), all_vote)]
        if not len(bridges):
            break
        links = np.vstack([links, bridges])
        components.join(bridges[:, 0], bridges[:, 1])
        roots = components.roots()
    return links, roots


def _graph_of(links: Array, image_counts: Array) -> LinkGraph:
    """Return the graph that has each link once in each direction."""
    forwards = pack(links[:, 0], links[:, 1])
    backwards = pack(links[:, 1], links[:, 0])
    sources, neighbours = unpack(np.unique(np.append(forwards, backwards)))
    offsets = offsets_of(np.bincount(sources, minlength=len(image_counts)))
    return LinkGraph(offsets, neighbours, image_counts)


def _choose_centres(
    engine: Engine, versions: StoredVersions, graph: LinkGraph, roots: Array, earlier_centres: Array
) -> Array:
    """Return the centre of every version. A new version that has no links is its own centre."""
    is_new = earlier_centres == UNDECIDED
    has_links = np.diff(graph.offsets) > 0
    in_changed_component = np.flatnonzero(np.isin(roots, roots[is_new & has_links]))
    work = np.ones(versions.size, int)  # Every version counts the same towards a task's size.
    by_component, task_spans = split_by_component(in_changed_component, roots, work, TASK_VERSIONS)
    tasks = [by_component[span] for span in task_spans]

    centres = np.where(is_new, np.arange(versions.size), earlier_centres)
    (stored_centres,) = engine.scratch.store(earlier_centres)
    choose = partial(_centres_of_components, versions, graph, stored_centres)
    for members, chosen in zip(tasks, engine.map(choose, tasks, "Grouping"), strict=True):
        centres[members] = chosen
    return centres


def _centres_of_components(
    versions: StoredVersions, graph: LinkGraph, earlier_centres: Stored, members: Array
) -> Array:
    """Return the centre of each member of some whole components."""
    centres = earlier_centres.load_private()
    last_visit = np.zeros(len(centres), np.int32)  # NumPy's zeros take memory only where they are written.
    assign_centres(versions.load(), graph, members, centres, last_visit, new_workspace())
    return centres[members]
