"""What the user may choose."""

from dataclasses import dataclass
from typing import Annotated, Literal

from dmtool.errors import require
from dmtool.options import Flag, Seed, validate

Method = Literal["hartigan", "lloyd", "minibatch", "coreset"]

MAX_K = 1_000_000
MAX_CENTRE_VALUES = 100_000_000


@dataclass(frozen=True)
class Settings:
    k: Annotated[int | None, Flag("The number of centres. Default: as many as --init has.", "N", ("-k",))] = (
        None
    )
    method: Annotated[Method, Flag("How to find the centres.")] = "hartigan"
    max_iter: Annotated[int, Flag("The most refining passes, or mini-batches.", "N")] = 300
    seed: Seed = 0

    def __post_init__(self) -> None:
        validate(self)
        require(self.k is None or 1 <= self.k <= MAX_K, f"-k must be from 1 to {MAX_K:,}")
        require(self.max_iter >= 1, "--max-iter must be at least 1")
