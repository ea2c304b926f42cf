"""Which of a table's columns, or a JSON record's keys, play which part in an event."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from dmtool.errors import InputError
from dmtool.formats.columns import ROW_NUMBERS, Header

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
class Fields:
    """As the user names them."""

    action: str | None = None
    reward: str | None = None
    propensity: str | None = None
    pool: str | None = None
    features: str | None = None
    categorical: str | None = None
    user_features: int = 6  # For the course's layout.
    known_features: Sequence[str] = ()  # A saved policy's, which show what it took for categories.

    def find(self, header: Header, needed: Sequence[str] = ("action", "reward")) -> "Roles":
        parts: dict[str, int] = {}
        for part, usual in USUAL_NAMES.items():
            if given := getattr(self, part, None):
                parts[part] = header.find(given, f"--{part}-column")
            elif found := header.named(*usual):
                parts[part] = found[0]
            elif part in needed:
                raise InputError(
                    f"{header.source} has no column named {' or '.join(usual[:3])}; name it with --{part}-column"
                )
        names = header.names or tuple(str(column + 1) for column in range(header.width))
        free = [column for column in range(header.width) if column not in {*parts.values(), *header.blank}]
        if self.features:
            features = [column for column in header.find_all(self.features, "--columns") if column in free]
        else:  # The Open Bandit Dataset's other columns describe items and slots, not the user.
            features = [
                column
                for column in free
                if names[column].lower().startswith("user_feature_") and "item_id" in map(str.lower, names)
            ]
            features = features or [
                column
                for column in free
                if not _NO_FEATURE.fullmatch(names[column]) and names[column] not in header.index
            ]
        categorical = header.find_all(self.categorical, "--categorical") if self.categorical else []
        known = {name.partition("=")[0] for name in self.known_features if "=" in name}
        categorical += [column for column in features if feature_name(names[column]) in known]
        return Roles(names, parts, features, frozenset(categorical))


@dataclass(frozen=True)
class Roles:
    names: tuple[str, ...]
    parts: dict[str, int]
    features: list[int]
    categorical: frozenset[int]

    @property
    def note(self) -> str:
        shown = [self.names[column] for column in self.features[:12]] + ["..."] * (len(self.features) > 12)
        return f"The features are: {', '.join(shown)}." if shown else "The log has no features."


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
    if value.lower() in ("true", "false"):
        return name, float(value.lower() == "true")
    return f"{name}={value.removesuffix('.0')}", 1.0


def split_pool(text: str) -> list[str]:
    """From a cell such as `1 2 3`, `a;b` or `['a', 'b']`."""
    text = text.strip().removeprefix("[").removesuffix("]")
    separator = next((mark for mark in "\x1f|;," if mark in text), None)
    return [arm for word in text.split(separator) if (arm := word.strip(" '\""))]
