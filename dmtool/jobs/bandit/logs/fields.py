"""Which of a table's columns, or a JSON record's keys, play which part in an event."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from dmtool.errors import InputError
from dmtool.io import Schema
from dmtool.io.columns import is_number, tidied
from dmtool.io.schema import DATES, IDS, ROW_NUMBERS
from dmtool.jobs.bandit.settings import Fields

USUAL_NAMES = {
    "action": ("action", "article", "arm", "item_id", "article_id", "shown", "shown_id", "item"),
    "reward": ("reward", "click", "clicked"),
    "propensity": ("propensity", "propensity_score", "pscore", "probability", "prob"),
    "pool": ("pool", "choices", "candidates"),
    "time": ("timestamp", "time", "datetime", "date"),
}
USER_NAMES = ("user", "user_features", "features", "context")  # Their contents need no prefix.
_NO_FEATURE = re.compile(rf"{ROW_NUMBERS.pattern}|ts|(.*[_ -])?(id|timestamp|date)|.*_at", re.IGNORECASE)


@dataclass(frozen=True)
class Roles:
    names: tuple[str, ...]
    parts: dict[str, int]
    features: list[int]
    categorical: frozenset[int]

    def by_column(self) -> dict[int, str]:
        return dict.fromkeys(self.features, "feature") | {column: part for part, column in self.parts.items()}


def find_roles(
    schema: Schema,
    fields: Fields,
    known_features: Sequence[str] = (),
    needed: Sequence[str] = ("action", "reward"),
) -> Roles:
    """`known_features` are a saved policy's, which show what it took for categories."""
    parts: dict[str, int] = {}
    for part, usual in USUAL_NAMES.items():
        if given := getattr(fields, part, None):
            parts[part] = schema.find(given, f"--{part}-column")
        elif found := schema.named(*usual):
            parts[part] = found[0]
        elif part in needed:
            raise InputError(
                f"{schema.source} has no column named {' or '.join(usual[:3])}; name it with --{part}-column"
            )
    names = schema.names or tuple(str(column + 1) for column in range(schema.width))
    taken = {*parts.values(), *schema.blank}
    free = [column for column in range(schema.width) if column not in taken]
    if fields.features:
        features = [column for column in schema.find_all(fields.features, "--columns") if column not in taken]
    else:  # The Open Bandit Dataset's other columns describe items and slots, not the user.
        features = [c for c in free if names[c].lower().startswith("user_feature_")] * bool(
            schema.named("item_id")
        )
        features = features or [
            c
            for c in free
            if not _NO_FEATURE.fullmatch(names[c])
            and names[c] not in schema.index
            and schema.types[c : c + 1] not in (IDS, DATES)
        ]
    categorical = schema.find_all(fields.categorical, "--categorical") if fields.categorical else []
    known = {name.partition("=")[0] for name in known_features if "=" in name}
    categorical += [column for column in features if feature_name(names[column]) in known]
    return Roles(names, parts, features, frozenset(categorical))


def feature_name(column: str, inner: object = None) -> str:
    """`user.3` is just `3`, as in the course's and Yahoo's layouts, so one policy serves every layout."""
    column = column.casefold()
    return (
        column
        if inner is None
        else str(inner).casefold()
        if column in USER_NAMES
        else f"{column}.{inner}".casefold()
    )


def category(name: str, value: str) -> tuple[str, float]:
    """A feature and its value. True and False are a number, as they are in JSON and Parquet."""
    value = tidied(value)
    if value.lower() in ("true", "false"):
        return name, float(value.lower() == "true")
    return f"{name}={value.removesuffix('.0') if is_number(value) else value}", 1.0
