"""Logs as text tables or Parquet, read by column. Each category of a text column is a feature of its own."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dmtool.errors import require
from dmtool.formats.columns import Header
from dmtool.formats.layout import Layout, numeric_columns
from dmtool.formats.lines import Tally
from dmtool.formats.logs.events import Part, checked_part, pool_arrays
from dmtool.formats.logs.fields import USER_NAMES, Fields, Roles, category, feature_name, split_pool
from dmtool.formats.source import Source
from dmtool.formats.splits import Split, Text
from dmtool.formats.strings import Numbering, Strings
from dmtool.formats.tables import TableReader
from dmtool.kernels.policies import Events
from dmtool.storage import Array, Scratch, offsets_of

HINT = "; --categorical names columns of categories"
TRUTH_VALUES = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}


@dataclass(frozen=True)
class Plan:
    read: Callable[[Any], list[Part]]
    tasks: Iterable[Any]
    note: str | None = None


def plan_text_table(text: Text, layout: Layout, fields: Fields, scratch: Scratch) -> Plan:
    roles = fields.find(Header(text.name, layout.width, layout.names, layout.blank))
    numeric = (
        numeric_columns(text, layout) - roles.categorical - {roles.parts["action"], roles.parts.get("pool")}
    )
    numeric |= {column for part, column in roles.parts.items() if part == "propensity"}
    used = sorted({*roles.features, *roles.parts.values()})
    reader = TableReader(
        layout, [c for c in used if c in numeric], [c for c in used if c not in numeric], HINT
    )
    return Plan(partial(_read_text, scratch, roles, reader), text.splits(layout.skip_lines), roles.note)


def _read_text(scratch: Scratch, roles: Roles, reader: TableReader, split: Split) -> list[Part]:
    rows = reader.read(split)
    columns: dict[int, Any] = dict(
        zip((*reader.numeric, *reader.textual), (*rows.values.T, *rows.texts), strict=True)
    )
    features = {feature_name(roles.names[column]): columns[column] for column in roles.features}
    return [
        _part(
            scratch, {part: columns[c] for part, c in roles.parts.items()}, features, rows.numbers, rows.tally
        )
    ]


def plan_parquet(source: Source, fields: Fields, scratch: Scratch) -> Plan:
    from dmtool.formats.parquet import ParquetFile

    file = ParquetFile(source.as_file(scratch), source.name)
    roles = fields.find(file.header)
    return Plan(partial(_read_parquet, scratch, roles), file.splits, roles.note)


def _read_parquet(scratch: Scratch, roles: Roles, split: Any) -> list[Part]:
    from dmtool.formats import parquet

    def plain(column: Any, is_text: bool) -> Array | Strings:
        return (
            parquet.numbers(column)
            if parquet.is_numeric(column.type) and not is_text
            else parquet.strings(column, split.name)
        )

    parts = []
    for batch, tally in split.batches(
        [roles.names[column] for column in (*roles.parts.values(), *roles.features)]
    ):
        found = {
            part: plain(batch[roles.names[c]], part in ("action", "pool")) for part, c in roles.parts.items()
        }
        features: dict[str, Any] = {}
        width = None
        for column in roles.features:
            name = roles.names[column]
            inner = parquet.inner_columns(batch[name])
            features |= {
                feature_name(name, key): plain(own, column in roles.categorical) for key, own in inner.items()
            }
            width = len(inner) if name.lower() in USER_NAMES and parquet.is_list(batch[name].type) else width
        parts.append(replace(_part(scratch, found, features, np.arange(len(batch)), tally), width=width))
    return parts


def _part(
    scratch: Scratch, parts: dict[str, Any], features: dict[str, Any], numbers: Array, tally: Tally
) -> Part:
    count, arms, names = len(numbers), Numbering(), Numbering()
    codes, values = np.empty((count, len(features)), np.int32), np.ones((count, len(features)))
    for place, (name, column) in enumerate(features.items()):
        if isinstance(column, Strings):
            distinct, own = column.categories()
            found = [category(name, value) for value in distinct]
            codes[:, place], values[:, place] = (
                np.array([(names[key], value) for key, value in found]).reshape(-1, 2)[own].T
            )
        else:
            codes[:, place], values[:, place] = names[name], column
    shown, pools, lists = (
        _mapped(parts["action"], lambda arm: arms[re.sub(r"^(\d+)\.0$", r"\1", arm)]),
        np.full(count, -1),
        [],
    )
    if "pool" in parts:
        texts, pools = parts["pool"].categories()
        lists = list(map(split_pool, texts))
    rewards, times, none = parts["reward"], parts.get("time"), np.full(count, np.nan)
    if isinstance(rewards, Strings):
        rewards = _mapped(rewards, lambda word: TRUTH_VALUES.get(word.lower(), np.nan))
    propensities = parts.get("propensity", none)
    require(not isinstance(propensities, Strings), f"{tally.name}: the propensities are not numbers")
    is_kept = values != 0
    events = Events(
        times if isinstance(times, np.ndarray) else none,
        shown,
        rewards,
        np.nan_to_num(propensities, nan=0) if "propensity" in parts else none,
        pools,
        *pool_arrays(lists, arms),
        offsets_of(is_kept.sum(axis=1)),
        codes[is_kept],
        values[is_kept],
    )
    return checked_part(scratch, events, numbers, tally, list(arms), list(names))


def _mapped(column: Strings, function: Callable[..., float]) -> Array:
    distinct, codes = column.categories()
    return np.array(list(map(function, distinct)))[codes]
