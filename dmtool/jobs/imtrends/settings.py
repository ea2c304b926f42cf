"""What the user may choose."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from dmtool.errors import require
from dmtool.options import Flag, Seed, validate

Dating = Literal["modified", "crawl"]
Method = Literal["copies", "radius", "exact", "meanshift", "kmeans"]
Hash = Literal["phash", "ahash"]
Rank = Literal["count", "hosts", "rising"]

MAX_RADIUS = 16
RADIUS = Flag(
    "Compare by hashes, of which so many bits may differ. Default: 8 for phash, 3 for ahash.",
    "BITS",
    ("--radius", "--bandwidth"),
)
DEFAULT_RADIUS = {"phash": 8, "ahash": 3}


@dataclass(frozen=True)
class Hashing:
    date: Annotated[Dating, Flag("crawl gives the crawl's date to undated images.")] = "modified"
    max_bytes: Annotated[int, Flag("Drop image files of more bytes than this.", "N")] = 50_000_000
    max_pixels: Annotated[
        int, Flag("Drop pictures of more pixels than this, without decoding them.", "N")
    ] = 120_000_000
    min_size: Annotated[int, Flag("Drop pictures with a side of fewer pixels than this.", "N")] = 16
    full_decode: Annotated[bool, Flag("Decode at full size: slower, with the very bits of imagehash.")] = (
        False
    )

    hashes_only: Annotated[
        bool, Flag("Keep only aHash and pHash: quicker and smaller, but not for --method copies.")
    ] = False

    def __post_init__(self) -> None:
        validate(self)
        require(1 <= self.max_bytes < 2**31, "--max-bytes must be from 1 to 2³¹ - 1")
        require(self.max_pixels >= 1, "--max-pixels must be at least 1")


@dataclass(frozen=True)
class Grouping:
    method: Annotated[
        Method | None,
        Flag("How to group the pictures. Default: copies; radius if --radius or --hash ahash is given."),
    ] = None
    hash: Annotated[Hash, Flag("The hash that the methods other than copies group by.")] = "phash"
    radius: Annotated[int | None, RADIUS] = None
    seed: Seed = 0

    def __post_init__(self) -> None:
        validate(self)
        require(0 <= self.bits <= MAX_RADIUS, f"--radius must be from 0 to {MAX_RADIUS}")

    @property
    def bits(self) -> int:
        """The radius really used."""
        return DEFAULT_RADIUS[self.hash] if self.radius is None else self.radius

    def used(self, are_described: bool = True) -> "Grouping":
        """With its defaults filled in."""
        is_by_hash = self.radius is not None or self.hash != "phash" or not are_described
        return replace(self, method=self.method or ("radius" if is_by_hash else "copies"), radius=self.bits)
