"""What the user may choose, and the defaults that follow from it."""

import re
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Annotated, Literal, get_args

from dmtool.errors import require
from dmtool.jobs.lsh.banding import MAX_SIGNATURE, Banding, choose_banding
from dmtool.options import Embed, EmbedCache, Flag, Seed, comma_separated, validate

DEFAULT_THRESHOLD = 0.85
DEFAULT_NGRAM = 5
MAX_NGRAM = 1000
NAMES_THRESHOLD = 0.7
# Both presets compare runs of this many characters.
PRESET_NGRAM = 3
RECORDS_THRESHOLD = 0.6
# A record that has to be the best match of its partner can afford a lower threshold.
RECORD_LINKS_THRESHOLD = 0.3
COSINE_THRESHOLD = 0.95
# This is the share of all pairs of similar vectors that a search promises to find.
COSINE_RECALL = 0.99
# --trim cuts passages of at least so many words, and lines that are in more than so many documents.
DEFAULT_TRIM_WORDS = 50
DEFAULT_TRIM_DOCUMENTS = 6

Emit = Literal["pairs", "links", "course", "clusters", "unique", "marked"]
# These outputs list every similar pair, or choose from them all. The others need only a keeper for each duplicate.
PAIR_OUTPUTS = ("pairs", "links", "course")
# These outputs are the input's own records, in its own format.
RECORD_OUTPUTS = ("unique", "marked")
# `--emit marked` adds this field to each record.
MARK_FIELD = "duplicate_of"
# As --id-field, this names a record by its file and its position there.
BY_SHARD = "shard:row"

Measure = Literal["jaccard", "within", "contains", "overlap", "cosine"]
Unit = Literal["word", "char"]
# These are what --trim can cut, in the order in which it does so.
TrimUnit = Literal["lines", "passages"]


