"""What the user may choose."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from dmtool.errors import require
from dmtool.options import Flag, Seed, validate

Dating = Literal["modified", "crawl"]
Method = Literal["radius", "exact", "meanshift", "kmeans"]
Hash = Literal["phash", "ahash"]
Rank = Literal["count", "hosts", "rising"]

MAX_RADIUS = 16
RADIUS = Flag(
    "The bits that may differ. Default: 8 for phash, 3 for ahash.", "BITS", ("--radius", "--bandwidth")
)
DEFAULT_RADIUS = {"phash": 8, "ahash": 3}


@dataclass(frozen=True)
class Hashing:
    date: Annotated[Dating, Flag("crawl gives the crawl's date to undated images.")] = "modified"
    max_bytes: Annotated[int, Flag("Drop larger files.", "N")] = 50_000_000
    max_pixels: Annotated[int, Flag("Drop larger pictures, undecoded.", "N")] = 120_000_000
    min_size: Annotated[int, Flag("Drop pictures with a shorter side.", "N")] = 16
    full_decode: Annotated[bool, Flag("Decode at full size: slower, with the very bits of imagehash.")] = (
        False
    )

    def __post_init__(self) -> None:
        validate(self)
        require(1 <= self.max_bytes < 2**31, "--max-bytes must be from 1 to 2³¹ - 1")
        require(self.max_pixels >= 1, "--max-pixels must be at least 1")


@dataclass(frozen=True)
class Grouping:
    method: Annotated[Method, Flag("How to group a month's hashes.")] = "radius"
    hash: Annotated[Hash, Flag("The hash to group by.")] = "phash"
    radius: Annotated[int | None, RADIUS] = None
    seed: Seed = 0

    def __post_init__(self) -> None:
        validate(self)
        require(0 <= self.bits <= MAX_RADIUS, f"--radius must be from 0 to {MAX_RADIUS}")

    @property
    def bits(self) -> int:
        """The radius really used."""
        return DEFAULT_RADIUS[self.hash] if self.radius is None else self.radius

    def used(self) -> "Grouping":
        return replace(self, radius=self.bits)
