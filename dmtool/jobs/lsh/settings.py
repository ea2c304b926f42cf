"""What the user may choose, and the banding that follows from it."""

import math
import re
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal

from dmtool.errors import require
from dmtool.options import Flag, Seed, validate

TARGET_RECALL = 0.999
MAX_SIGNATURE = 16_384
DEFAULT_THRESHOLD, DEFAULT_NGRAM = 0.85, 5
NAMES_THRESHOLD, NAMES_NGRAM = 0.7, 3
COSINE_THRESHOLD, COSINE_RECALL = 0.95, 0.99
MAX_NGRAM = 1000
# Unrelated texts of one language have about this Jaccard similarity in characters. Few of them may become candidates.
CHARACTER_BACKGROUND, BACKGROUND_RECALL, MAX_CHARACTER_BANDS = 0.12, 4e-4, 1024

Emit = Literal["pairs", "course", "clusters", "unique", "marked"]
PAIRS, RECORDS = ("pairs", "course"), ("unique", "marked")
MARK = "duplicate_of"  # The field that a marked record gains.
Measure = Literal["jaccard", "within", "contains", "cosine"]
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
        """Longer bands let fewer dissimilar pairs through, but past seven rows that seldom repays the signing."""
        if (
            self.rows <= 3
        ):  # Low thresholds get more bands, or theirs would be so short that most pairs met by chance.
            return self.bands <= 256
        return self.bands <= 32 and self.bands * self.rows <= (256 if self.rows <= 7 else 128)