@dataclass(frozen=True)
class Settings:
    """What counts as a pair, which fields to read, and which duplicate stays. Each field is a flag of `dmtool lsh`."""

    threshold: Annotated[
        float | None,
        Flag(
            f"The least similarity of a pair. Default: {DEFAULT_THRESHOLD}; for vectors {COSINE_THRESHOLD}; for names "
            f"{NAMES_THRESHOLD}; for records {RECORDS_THRESHOLD}, and for their links {RECORD_LINKS_THRESHOLD}.",
            "T",
        ),
    ] = None
    bands: Annotated[
        int | None, Flag("The number of bands in a signature. Default: enough to find 99.9% of pairs.", "N")
    ] = None
    rows: Annotated[int | None, Flag("The number of MinHash values in a band.", "N")] = None
    exact: Annotated[bool, Flag("Miss no pair, however long it takes.")] = False
    transitive: Annotated[bool, Flag("Join chains of pairs into one cluster.")] = False
    ngram: Annotated[
        int | None,
        Flag(
            f"The number of words or characters in a shingle. Default: {DEFAULT_NGRAM}, or as the preset has it.",
            "N",
        ),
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
            "within: the share of a record's shingles that the other has; contains: the reverse; "
            "overlap: the greater of those. "
            "Default: jaccard, but overlap for pairs of texts with --against, "
            "and cosine for vectors, pictures, embeddings and records."
        ),
    ] = None
    keep: Annotated[
        str,
        Flag("Which duplicate stays: first, longest, max:FIELD or min:FIELD, such as max:pixels.", "RULE"),
    ] = "first"
    preset: Annotated[
        Literal["names", "records"] | None,
        Flag(
            "names: one name in several spellings. records: entries of lists, such as customers or products."
        ),
    ] = None
    against_text_field: Annotated[
        str | None, Flag("The --text-field of --against, if it differs.", "NAME")
    ] = None
    against_id_field: Annotated[
        str | None,
        Flag("The --id-field of --against, if it differs.", "NAME"),
    ] = None
    vector_field: Annotated[
        str | None, Flag("The field that holds a vector, to compare by cosine. A .npy needs none.", "NAME")
    ] = None
    against_vector_field: Annotated[
        str | None, Flag("The --vector-field of --against, if it differs.", "NAME")
    ] = None
    trim: Annotated[
        str | None,
        Flag("Cut repeated text out of the kept records: lines, passages, or lines,passages.", "WHAT"),
    ] = None
    trim_words: Annotated[
        int | None, Flag(f"The fewest words in a passage that is cut. Default: {DEFAULT_TRIM_WORDS}.", "N")
    ] = None
    trim_documents: Annotated[
        int | None,
        Flag(f"Cut a line that is in more documents than this. Default: {DEFAULT_TRIM_DOCUMENTS}.", "N"),
    ] = None
    picture_field: Annotated[
        str | None, Flag("The field that holds an image file's bytes. A folder or a tar needs none.", "NAME")
    ] = None
    against_picture_field: Annotated[
        str | None, Flag("The --picture-field of --against, if it differs.", "NAME")
    ] = None
    embed: Embed = None
    embed_cache: EmbedCache = None

    def __post_init__(self) -> None:
        validate(self)
        for name in ("text_field", "id_field", "against_text_field", "against_id_field"):
            object.__setattr__(self, name, comma_separated(getattr(self, name)))  # The class is frozen.
        self._check_trim()
        names_vectors = self.vector_field or self.against_vector_field
        names_pictures = self.picture_field or self.against_picture_field
        require(not (names_vectors and names_pictures), "give --vector-field or --picture-field, not both")
        require(
            not (self.embed and (names_vectors or names_pictures)),
            "--embed makes vectors of text, and takes no --vector-field or --picture-field",
        )
        require(self.embed or not self.embed_cache, "--embed-cache needs --embed")
        if names_vectors or names_pictures or self.embed:
            self._require_cosine()
            object.__setattr__(self, "measure", "cosine")
        if self.preset == "records":
            self._check_records()
        elif self.measure == "cosine":
            for name in ("bands", "rows", "ngram", "unit", "preset"):
                require(
                    getattr(self, name) is None,
                    f"--{name} is for shingles of text, not for {self._kind_of_vectors}",
                )

        require(0 < self.least_similarity <= 1, "--threshold must be above 0 and at most 1")
        require(
            re.fullmatch(r"first|longest|(max|min):.+", self.keep),
            f"--keep {self.keep}: expected first, longest, max:FIELD or min:FIELD",
        )
        require(
            not (self.preset and self.unit == "word"),
            f"--preset {self.preset} compares characters, not --unit word",
        )
        require(self.bands is None or self.bands >= 1, "--bands must be at least 1")
        require(self.rows is None or self.rows >= 1, "--rows must be at least 1")
        require(
            self.ngram is None or 1 <= self.ngram <= MAX_NGRAM, f"--ngram must be from 1 to {MAX_NGRAM:,}"
        )
        require(not (self.exact and (self.bands or self.rows)), "--exact uses no --bands or --rows")

        if not self.exact and self.measure != "cosine":
            self._check_banding()

    def check_use(self, emit: Emit, *, has_against: bool, has_index: bool) -> None:
        """Refuse the settings that would have no effect, or cannot work, in a run of this kind."""
        if not has_against:
            require(emit != "links", "--emit links pairs the records of two lists, and needs --against")
            require(not self.against_text_field, "--against-text-field needs --against")
            require(not self.against_id_field, "--against-id-field needs --against")
            require(not self.against_vector_field, "--against-vector-field needs --against")
            require(not self.against_picture_field, "--against-picture-field needs --against")
            require(
                self.measure not in ("within", "contains", "overlap"),
                f"--measure {self.measure} needs --against",
            )
        if has_index:
            require(
                self.preset != "records",
                "--preset records takes no --index, since its weights change with each list; use --against",
            )
            require(
                not self.compares_vectors,
                f"--index holds shingles of text, not {self._kind_of_vectors}; give the earlier ones with --against",
            )
            require(not has_against, "--index cannot be used with --against")
        if self.trim:
            require(emit == "unique", "--trim rewrites the kept records, and so needs --emit unique")
            require(
                not has_index, "--trim cannot be used with --index, which knows no earlier lines or passages"
            )

        for flag, is_given in {"--transitive": self.transitive, "--keep": self.keep != "first"}.items():
            if is_given:
                require(emit not in PAIR_OUTPUTS, f"{flag} needs --emit clusters, unique or marked")
                require(not has_against, f"{flag} cannot be used with --against")
        require(
            not (self.transitive and has_index),
            "--transitive cannot be used with --index, which has no dropped records",
        )

    @property
    def least_similarity(self) -> float:
        """The threshold that was given, or else the default for this kind of item."""
        if self.threshold is not None:
            return self.threshold
        if self.preset == "records":
            return RECORDS_THRESHOLD
        if self.compares_vectors:
            return COSINE_THRESHOLD
        if self.preset:
            return NAMES_THRESHOLD
        return DEFAULT_THRESHOLD

    @property
    def compares_vectors(self) -> bool:
        """Whether each item is a dense vector, which it holds or which is made from it, and not a set of shingles."""
        return self.measure == "cosine" and self.preset != "records"

    @property
    def reads_text(self) -> bool:
        """Whether what is compared comes from each record's text, and not from its vector or its picture."""
        return bool(self.embed) or not self.compares_vectors

    @property
    def _kind_of_vectors(self) -> str:
        return "embeddings" if self.embed else "pictures and vectors"

    @property
    def keep_field(self) -> str:
        """The field that --keep goes by, or the empty string if it names none."""
        return self.keep.partition(":")[2]

    @property
    def trim_units(self) -> list[TrimUnit]:
        """What --trim cuts, in the order in which it does so."""
        return [unit for unit in get_args(TrimUnit) if unit in (self.trim or "").split(",")]

    @property
    def passage_length(self) -> int:
        """The fewest words in a passage that is cut."""
        return self.trim_words or DEFAULT_TRIM_WORDS

    @property
    def max_line_documents(self) -> int:
        """The most documents that a line may be in, and still stay."""
        return self.trim_documents or DEFAULT_TRIM_DOCUMENTS

    @cached_property
    def banding(self) -> Banding:
        """The bands and rows that were given, with the rest chosen for the threshold."""
        unit, _ = self.shingling()
        return choose_banding(self.least_similarity, self.bands, self.rows, of_characters=unit == "char")

    def shingling(self) -> tuple[Unit, int]:
        """Return what a shingle of text is made of, and of how many."""
        if self.preset:
            return "char", self.ngram or PRESET_NGRAM
        return self.unit or "word", self.ngram or DEFAULT_NGRAM

    def flag_for(self, role: str) -> str:
        """Return the flag that names this side's "text", "id", "vector" or "picture" field, for a message."""
        return f"--{role}-field"

    def for_output(self, emit: Emit) -> "Settings":
        """Return the settings with the defaults that depend on what is written."""
        if emit == "links" and self.preset == "records" and self.threshold is None:
            return replace(self, threshold=RECORD_LINKS_THRESHOLD)
        return self

    def for_vectors(self) -> "Settings":
        """Return the settings for an input that has turned out to hold vectors or pictures."""
        self._require_cosine()
        return replace(self, measure="cosine")

    def for_other_side(self) -> "Settings":
        """Return the settings to read --against with. Its fields are the input's, unless others are given."""
        values = asdict(self)
        values["text_field"] = self.against_text_field or self.text_field
        values["id_field"] = self.against_id_field or self.id_field
        values["vector_field"] = self.against_vector_field or self.vector_field
        values["picture_field"] = self.against_picture_field or self.picture_field
        return _OtherSideSettings(**values)

    def for_saved_documents(self) -> "Settings":
        """Return the settings to read an index's documents with, which are only ids and texts."""
        return replace(self, text_field=None, id_field=None, keep="first")

    def _check_trim(self) -> None:
        if self.trim is not None:
            require(
                isinstance(self.trim, str) and set(self.trim.split(",")) <= set(get_args(TrimUnit)),
                f"--trim {self.trim}: expected lines, passages, or lines,passages",
            )
        if self.trim_words is not None:
            require("passages" in self.trim_units, "--trim-words needs --trim passages")
            require(1 <= self.trim_words <= MAX_NGRAM, f"--trim-words must be from 1 to {MAX_NGRAM:,}")
        if self.trim_documents is not None:
            require("lines" in self.trim_units, "--trim-documents needs --trim lines")
            require(self.trim_documents >= 1, "--trim-documents must be at least 1")

    def _check_banding(self) -> None:
        banding = self.banding
        remedy = "lower --bands or --rows" if self.bands or self.rows else "raise --threshold"
        require(
            banding.bands * banding.rows <= MAX_SIGNATURE,
            f"a signature of {banding.bands:,} bands × {banding.rows:,} rows is over the limit of "
            f"{MAX_SIGNATURE:,} values; {remedy}",
        )

    def _check_records(self) -> None:
        require(
            self.measure in (None, "cosine"),
            f"--preset records compares by cosine, not --measure {self.measure}",
        )
        require(
            not (self.bands or self.rows), "--preset records misses no pair, and uses no --bands or --rows"
        )
        object.__setattr__(self, "measure", "cosine")

    def _require_cosine(self) -> None:
        require(self.preset is None, f"--preset is for shingles of text, not for {self._kind_of_vectors}")
        require(
            self.measure in (None, "cosine"),
            f"{self._kind_of_vectors} are compared by cosine, not --measure {self.measure}",
        )


class _OtherSideSettings(Settings):
    """The settings of --against, whose messages name its own flags."""

    def flag_for(self, role: str) -> str:
        return f"--against-{role}-field"
