"""What the user may choose."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from dmtool.errors import require
from dmtool.options import Flag, Seed, validate

Method = Literal["hartigan", "lloyd", "minibatch", "coreset"]
Metric = Literal["euclidean", "cosine"]

K = Flag(
    "The number of centres, or several to choose from: 2:10 or 8,16. Default: as many as --init has.",
    "N",
    ("-k",),
)
METRIC = Flag(
    "Compare rows by distance, or by direction alone. Default: that of saved centres, else euclidean."
)
MAX_K = 1_000_000
MAX_CENTRE_VALUES = 100_000_000


@dataclass(frozen=True)
class Settings:
    k: Annotated[int | Sequence[int] | None, K] = None
    method: Annotated[Method, Flag("How to find the centres.")] = "hartigan"
    max_iter: Annotated[int, Flag("The most refining passes, or mini-batches.", "N")] = 300
    seed: Seed = 0
    metric: Annotated[Metric | None, METRIC] = None
    scale: Annotated[bool, Flag("Standardise each column of numbers, so that its unit does not matter.")] = (
        False
    )

    def __post_init__(self) -> None:
        validate(self)
        require(
            all(1 <= k <= MAX_K and k % 1 == 0 for k in self._given),
            f"-k must be from 1 to {MAX_K:,}, and whole",
        )
        require(self.max_iter >= 1, "--max-iter must be at least 1")

    @property
    def ks(self) -> list[int]:
        return sorted({int(k) for k in self._given})

    @property
    def _given(self) -> list[Any]:
        return [] if self.k is None else list(self.k) if isinstance(self.k, Iterable) else [self.k]
