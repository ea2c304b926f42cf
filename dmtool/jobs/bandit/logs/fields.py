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
    "propensity": ("propensity", "propensity_score", "pscore", "probability", "prob", "action_prob"),
    "pool": ("pool", "choices", "candidates"),
    "time": ("timestamp", "time", "datetime", "date"),
    "id": ("request_id", "event_id", "id"),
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
    targets: Sequence[str] = (),
    is_request: bool = False,
) -> Roles:
    """`known_features` are a saved policy's, which show what it took for categories.

    `targets` are the policies that are columns, such as column:new_item.
    """
    is_feedback = not is_request and _is_feedback(schema, fields)
    is_reply = (
        bool(schema.named(*USUAL_NAMES["id"])) and schema.width < 4
    )  # Feedback that repeats the article.
    is_served = bool(schema.named("id") and schema.named("action") and schema.named("propensity"))
    parts = {
        target: schema.find(target.partition(":")[2], f"--policy {target}")
        for target in targets
        if not is_feedback
    }
    for part, usual in USUAL_NAMES.items():
        given = getattr(fields, part, None)
        is_elsewhere = is_served if part == "reward" else is_feedback or (part != "action" and is_reply)
        if given and not (is_elsewhere and not schema.named(given)):
            parts[part] = schema.find(given, f"--{part}-column")
        elif found := schema.named(*usual):
            parts[part] = found[0]
    names = schema.names or tuple(str(column + 1) for column in range(schema.width))
    taken = {*parts.values(), *schema.blank}
    free = [column for column in range(schema.width) if column not in taken]
    if is_feedback:
        return Roles(names, parts, [], frozenset())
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


def require_events(schema: Schema, roles: Roles) -> None:
    """With an id, the article and the reward may be in different records."""
    lacking = [part for part in ("action", "reward") if part not in roles.parts]
    if lacking and (len(lacking) == 2 or "id" not in roles.parts):
        part = "reward" if "id" in roles.parts and len(roles.names) < 4 else lacking[0]
        raise InputError(
            no_column(schema.source, part)
            + "; feedback needs a column id" * (part != "reward" and "reward" in roles.parts)
        )


def no_column(source: str, part: str) -> str:
    return f"{source} has no column named {' or '.join(USUAL_NAMES[part][:3])}; name it with --{part}-column"


def _is_feedback(schema: Schema, fields: Fields) -> bool:
    """It has an id and no article."""
    has_article = (
        schema.named(fields.action or "action", *USUAL_NAMES["action"])
        or (fields.action or "").lstrip("-").isdigit()
    )
    return bool(schema.named(*USUAL_NAMES["id"])) and not has_article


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
