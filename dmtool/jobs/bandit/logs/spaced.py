"""The course's layout, and Yahoo's R6A and R6B."""

import itertools
import re

import numpy as np

from dmtool.engine import Array
from dmtool.io import Batch, Strings
from dmtool.io.formats.lines import are_empty_rows
from dmtool.jobs.bandit.kernels.events import (
    BAD_CLICK,
    BAD_FEATURE,
    BAD_TIME,
    NO_USER,
    differ_from_previous,
    hash_after_bars,
    parse_events,
)
from dmtool.jobs.bandit.kernels.users import Events
from dmtool.jobs.bandit.logs.events import Parsed, select, typed
from dmtool.kernels.hashing import encode
from dmtool.kernels.text import hash_tokens

_FAULTS = {
    BAD_TIME: "the timestamp is not a number",
    BAD_FEATURE: "a user feature is missing or not a number",
    BAD_CLICK: "the click is not 0 or 1",
    NO_USER: "expected |user after the click",
}
_ARTICLE_FEATURE = re.compile(r"(?<!\S)(\d{1,9}):([-+]?(?:\d{1,20}\.?\d*|\.\d+)(?:[eE][-+]?\d)?\d?)(?!\S)")


def parse_spaced(batch: Batch, user_features: int) -> Parsed:
    separator, width = batch.schema.separator, user_features if batch.schema.format == "course" else 0
    events, shown, pool_texts = _parse_lines(batch, width)
    changes = np.flatnonzero(
        differ_from_previous(*pool_texts.spans)
    )  # Pools change slowly, so each is read once.
    firsts, pools = encode(pool_texts[changes].hashes())
    pools, pool_texts = (
        np.repeat(pools, np.diff(changes, append=len(pool_texts))),
        pool_texts[changes[firsts]],
    )
    hashes = np.empty(pool_texts.lengths.sum() // 2 + len(firsts), np.uint64)
    pool_offsets = (
        hash_tokens(*pool_texts.spans, ord(separator), hashes)
        if width
        else hash_after_bars(*pool_texts.spans, hashes)
    )
    listed = pool_offsets[-1]
    firsts, codes = encode(np.append(hashes[:listed], shown.hashes()))
    word = r"([^\0- ]+)()" if separator == " " else rf'([^\0- "[\]{separator}]+)()'
    entries = _entries(
        pool_texts, pool_offsets, firsts[firsts < listed], word if width else r'\|[\0- "]*([^\0- "|]+)([^|]*)'
    )
    arms = [name for name, _ in entries] + shown[firsts[firsts >= listed] - listed].tolist()
    features, names = events.features, list(map(str, range(1, width + 1)))
    if not width:
        feature_firsts, features = encode(events.features.astype(np.uint64))
        names = list(map(str, events.features[feature_firsts].tolist()))
    events = events._replace(
        shown=codes[listed:],
        pools=pools,
        pool_offsets=pool_offsets,
        pool_arms=codes[:listed],
        features=features,
    )
    articles = {
        name: {index: float(value) for index, value in _ARTICLE_FEATURE.findall(rest)}
        for name, rest in entries
        if rest
    }
    return Parsed(typed(events), arms, names, width or None, articles, frozenset(names if width else ()))


def _parse_lines(batch: Batch, width: int) -> tuple[Events, Strings, Strings]:
    """The good lines' numbers, and the texts of their shown ids and their pools."""
    lines, count, marks = batch.records, len(batch), (ord(batch.schema.separator), ord(batch.schema.decimal))
    numbers, spans, offsets = (
        np.empty((count, 2)),
        np.empty((count, 3), np.int64),
        np.zeros(count + 1, np.int64),
    )
    features, values = np.empty(most := count * width or len(lines.data) // 2, np.int32), np.empty(most)
    faults = parse_events(*lines.spans, width, *marks, numbers, spans, features, values, offsets)
    none, used = np.full(count, np.nan), slice(offsets[-1])
    events = Events(
        numbers[:, 0], none, numbers[:, 1], none, none, none, none, offsets, features[used], values[used]
    )
    if len(bad := np.flatnonzero(faults)):
        hint = (
            f"; expected a timestamp, {width} features (see --user-features), an id, a click and a pool"
            * bool(width)
        )
        batch.reject(bad[~are_empty_rows(lines[bad])], lambda line: _FAULTS[faults[line]] + hint)
        batch.keep(faults == 0)
        events, spans = select(events, faults == 0), spans[faults == 0]
    return (
        events,
        Strings(lines.data, spans[:, 0], spans[:, 1]),
        Strings(lines.data, spans[:, 2], batch.records.ends),
    )


def _entries(pools: Strings, offsets: Array, places: Array, pattern: str) -> list[tuple[str, str]]:
    """The id, and any text after it, at each of these places in the pools."""
    entries = []
    for pool, in_pool in itertools.groupby(
        places.tolist(), lambda place: offsets.searchsorted(place, "right") - 1
    ):
        found = re.findall(pattern, pools.raw(pool).decode())
        entries += [found[place - offsets[pool]] for place in in_pool]
    return entries
