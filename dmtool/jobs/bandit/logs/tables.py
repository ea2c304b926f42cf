"""Logs with named columns: text tables, JSON Lines, Parquet and memory. Each category is a feature of its own."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dmtool.engine import Array, groups_of, offsets_of
from dmtool.io import Batch, Numbering, Request, Schema, Strings
from dmtool.io.columns import LIST, MISSING, NUMBER, OBJECT, TEXT, Column
from dmtool.io.schema import NUMBERS
from dmtool.jobs.bandit.kernels.users import Events
from dmtool.jobs.bandit.logs.events import Parsed, typed
from dmtool.jobs.bandit.logs.fields import USER_NAMES, USUAL_NAMES, Roles, category, feature_name
from dmtool.kernels.hashing import encode

HINT = "; --categorical names columns of categories"


def request_for(schema: Schema, roles: Roles) -> Request:
    """A text table's numbers are parsed as its cells are found."""
    used = sorted({*roles.features, *roles.parts.values()})
    named = [
        c for part, c in roles.parts.items() if part in ("action", "pool", "id") or part.startswith("column:")
    ]
    textual = {*roles.categorical, *named}
    numeric = {c for c in used if schema.types[c] == NUMBERS and c not in textual} | {
        roles.parts.get("propensity")
    }
    numbers = [column for column in used if column in numeric and schema.format == "csv"]
    return Request(numbers, [column for column in used if column not in numbers], HINT)


def parse_table(
    batch: Batch, request: Request, roles: Roles, width: int | None = None, is_request: bool = False
) -> Parsed:
    """`width` is the length that the users' lists must have, if it is known. A request has no article or reward."""
    batch.columns |= dict(zip(request.numbers, map(Column.of, batch.numbers.T), strict=True))
    for part, place in roles.parts.items() if batch.schema.format == "jsonl" else ():
        for alias in set(batch.schema.named(*USUAL_NAMES.get(part, ()))) & set(batch.columns) - {place}:
            _take_over(batch, place, alias)
    columns = {part: batch.columns[c] for part, c in roles.parts.items() if c in batch.columns}
    arms, names, count = Numbering(), Numbering(), len(batch)

    found: list[tuple[Array, Any, Any]] = []
    for place in filter(batch.columns.__contains__, roles.features):
        name, column = roles.names[place], batch.columns[place]
        if name.lower() in USER_NAMES and len(lists := column[column.kinds() == LIST]):
            width = _check_lengths(batch, name, lists, width)
        found += _features(name, column, place in roles.categorical, names)

    def numbers(part: str, if_bad: float = np.nan) -> Array:
        values = np.full(count, np.nan)
        if part in columns:
            parsed = columns[part].numbers()
            values[columns[part].rows] = np.where(np.isnan(parsed), if_bad, parsed)
        return values

    if "time" in columns and (columns["time"].kinds() != NUMBER).any():
        del columns["time"]
    ids = _whole(batch.texts(roles.parts["id"])).hashes() if "id" in roles.parts else None
    shown = np.full(count, -1) if is_request else _shown(batch, roles, ids, arms)
    pools = _pools(batch, columns.get("pool", Column.of(np.empty(0))), arms)
    rewards = np.zeros(count) if is_request else numbers("reward", np.inf)
    events = Events(
        numbers("time"),
        shown,
        rewards,
        numbers("propensity", 0),
        *pools,
        *_by_event(found, count, is_request),
    )

    targets, choices = {}, Numbering()
    for target in (part for part in roles.parts if ":" in part):
        if target.startswith("column:"):
            texts = batch.texts(roles.parts[target])
            targets[target], is_fine = _arm_numbers(texts, choices), texts.lengths > 0
        else:
            targets[target] = chances = numbers(target)
            is_fine = (chances >= 0) & (chances <= 1)
        batch.reject(
            ~is_fine & (shown >= 0), f"{target} is missing{' or outside [0, 1]' * target.startswith('p')}"
        )
    required = _in_every_event([] if is_request else found, shown >= 0, list(names))
    return Parsed(typed(events), list(arms), list(names), width, {}, required, ids, targets, list(choices))


def _whole(ids: Strings) -> Strings:
    """Without the .0 of a table that has passed through floats."""
    data, starts, ends = ids.spans
    return Strings(
        data,
        starts,
        ends - 2 * ((ids.lengths > 2) & (data[ends - 2] == ord(".")) & (data[ends - 1] == ord("0"))),
    )


def _shown(batch: Batch, roles: Roles, ids: Array | None, arms: Numbering) -> Array:
    """-1 for feedback, which has an id and a reward in its place."""
    texts, shown = batch.texts(roles.parts.get("action")), np.full(len(batch), -1)
    batch.reject(batch.kinds(roles.parts.get("action")) > TEXT, "the shown article is a list or an object")
    has_article = texts.lengths > 0
    is_feedback = np.zeros(len(batch), bool)
    if ids is not None:
        is_feedback = (batch.kinds(roles.parts.get("action"), absent=-1) < 0) & (ids != 0)
    batch.reject(~has_article & ~is_feedback, "the shown article is missing")
    shown[has_article] = _arm_numbers(texts[has_article], arms)
    return shown


