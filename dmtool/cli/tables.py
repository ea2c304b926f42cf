"""The options of the commands that read tables of vectors."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

if TYPE_CHECKING:
    from dmtool.cli.run import Run
    from dmtool.formats.inputs import Inputs

Header = Annotated[
    bool | None,
    Option(
        "--header/--no-header",
        show_default=False,
        help="Whether a text table has one, where it does not show.",
    ),
]
Decimal = Annotated[
    Literal[".", ","] | None, Option(help="A text table's decimal mark, where it does not show.")
]


@dataclass(frozen=True)
class Table:
    format: Annotated[
        Literal["text", "csv", "tsv", "npy", "npz", "parquet", "libsvm"] | None,
        Option(help="The input's format."),
    ] = None
    columns: Annotated[
        str | None,
        Option(metavar="LIST", help="The feature columns, by name or from 1: x,y or 2-10. Default: all."),
    ] = None
    id_column: Annotated[str | None, Option(metavar="COLUMN", help="The column that names each row.")] = None
    header: Header = None
    decimal: Decimal = None

    def inputs(self, run: "Run", paths: list[str]) -> "Inputs":
        return run.inputs(paths, self.format, header=self.header, decimal=self.decimal)


@dataclass(frozen=True)
class Labelled(Table):
    label_column: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Default: one headed label, class or target, else the first."),
    ] = None
    labels: Annotated[str | None, Option(metavar="FILE", help="Take the labels from here: text or .npy.")] = (
        None
    )
