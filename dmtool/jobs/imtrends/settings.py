"""What the user may choose."""

from dataclasses import dataclass, replace
from typing import Literal

from dmtool.errors import require, require_valid

Dating = Literal["modified", "crawl"]
Method = Literal["radius", "exact", "meanshift", "kmeans"]
Hash = Literal["phash", "ahash"]
Rank = Literal["count", "hosts", "rising"]

MAX_RADIUS = 16
DEFAULT_RADIUS = {"phash": 8, "ahash": 3}


@dataclass(frozen=True)
class Hashing:
    date: Dating = "modified"
    max_bytes: int = 50_000_000
    max_pixels: int = 120_000_000
    min_size: int = 16
    full_decode: bool = False

    def __post_init__(self) -> None:
        require_valid(self)
        require(1 <= self.max_bytes < 2**31, "--max-bytes must be from 1 to 2³¹ - 1")
        require(self.max_pixels >= 1, "--max-pixels must be at least 1")


@dataclass(frozen=True)
class Grouping:
    method: Method = "radius"
    hash: Hash = "phash"
    radius: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        require_valid(self)
        require(0 <= self.bits <= MAX_RADIUS, f"--radius must be from 0 to {MAX_RADIUS}")

    @property
    def bits(self) -> int:
        """The radius really used."""
        return DEFAULT_RADIUS[self.hash] if self.radius is None else self.radius

    def used(self) -> "Grouping":
        return replace(self, radius=self.bits)
