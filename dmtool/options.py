"""How settings are declared, and the options that all jobs share.

A setting is a field of a frozen dataclass. The API takes the dataclass, and the CLI makes a flag of each field.
This module and each job's settings.py import nothing heavy, since --help loads them.
"""

import codecs
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args, get_origin

from dmtool.errors import InputError, require

MAX_WORKERS = 1024


@dataclass(frozen=True)
class Flag:
    """What the command line says of a field.

    Attributes:
        help: The text in --help and in the reference.
        metavar: The placeholder for the flag's value, such as FILE.
        names: The flag's spellings. Without them, it is named after the field.
    """

    help: str
    metavar: str | None = None
    names: tuple[str, ...] = ()


Seed = Annotated[int, Flag("The same seed gives the same bytes.", "N")]
Embed = Annotated[
    str | None,
    Flag(
        "Turn text into sentence embeddings by this ONNX model: a name on huggingface.co, or a folder.",
        "MODEL",
    ),
]
EmbedCache = Annotated[
    str | None, Flag("Keep the texts' embeddings here, and reuse those that are kept already.", "FOLDER")
]
VecsFormat = Literal["fvecs", "ivecs", "bvecs"]
VectorFormat = Literal[
    "text", "csv", "tsv", "jsonl", "npy", "npz", "parquet", "libsvm", "fasttext", VecsFormat, "pictures"
]
CorpusFormat = Literal[
    "shingles", "text", "lines", "jsonl", "csv", "tsv", "parquet", "npy", VecsFormat, "pictures"
]
LogFormat = Literal["course", "r6a", "r6b", "csv", "parquet", "jsonl", "vw", "dsjson"]


@dataclass(frozen=True)
class Options:
    """Where to run and how to read. Each field is the flag of the same name, and its `Flag` describes it."""

    workers: Annotated[int | None, Flag("The number of worker processes. Default: usable CPUs.", "N")] = None
    scheduler: Annotated[
        str | None, Flag("Run on this Dask cluster, and not on this machine's cores.", "ADDRESS")
    ] = None
    scratch: Annotated[str | None, Flag("Where temporary files go. Default: $TMPDIR.", "FOLDER")] = None
    checkpoint: Annotated[
        str | None,
        Flag("Keep finished work here, so that the same command continues after a kill.", "FOLDER"),
    ] = None
    format: Annotated[Literal[VectorFormat, CorpusFormat, LogFormat] | None, Flag("The input's format.")] = (
        None
    )
    encoding: Annotated[str, Flag("The encoding of text input.", "NAME")] = "utf-8"
    skip_bad: Annotated[bool, Flag("Count bad records and go on.")] = False
    header: Annotated[bool | None, Flag("Whether a text table has a header, if that is unclear.")] = None
    decimal: Annotated[Literal[".", ","] | None, Flag("A text table's decimal mark, if that is unclear.")] = (
        None
    )
    columns: Annotated[
        str | None, Flag("The feature columns, by name or from 1: x,y or 2-10. Default: all but ids.", "LIST")
    ] = None
    id_column: Annotated[str | None, Flag("The column that names each row.", "COLUMN")] = None
    label_column: Annotated[
        str | None,
        Flag(
            "The column of the labels. Default: a column named label, class or target, else the first.",
            "COLUMN",
        ),
    ] = None
    keep_labels: Annotated[
        str | None, Flag("Labels such as NA or ? that are classes, and do not mark a gap.", "LIST")
    ] = None
    text_column: Annotated[
        str | None, Flag("Columns of raw text, whose words become tf-idf features.", "LIST")
    ] = None
    picture_column: Annotated[
        str | None,
        Flag(
            "The column that holds an image file's bytes. A folder or a tar needs none.",
            "COLUMN",
            ("--picture-column", "--picture-field"),
        ),
    ] = None
    embed: Embed = None
    embed_cache: EmbedCache = None
    categorical: Annotated[str | None, Flag("Columns whose numbers are categories.", "LIST")] = None
    weight_column: Annotated[str | None, Flag("The column that says how much each row counts.", "COLUMN")] = (
        None
    )
    group_column: Annotated[
        str | None,
        Flag("Keep rows with one value here, such as a patient's, on one side of every split.", "COLUMN"),
    ] = None
    time_column: Annotated[
        str | None, Flag("Test on the latest rows by this column of dates or numbers.", "COLUMN")
    ] = None
    keep_columns: Annotated[str | None, Flag("Columns to copy to the output, or all.", "LIST")] = None
    include: Annotated[
        Sequence[str], Flag("In a folder, read only the files that match. Repeatable.", "GLOB")
    ] = ()

    def __post_init__(self) -> None:
        validate(self)
        patterns = (self.include,) if isinstance(self.include, str) else tuple(self.include or ())
        object.__setattr__(self, "include", patterns)  # The class is frozen.
        require(
            self.workers is None or 1 <= self.workers <= MAX_WORKERS,
            f"--workers must be from 1 to {MAX_WORKERS}",
        )
        for name in _COLUMN_OPTIONS:
            object.__setattr__(self, name, comma_separated(getattr(self, name)))
        require(
            self.group_column is None or self.time_column is None,
            "give --group-column to test on new groups, or --time-column to test on later rows, not both",
        )
        try:
            b"\0\0\0\0".decode(self.encoding)  # Four zeros are text in every encoding, even UTF-32.
        except (LookupError, UnicodeError):
            raise InputError(f"--encoding {self.encoding}: no such text encoding") from None

    @property
    def is_utf8(self) -> bool:
        """Whether text input needs no decoding."""
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")

    def for_side_file(self) -> "Options":
        """Return the options for a file of labels or articles, which the main input's columns do not describe."""
        return Options(encoding=self.encoding, skip_bad=self.skip_bad)


