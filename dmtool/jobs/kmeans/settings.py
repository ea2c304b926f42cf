"""What the user may choose."""

from dataclasses import dataclass
from typing import Literal

from dmtool.errors import require, require_valid

Method = Literal["hartigan", "lloyd", "minibatch", "coreset"]

MAX_K = 1_000_000
MAX_CENTRE_VALUES = 100_000_000


@dataclass(frozen=True)
class Settings:
    k: int
    method: Method = "hartigan"
    max_iter: int = 300
    seed: int = 0

    def __post_init__(self) -> None:
        require_valid(self)
        require(1 <= self.k <= MAX_K, f"-k must be from 1 to {MAX_K:,}")
        require(self.max_iter >= 1, "--max-iter must be at least 1")
