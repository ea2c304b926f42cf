"""JSON Lines: logs, feedback and requests."""

import math
from dataclasses import replace
from typing import Any

from dmtool.formats.columns import Header
from dmtool.formats.jsonl import parse_object
from dmtool.formats.layout import is_number
from dmtool.formats.lines import Lines
from dmtool.formats.logs.events import EventList, Part
from dmtool.formats.logs.fields import USER_NAMES, Fields, Roles, category, feature_name, split_pool
from dmtool.formats.splits import Split
from dmtool.storage import Scratch


class RecordReader:
    def __init__(self, fields: Fields, needed: tuple[str, ...] = ("action", "reward")) -> None:
        self.fields, self.needed = fields, needed
        self.width: int | None = None
        self._roles: dict[tuple[str, ...], Roles] = {}

    def read(self, scratch: Scratch, split: Split) -> list[Part]:
        lines, events = Lines(split), EventList()
        lines.drop_comments()
        for line, number in enumerate(lines.numbers.tolist()):
            try:
                self.add(events, number, parse_object(lines.raw(line)))
            except ValueError as error:
                lines.tally.reject([number], str(error))
        return [replace(events.part(scratch, lines.tally), width=self.width)]

    def roles(self, record: dict[str, Any]) -> Roles:
        keys = tuple(record)
        if keys not in self._roles:
            self._roles[keys] = self.fields.find(Header("the record", len(keys), keys), self.needed)
        return self._roles[keys]

    def add(self, events: EventList, number: int, record: dict[str, Any]) -> None:
        roles, values = self.roles(record), list(record.values())
        user: dict[str, float] = {}
        for column in roles.features:
            name, value = roles.names[column], values[column]
            if isinstance(value, list) and name.lower() in USER_NAMES:
                self.width = self.width or len(value)
                if len(value) != self.width:
                    raise ValueError(f"{name!r} has {len(value)} values, where {self.width} are expected")
            add_features(user, name, value, column in roles.categorical)
        found = {part: values[column] for part, column in roles.parts.items()}
        pool = split_pool(found["pool"]) if isinstance(found.get("pool"), str) else found.get("pool")
        if pool is not None and not (isinstance(pool, list) and pool):
            raise ValueError("the pool is not a list of articles")
        events.add(
            number,
            user,
            arm_name(found["action"]) if self.needed else None,
            _number(found["reward"], "reward") if self.needed else 0,
            pool and map(arm_name, pool),
            _number(found["propensity"], "propensity") if "propensity" in found and self.needed else math.nan,
            found["time"]
            if type(found.get("time")) in (int, float) and abs(found["time"]) < 1e300
            else math.nan,
        )


def add_features(user: dict[str, float], name: str, value: Any, is_categorical: bool = False) -> None:
    if isinstance(value, dict | list):
        for inner, own in value.items() if isinstance(value, dict) else enumerate(value, 1):
            is_tag = isinstance(value, list) and isinstance(own, str)
            add_features(user, name if is_tag else feature_name(name, inner), own, is_categorical)
    elif isinstance(value, str) or (is_categorical and value is not None):
        user.update([category(feature_name(name), str(value))])
    elif value is not None:
        user[feature_name(name)] = _number(value, name)


def arm_name(value: Any) -> str:
    if not isinstance(value, str | int | float) or value == "":
        raise ValueError(f"{value!r:.40} is no article id")
    return value if isinstance(value, str) else str(value).removesuffix(".0")


def _number(value: Any, what: str) -> float:
    value = float(value) if isinstance(value, str) and is_number(value) and "," not in value else value
    if not isinstance(value, int | float) or not abs(value) < 1e100:
        raise ValueError(f"{what!r} is {value!r:.40}, not a number")
    return float(value)