# The API and the command line share these groups of fields. --help lists each group in this order.
# The first say where to run, and are settled when a session opens.
ENGINE_OPTIONS = ("workers", "scheduler", "scratch", "checkpoint")
# These hold wherever a job meets a folder, a text or a bad record.
FILE_OPTIONS = ("include", "encoding", "skip_bad")
# These say how a table's columns become features.
FEATURE_OPTIONS = ("columns", "id_column", "picture_column", "embed", "embed_cache", "categorical")

_COLUMN_OPTIONS = ("columns", "id_column", "label_column", "text_column", "categorical", "keep_columns")


def comma_separated(names: Any) -> str | None:
    """Return columns' names as the command line gives them. From Python they may be a list."""
    if names is None or isinstance(names, str):
        return names
    require(
        isinstance(names, Iterable) and all(isinstance(name, str) for name in names),
        f"columns are named by strings, such as 'x,y', ['x', 'y'] or '2-10', and not by {names!r}",
    )
    return ",".join(names)


def validate(settings: Any) -> None:
    """Check what all dataclasses of settings share: any seed is in range, and each Literal has one of its values."""
    require(0 <= getattr(settings, "seed", 0) < 2**63, "--seed must be from 0 to 2^63 - 1")
    settings_class: Any = type(settings)
    for name, choices in _choices_by_field(settings_class).items():
        value = getattr(settings, name)
        require(value is None or value in choices, f"{name} is {value!r}, not one of {', '.join(choices)}")


@functools.cache
def _choices_by_field(settings_class: Any) -> dict[str, list[str]]:
    """Return the choices of each field that has any. Reading the annotations is slow, so it is done once."""
    choices = {field.name: list(_choices(field.type)) for field in dataclasses.fields(settings_class)}
    return {name: of_field for name, of_field in choices.items() if of_field}


def _choices(annotation: Any) -> Iterator[str]:
    """Yield the values of every Literal in a type, however deep it lies in unions and annotations."""
    if get_origin(annotation) is Literal:
        yield from get_args(annotation)
    else:
        for argument in get_args(annotation):
            yield from _choices(argument)


# Checking options is slow beside a call on a few rows, so calls compare theirs with this one instance.
DEFAULT_OPTIONS = Options()
