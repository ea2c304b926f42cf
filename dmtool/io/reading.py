"""How an input was read, for the summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dmtool.io.schema import TYPE_NAMES, Schema, column_name
from dmtool.wording import listed

# Of a wider table, the JSON summary lists only the columns that are no features.
MOST_COLUMNS_LISTED = 1000

# A longer list of names is cut short in the sentence.
MOST_NAMES_SHOWN = 6


@dataclass(frozen=True)
class Reading:
    """What a run took its input for, so that the user can see whether that was right.

    Attributes:
        schema: The first file's schema.
        roles: What the job took each column for, such as "feature" or "label", by the column's place.
        files: How many files were read.
        passed_over: The names of the files that held no records.
    """

    schema: Schema
    roles: Mapping[Any, str]
    files: int
    passed_over: Sequence[str]

    def details(self) -> dict[str, Any]:
        """Return the reading as it goes into a JSON summary."""
        schema = self.schema
        format = schema.format
        columns: Sequence[int] = range(schema.width)
        if schema.width > MOST_COLUMNS_LISTED:
            columns = [column for column in columns if self._role(column) != "feature"]
        return {
            "format": format.name,
            "separator": schema.separator if format.has_separator else None,
            "decimal": schema.decimal if format.cells_are_text else None,
            "header": bool(schema.names) if format.cells_are_text else None,
            "files": self.files,
            "passed_over": len(self.passed_over),
            "columns": [self._column_details(column) for column in columns],
        }

    def sentence(self, kind: str) -> str:
        """Return the reading as one sentence. `kind` is what it calls the input, as in "Read the log as ..."."""
        subject = f"{kind} ({self.files:,} files)" if self.files > 1 else kind
        clauses = [f"Read the {subject} as {self.schema.format.describe(self.schema)}"]
        if self.roles:
            for role, columns in self._columns_by_role().items():
                heading = "features" if role == "feature" and len(columns) > 1 else role
                clauses.append(f"{heading}: {self._listed(columns)}")
        if self.passed_over:
            clauses.append(f"{len(self.passed_over):,} passed over: {_first_few(self.passed_over)}")
        return "; ".join(clauses) + "."

    def _column_details(self, column: int) -> dict[str, str | None]:
        type_letter = self.schema.types[column : column + 1]  # It is empty for a format with no types.
        return {
            "name": column_name(self.schema, column),
            "type": TYPE_NAMES.get(type_letter),
            "role": self._role(column),
        }

    def _columns_by_role(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for column in range(self.schema.width):
            columns.setdefault(self._role(column), []).append(column)
        return columns

    def _listed(self, columns: list[int]) -> str:
        """Name some columns for a person: by their headings, or else by their number and their places."""
        if self.schema.names or len(columns) == 1:
            return _first_few([column_name(self.schema, column) for column in columns])
        if len(columns) == self.schema.width:
            return f"all {len(columns):,} columns"
        if columns[-1] - columns[0] == len(columns) - 1:
            return f"columns {columns[0] + 1} to {columns[-1] + 1}"
        return f"columns {_first_few([str(column + 1) for column in columns])}"

    def _role(self, column: int) -> str:
        return self.roles.get(column, "unused")


def _first_few(names: Sequence[str]) -> str:
    """Join names with commas. Of many, the first few are shown and the rest are counted."""
    return listed([name if name.isprintable() else repr(name) for name in names], MOST_NAMES_SHOWN)