def _in_every_event(found: list[tuple[Array, Any, Any]], is_event: Array, names: list[str]) -> frozenset[str]:
    """The numbers, and the columns of categories, of which each event has exactly one value."""
    stems = {
        names[int(np.ravel(feature)[0])].partition("=")[0]
        for rows, feature, _ in found
        if len(rows) and (np.bincount(rows, minlength=len(is_event))[is_event] == 1).all()
    }
    return frozenset(stems - {name[:-1] for name in names if name.endswith("=")})


def _take_over(batch: Batch, place: int, alias: int) -> None:
    """Records that lack a key may have another of its usual names, as those of two joined files do."""
    other = batch.columns[alias]
    column: Any = batch.columns.get(place, other[np.arange(0)])
    is_taken = ~np.isin(other.rows, column.rows)
    batch.columns[place], batch.columns[alias] = column.merged(other[is_taken]), other[~is_taken]


def _check_lengths(batch: Batch, name: str, lists: Column, width: int | None) -> int:
    lengths = np.zeros(len(batch), int)
    lengths[lists.rows] = np.diff(lists.items()[0])
    width = width or int(np.bincount(lengths[lists.rows]).argmax())
    is_bad = lengths[lists.rows] != width
    batch.reject(
        lists.rows[is_bad], lambda row: f"{name!r} has {lengths[row]} values, where {width} are expected"
    )
    return width


def _features(
    name: str, column: Column, is_categorical: bool, names: Numbering
) -> Iterator[tuple[Array, Any, Any]]:
    """Events, the features that they have, and those features' values. Lists and objects are spread."""
    kinds = column.kinds()
    for kind in np.flatnonzero(np.bincount(kinds)):
        values = column if (kinds == kind).all() else column[kinds == kind]
        inner: dict[str, Column] = {}
        if kind == OBJECT:
            inner = {feature_name(name, key): field for key, field in values.fields().items()}
        elif kind == LIST:  # Its words are tags, and anything else is known by its place.
            offsets, items = values.items()
            places = (np.arange(len(items)) - np.repeat(offsets[:-1], np.diff(offsets)) + 1) * (
                items.kinds() != TEXT
            )
            numbers = items.numbers() if not is_categorical and (items.kinds() == NUMBER).all() else None
            for group in groups_of(places.astype(np.min_scalar_type(places.max(initial=0)))):
                key = feature_name(name, places[group[0]]) if places[group[0]] else name
                if numbers is None:
                    inner[key] = items[group]
                else:  # Parsing them all at once keeps a lone request quick.
                    yield items.rows[group], names[feature_name(key)], numbers[group]
        elif kind == TEXT or (kind == NUMBER and is_categorical):
            texts, codes = values.texts().categories()
            table = np.array(
                [(names[key], value) for key, value in (category(feature_name(name), t) for t in texts)]
            )
            once: Any = slice(None)
            if (np.diff(values.rows) == 0).any():  # A tag counts once.
                once = np.sort(np.unique(values.rows * len(texts) + codes, return_index=True)[1])
            yield values.rows[once], table[codes[once], 0], table[codes[once], 1]
        elif kind == NUMBER:
            yield values.rows, names[feature_name(name)], values.numbers()
        for inner_name, field in inner.items():
            yield from _features(inner_name, field, is_categorical, names)


def _by_event(
    found: list[tuple[Array, Any, Any]], count: int, keeps_zeros: bool
) -> tuple[Array, Array, Array]:
    """As sparse rows: offsets, features and values."""
    if all(np.array_equal(rows, np.arange(count)) for rows, _, _ in found):
        features, values = np.empty((count, len(found)), np.int32), np.empty((count, len(found)))
        for place, (_, feature, value) in enumerate(found):
            features[:, place], values[:, place] = feature, value
        is_kept = (values != 0) | keeps_zeros
        return offsets_of(is_kept.sum(axis=1)), features[is_kept], values[is_kept]
    rows, features, values = map(
        np.concatenate, zip(*(np.broadcast_arrays(*part) for part in found), strict=True)
    )
    order = rows.argsort(kind="stable")
    return rows[order].searchsorted(np.arange(count + 1)), features[order], values[order]


def _pools(batch: Batch, column: Column, arms: Numbering) -> tuple[Array, Array, Array]:
    """Each event's pool, or -1 for all the arms; and the distinct pools' offsets and arms."""
    pools, column = np.full(len(batch), -1), column[column.kinds() != MISSING]
    firsts, pools[column.rows] = encode(column.texts().hashes())
    offsets, items = column[firsts].items()
    is_bad = (np.diff(offsets) == 0) | (column[firsts].kinds() == OBJECT)
    is_bad[offsets.searchsorted(np.flatnonzero(~np.isin(items.kinds(), (NUMBER, TEXT))), "right") - 1] = True
    batch.reject(column.rows[is_bad[pools[column.rows]]], "the pool is not a list of articles")
    return pools, offsets, _arm_numbers(items.texts(), arms)


def _arm_numbers(ids: Strings, arms: Numbering) -> Array:
    names, codes = ids.categories()
    return arms.of(map(arm_name, names))[codes]


def arm_name(id: str) -> str:
    """7.0 is 7: a table that has passed through floats spells it so."""
    id = id.strip("\u00a0\u200b") if not id.isascii() else id
    return id[:-2] if id.endswith(".0") and id[:-2].isdecimal() else id
