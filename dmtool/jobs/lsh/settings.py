"""What the user may choose, and the banding that follows from it."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from dmtool.errors import require
from dmtool.options import Flag, Seed, validate

TARGET_RECALL = 0.999
MAX_SIGNATURE = 16_384
DEFAULT_NGRAM = 5
MAX_NGRAM = 1000

Emit = Literal["pairs", "course", "clusters", "unique"]
Unit = Literal["word", "char"]


@dataclass(frozen=True)
class Banding:
    bands: int
    rows: int

    def recall(self, similarity: Any) -> Any:
        """The chance that a pair shares a band: 1 - (1 - s^r)^b."""
        return 1 - (1 - similarity**self.rows) ** self.bands

    @property
    def is_affordable(self) -> bool:
        # Low thresholds get more bands, or their bands would be so short that most pairs met by chance.
        return self.bands * self.rows <= 256 and self.bands <= 32 if self.rows > 3 else self.bands <= 256


@dataclass(frozen=True)
class Settings:
    threshold: Annotated[float, Flag("The least Jaccard similarity of a pair.", "J")] = 0.85
    bands: Annotated[int | None, Flag("Bands a signature. Default: enough to find 99.9% of pairs.", "N")] = (
        None
    )
    rows: Annotated[int | None, Flag("MinHash values a band.", "N")] = None
    exact: Annotated[bool, Flag("Miss no pair, by prefix filtering.")] = False
    transitive: Annotated[bool, Flag("Join chains of pairs into one cluster.")] = False
    ngram: Annotated[int | None, Flag(f"Words or characters a shingle. Default: {DEFAULT_NGRAM}.", "N")] = (
        None
    )
    unit: Annotated[Unit | None, Flag("What a shingle of text is made of. Default: word.")] = None
    text_field: Annotated[
        str | None,
        Flag("The field that holds the text: a.b for a nested one, a,b to join two. Default: text.", "NAME"),
    ] = None
    id_field: Annotated[
        str | None,
        Flag(
            "The field that names a record, or shard:row. Default: id, or else its position from 0.", "NAME"
        ),
    ] = None
    seed: Seed = 0

    def __post_init__(self) -> None:
        validate(self)
        require(0 < self.threshold <= 1, "--threshold must be above 0 and at most 1")
        require(self.bands is None or self.bands >= 1, "--bands must be at least 1")
        require(self.rows is None or self.rows >= 1, "--rows must be at least 1")
        require(
            self.ngram is None or 1 <= self.ngram <= MAX_NGRAM, f"--ngram must be from 1 to {MAX_NGRAM:,}"
        )
        require(not (self.exact and (self.bands or self.rows)), "--exact uses no --bands or --rows")
        banding = self.banding()
        remedy = "lower --bands or --rows" if self.bands or self.rows else "raise --threshold"
        require(
            self.exact or banding.bands * banding.rows <= MAX_SIGNATURE,
            f"a signature of {banding.bands:,} bands × {banding.rows:,} rows is over the limit of "
            f"{MAX_SIGNATURE:,} values; {remedy}",
        )

    def banding(self) -> Banding:
        """Obeys what is given, and picks the rest to reach the target recall at the threshold."""
        if self.rows:
            return Banding(self.bands or self._bands_needed(self.rows), self.rows)
        # Longer bands let fewer dissimilar pairs through, but more of them are needed.
        options = [Banding(self._bands_needed(rows), rows) for rows in range(64, 0, -1)]
        if self.bands:
            return Banding(self.bands, next((o.rows for o in options if o.bands <= self.bands), 1))
        return next((option for option in options if option.is_affordable), options[-1])

    def _bands_needed(self, rows: int) -> int:
        chance = max(self.threshold ** min(rows, MAX_SIGNATURE), 1e-12)
        return 1 if chance == 1 else math.ceil(math.log(1 - TARGET_RECALL) / math.log1p(-chance))
