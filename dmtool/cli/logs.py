"""The options of the commands that read click logs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from dmtool.cli.tables import Decimal, Header

if TYPE_CHECKING:
    from dmtool.cli.run import Run
    from dmtool.formats.logs.read import Log
    from dmtool.jobs.bandit.policy import Policy


@dataclass(frozen=True)
class Logs:
    format: Annotated[
        Literal["course", "r6a", "r6b", "csv", "parquet", "jsonl", "vw"] | None,
        Option(help="The log's layout."),
    ] = None
    user_features: Annotated[int, Option(metavar="N", help="How many the course's layout has.")] = 6
    action_column: Annotated[
        str | None, Option(metavar="COLUMN", help="The article shown. Default: action, item_id, ...")
    ] = None
    reward_column: Annotated[str | None, Option(metavar="COLUMN", help="Default: reward or click.")] = None
    propensity_column: Annotated[
        str | None, Option(metavar="COLUMN", help="The chance that it was shown.")
    ] = None
    pool_column: Annotated[
        str | None, Option(metavar="COLUMN", help="The articles on offer. Default: pool, or all.")
    ] = None
    columns: Annotated[
        str | None, Option(metavar="LIST", help="The feature columns. Default: all others but ids.")
    ] = None
    categorical: Annotated[
        str | None, Option(metavar="LIST", help="Columns whose numbers are categories.")
    ] = None
    header: Header = None
    decimal: Decimal = None

    def read(self, run: "Run", paths: list[str], policy: "Policy | None" = None) -> "Log":
        from dmtool.formats.logs.fields import Fields
        from dmtool.formats.logs.read import read_log

        parts = self.action_column, self.reward_column, self.propensity_column, self.pool_column
        fields = Fields(*parts, self.columns, self.categorical, self.user_features)
        known = (policy.vocabulary.arms, policy.vocabulary.features) if policy else ((), ())
        return read_log(
            run.engine,
            run.inputs(paths, self.format, header=self.header, decimal=self.decimal),
            fields,
            *known,
        )
