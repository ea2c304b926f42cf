"""What the user may choose about fitting."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from dmtool.errors import require
from dmtool.options import Flag, Seed, validate
from dmtool.transform_names import TRANSFORM_FLAG, transform_names

Method = Literal["hartigan", "lloyd", "minibatch", "coreset"]
Effort = Literal["full", "fast"]
Metric = Literal["euclidean", "cosine"]

# These limits keep the centres, which every task holds, under a gigabyte.
MAX_K = 1_000_000
MAX_CENTRE_VALUES = 100_000_000
MAX_COMPONENTS = 1000

# `explain` gives this many features for each cluster.
DEFAULT_TOP = 5

K_FLAG = Flag(
    "The number of centres, or several to choose from: 2:10 or 8,16. Default: as many as --init has.",
    "N",
    ("-k",),
)
METRIC_FLAG = Flag(
    "Compare rows by distance, or by direction alone. Default: that of saved centres, else cosine for text "
    "and euclidean for the rest."
)
SCALE_FLAG = Flag(
    "Standardise each column of numbers, so that its unit does not matter. Default: if the table also has "
    "categories or text."
)
EFFORT_FLAG = Flag("fast takes a fraction of the time for a higher cost, which it estimates.")
COMPONENTS_FLAG = Flag(
    "How many mixtures of words to project texts onto, under cosine. 0 keeps each word apart.", "N"
)


@dataclass(frozen=True)
class Settings:
    """How to fit the centres. Each field's flag has its description."""

    k: Annotated[int | Sequence[int] | None, K_FLAG] = None
    method: Annotated[Method, Flag("How to find the centres.")] = "hartigan"
    max_iter: Annotated[int, Flag("The most refining passes, or mini-batches.", "N")] = 300
    seed: Seed = 0
    metric: Annotated[Metric | None, METRIC_FLAG] = None
    scale: Annotated[bool | None, SCALE_FLAG] = None
    transform: Annotated[str | None, TRANSFORM_FLAG] = None
    components: Annotated[int, COMPONENTS_FLAG] = 100
    effort: Annotated[Effort, EFFORT_FLAG] = "full"

    def __post_init__(self) -> None:
        validate(self)
        for k in self._given_ks():
            require(1 <= k <= MAX_K and k % 1 == 0, f"-k must be from 1 to {MAX_K:,}, and whole")
        require(self.max_iter >= 1, "--max-iter must be at least 1")
        require(0 <= self.components <= MAX_COMPONENTS, f"--components must be from 0 to {MAX_COMPONENTS:,}")
        require(
            self.effort == "full" or self.method == "hartigan", "--effort fast is for the default --method"
        )
        transform_names(self.transform)  # This refuses an unknown name.

    @property
    def ks(self) -> list[int]:
        """The distinct values of k, in ascending order. The list is empty if none was given."""
        return sorted({int(k) for k in self._given_ks()})

    def _given_ks(self) -> list[int]:
        if self.k is None:
            return []
        if isinstance(self.k, Iterable):
            return list(self.k)
        return [self.k]