@dataclass(frozen=True)
class Settings:
    threshold: Annotated[
        float | None,
        Flag(
            f"The least similarity of a pair. Default: {DEFAULT_THRESHOLD}, or for vectors {COSINE_THRESHOLD}.",
            "J",
        ),
    ] = None
    bands: Annotated[
        int | None, Flag("The number of bands in a signature. Default: enough to find 99.9% of pairs.", "N")
    ] = None
    rows: Annotated[int | None, Flag("The number of MinHash values in a band.", "N")] = None
    exact: Annotated[bool, Flag("Miss no pair, however long it takes.")] = False
    transitive: Annotated[bool, Flag("Join chains of pairs into one cluster.")] = False
    ngram: Annotated[
        int | None, Flag(f"The number of words or characters in a shingle. Default: {DEFAULT_NGRAM}.", "N")
    ] = None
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
    measure: Annotated[
        Measure | None,
        Flag(
            "within: the share of a record's shingles that the other has; contains: the reverse. "
            "Default: jaccard, but within for text with --against, and cosine for vectors."
        ),
    ] = None
    keep: Annotated[str, Flag("Which duplicate stays: first, longest, max:FIELD or min:FIELD.", "RULE")] = (
        "first"
    )
    preset: Annotated[
        Literal["names"] | None,
        Flag("Settings that suit short strings, such as names of companies or products."),
    ] = None
    against_text_field: Annotated[
        str | None, Flag("The --text-field of --against, if it differs.", "NAME")
    ] = None
    against_id_field: Annotated[str | None, Flag("The --id-field of --against, if it differs.", "NAME")] = (
        None
    )
    vector_field: Annotated[
        str | None, Flag("The field that holds a vector, to compare by cosine. A .npy needs none.", "NAME")
    ] = None
    against_vector_field: Annotated[
        str | None, Flag("The --vector-field of --against, if it differs.", "NAME")
    ] = None

    def __post_init__(self) -> None:
        validate(self)
        if self.vector_field or self.against_vector_field:
            require(
                self.measure in (None, "cosine"),
                f"vectors are compared by cosine, not --measure {self.measure}",
            )
            object.__setattr__(self, "measure", "cosine")
        for name in ("bands", "rows", "ngram", "unit", "preset") if self.measure == "cosine" else ():
            require(getattr(self, name) is None, f"--{name} is for text, not for vectors")
        require(0 < self.least_similarity <= 1, "--threshold must be above 0 and at most 1")
        require(
            re.fullmatch(r"first|longest|(max|min):.+", self.keep),
            f"--keep {self.keep}: expected first, longest, max:FIELD or min:FIELD",
        )
        require(
            not (self.preset and self.unit == "word"), "--preset names compares characters, not --unit word"
        )
        require(self.bands is None or self.bands >= 1, "--bands must be at least 1")
        require(self.rows is None or self.rows >= 1, "--rows must be at least 1")
        require(
            self.ngram is None or 1 <= self.ngram <= MAX_NGRAM, f"--ngram must be from 1 to {MAX_NGRAM:,}"
        )
        require(not (self.exact and (self.bands or self.rows)), "--exact uses no --bands or --rows")
        banding = self.banding
        remedy = "lower --bands or --rows" if self.bands or self.rows else "raise --threshold"
        require(
            self.exact or banding.bands * banding.rows <= MAX_SIGNATURE,
            f"a signature of {banding.bands:,} bands × {banding.rows:,} rows is over the limit of "
            f"{MAX_SIGNATURE:,} values; {remedy}",
        )

    def check_use(self, emit: Emit, has_against: bool, has_index: bool) -> None:
        """Refuses what would have no effect in such a run."""
        for name in ("text", "id", "vector"):
            require(
                has_against or not getattr(self, f"against_{name}_field"),
                f"--against-{name}-field needs --against",
            )
        require(
            has_against or self.measure not in ("within", "contains"),
            f"--measure {self.measure} needs --against",
        )
        require(
            not (has_index and self.measure == "cosine"),
            "--index holds texts, not vectors; give the earlier ones with --against",
        )
        require(not (has_against and has_index), "--index cannot be used with --against")
        for flag, is_given in ("--transitive", self.transitive), ("--keep", self.keep != "first"):
            require(not (is_given and emit in PAIRS), f"{flag} needs --emit clusters, unique or marked")
            require(not (is_given and has_against), f"{flag} cannot be used with --against")
        require(
            not (self.transitive and has_index),
            "--transitive cannot be used with --index, which has no dropped records",
        )

    @property
    def least_similarity(self) -> float:
        default = (
            COSINE_THRESHOLD
            if self.measure == "cosine"
            else NAMES_THRESHOLD
            if self.preset
            else DEFAULT_THRESHOLD
        )
        return default if self.threshold is None else self.threshold

    def shingling(self) -> tuple[Unit, int]:
        """What a shingle of text is made of, and of how many."""
        return (
            ("char", self.ngram or NAMES_NGRAM)
            if self.preset
            else (self.unit or "word", self.ngram or DEFAULT_NGRAM)
        )

    def for_other_side(self) -> "Settings":
        """Its fields are the input's, unless they are given."""
        fields: Any = {
            name: getattr(self, f"against_{name}") or getattr(self, name)
            for name in ("text_field", "id_field", "vector_field")
        }
        return _OtherSide(**asdict(self) | fields)

    def flag_for(self, field: str) -> str:
        return f"--{field}-field"

    def for_saved_documents(self) -> "Settings":
        return replace(self, text_field=None, id_field=None, keep="first")

    @cached_property
    def banding(self) -> Banding:
        """Obeys what is given, and picks the rest to reach the target recall at the threshold."""
        if self.rows:
            return Banding(self.bands or self._bands_needed(self.rows), self.rows)
        options = [Banding(self._bands_needed(rows), rows) for rows in range(64, 0, -1)]
        if self.bands:
            return Banding(self.bands, next((o.rows for o in options if o.bands <= self.bands), 1))
        usual = next((option for option in options if option.is_affordable), options[-1])
        if self.shingling()[0] == "word":
            return usual
        longer = [
            o for o in reversed(options) if o.rows >= usual.rows and o.bands <= MAX_CHARACTER_BANDS
        ] or [usual]
        return next((o for o in longer if o.recall(CHARACTER_BACKGROUND) <= BACKGROUND_RECALL), longer[-1])

    def _bands_needed(self, rows: int) -> int:
        chance = max(self.least_similarity ** min(rows, MAX_SIGNATURE), 1e-12)
        return 1 if chance == 1 else math.ceil(math.log(1 - TARGET_RECALL) / math.log1p(-chance))


class _OtherSide(Settings):
    def flag_for(self, field: str) -> str:
        return f"--against-{field}-field"
