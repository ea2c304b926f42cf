"""How an input was read, for the summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dmtool.io.schema import TYPE_NAMES, Schema

MOST_COLUMNS_LISTED = 1000
MOST_NAMES_SHOWN = 8

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces", "": "nothing"}


@dataclass(frozen=True)
class Reading:
    schema: Schema  # The first file's.
    roles: Mapping[Any, str]  # By column.
    files: int
    passed_over: Sequence[str]

    def details(self) -> dict[str, Any]:
        schema, is_table = self.schema, self.schema.format == "csv"
        columns = [
            {
                "name": self._name(c),
                "type": TYPE_NAMES.get(schema.types[c : c + 1]),
                "role": self.roles.get(c, "unused"),
            }
            for c in range(schema.width)
            if schema.width <= MOST_COLUMNS_LISTED or self.roles.get(c) != "feature"
        ]
        return {
            "format": schema.format,
            "separator": schema.separator
            if is_table or schema.format in ("shingles", "text", "course")
            else None,
            "decimal": schema.decimal if is_table else None,
            "header": bool(schema.names) if is_table else None,
            "files": self.files,
            "passed_over": len(self.passed_over),
            "columns": columns,
        }

    def sentence(self, kind: str) -> str:
        schema, parts = self.schema, []
        how = schema.format
        if how == "csv":
            how = f"a table with {'a' if schema.names else 'no'} header, separated by {_SEPARATORS[schema.separator]}"
        by_role: dict[str, list[str]] = {}
        for column in range(schema.width):
            by_role.setdefault(self.roles.get(column, "unused"), []).append(self._name(column))
        for role, names in by_role.items() if self.roles else ():
            parts.append(f"{role}{'s' * (role == 'feature' and len(names) > 1)}: {_listed(names)}")
        if self.passed_over:
            parts.append(f"{len(self.passed_over):,} passed over: {_listed(self.passed_over)}")
        return (
            "; ".join([f"Read the {kind}{f' ({self.files:,} files)' * (self.files > 1)} as {how}", *parts])
            + "."
        )

    def _name(self, column: int) -> str:
        return (self.schema.names and self.schema.names[column]) or f"column {column + 1}"


def _listed(names: Sequence[str]) -> str:
    shown = names if len(names) <= MOST_NAMES_SHOWN else [*names[:3], "...", names[-1]]
    return ", ".join(name if name.isprintable() else repr(name) for name in shown)
