"""The versions of a crawl: its distinct descriptors, numbered from the commonest."""

from typing import NamedTuple

from dmtool.engine import Array, Stored
from dmtool.jobs.imtrends.copies.compare import Workspace, compare
from dmtool.kernels.jit import inlined


class Versions(NamedTuple):
    """The versions, as kernels take them.

    Attributes:
        descriptors: The descriptors of all the images, repeats included.
        places: Where each version's descriptor is among those.
    """

    descriptors: Array
    places: Array


class StoredVersions(NamedTuple):
    """The arrays of `Versions`, as they lie in scratch."""

    descriptors: Stored
    places: Stored

    @property
    def size(self) -> int:
        """The number of versions."""
        return len(self.places)

    def load(self) -> Versions:
        """Map both arrays into memory."""
        return Versions(self.descriptors.load(), self.places.load())


@inlined
def distance_between(versions: Versions, original: int, copy: int, workspace: Workspace) -> int:
    """Return the distance of one version from another, or DIFFERENT if it is no copy of it."""
    descriptors, places = versions
    return compare(descriptors[places[original]], descriptors[places[copy]], workspace).distance
