"""The flags that every command has, and that the Python API has no use for."""

from dataclasses import dataclass
from typing import Annotated

from dmtool.options import Flag, Seed, validate


@dataclass(frozen=True)
class CommonFlags:
    """Where a command writes, what it reports, and which conditions its summary must meet."""

    output: Annotated[
        str | None,
        Flag("The file, model or folder to write. Default: standard output.", "FILE", ("--output", "-o")),
    ] = None
    json: Annotated[bool, Flag("Print JSON Lines, not tab-separated records.")] = False
    summary: Annotated[str | None, Flag("Save the run's figures as JSON.", "FILE")] = None
    require: Annotated[
        list[str] | None, Flag("Exit with 1 unless KEY OP NUMBER holds in the summary. Repeatable.", "EXPR")
    ] = None
    report: Annotated[str | None, Flag("Save a page of charts.", "FILE.html")] = None
    seed: Seed = 0
    quiet: Annotated[bool, Flag("No progress bars or closing summary.", names=("--quiet", "-q"))] = False

    def __post_init__(self) -> None:
        validate(self)
