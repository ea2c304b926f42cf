"""How a MinHash signature is cut into bands, and how that is chosen for a threshold.

See Leskovec, Rajaraman and Ullman, Mining of Massive Datasets, chapter 3.
"""

import math
from dataclasses import dataclass
from typing import Any

# This is the share of the pairs just at the threshold that a chosen banding finds.
TARGET_RECALL = 0.999
# Signing takes time in proportion to the signature's length, so a longer one is refused.
MAX_SIGNATURE = 16_384
# The choice of a banding tries bands of up to this many rows.
MAX_CHOSEN_ROWS = 64

# Bands with more rows let fewer dissimilar pairs through, but more of them are needed, and so more signing and
# shuffling. The limits below are rules of thumb for where that stops paying.
MAX_BANDS = 32
# Bands of up to 3 rows, which low thresholds call for, may be more numerous. With fewer of them, they would have to be
# so short that most pairs met by chance.
SHORT_BAND_ROWS = 3
MAX_SHORT_BANDS = 256
# A signature may have 256 values if its bands have 4 to 7 rows, and 128 if they have more.
MEDIUM_BAND_ROWS = 7
MAX_MEDIUM_SIGNATURE = 256
MAX_LONG_SIGNATURE = 128

# Unrelated texts of one language have about this Jaccard similarity in shingles of characters.
CHARACTER_BACKGROUND = 0.12
# The pairs of unrelated texts grow with the square of their number, so only this share of them should be candidates.
MAX_BACKGROUND_RECALL = 4e-4
# That aim gives way if it needs more bands than this. Both are rules of thumb, which trade signing against checking.
MAX_CHARACTER_BANDS = 1024


@dataclass(frozen=True)
class Banding:
    """A signature of `bands` × `rows` values. Two items are candidates if they agree on all the rows of a band."""

    bands: int
    rows: int

    def recall(self, similarity: Any) -> Any:
        """Return the chance that a pair shares a band, 1 − (1 − s^rows)^bands, for a similarity or an array of them."""
        return 1 - (1 - similarity**self.rows) ** self.bands

    @property
    def is_affordable(self) -> bool:
        """Whether the signature is short enough to be chosen by default."""
        if self.rows <= SHORT_BAND_ROWS:
            return self.bands <= MAX_SHORT_BANDS
        max_signature = MAX_MEDIUM_SIGNATURE if self.rows <= MEDIUM_BAND_ROWS else MAX_LONG_SIGNATURE
        return self.bands <= MAX_BANDS and self.bands * self.rows <= max_signature


def choose_banding(threshold: float, bands: int | None, rows: int | None, *, of_characters: bool) -> Banding:
    """Obey the bands and rows that are given, and choose the rest to reach TARGET_RECALL at the threshold.

    Args:
        threshold: The least Jaccard similarity of a pair.
        bands: The number of bands that the user gave, if any.
        rows: The number of rows that the user gave, if any.
        of_characters: Whether shingles are made of characters, many of which unrelated texts share.
    """
    if rows:
        return Banding(bands or _bands_needed(threshold, rows), rows)

    longest_first = [Banding(_bands_needed(threshold, rows), rows) for rows in range(MAX_CHOSEN_ROWS, 0, -1)]
    if bands:
        fitting_rows = (option.rows for option in longest_first if option.bands <= bands)
        return Banding(bands, next(fitting_rows, 1))

    affordable = (option for option in longest_first if option.is_affordable)
    usual = next(affordable, longest_first[-1])
    if not of_characters:
        return usual

    # The bands are lengthened until they keep unrelated texts apart, or grow too many.
    chosen = usual
    for option in reversed(longest_first):
        if option.rows >= usual.rows and option.bands <= MAX_CHARACTER_BANDS:
            chosen = option
            if option.recall(CHARACTER_BACKGROUND) <= MAX_BACKGROUND_RECALL:
                break
    return chosen


def _bands_needed(threshold: float, rows: int) -> int:
    """Return how many bands of this many rows reach TARGET_RECALL."""
    # The bounds keep an absurd request finite, so that it can be refused with its size.
    chance = max(threshold ** min(rows, MAX_SIGNATURE), 1e-12)
    if chance == 1:
        return 1
    return math.ceil(math.log(1 - TARGET_RECALL) / math.log1p(-chance))
