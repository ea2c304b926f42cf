"""Vowpal Wabbit's text. --cb has a line an event; --cb_adf a shared line, a line an action, and a blank line."""

import functools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dmtool.engine import offsets_of
from dmtool.io import Batch, Numbering
from dmtool.jobs.bandit.kernels.users import Events
from dmtool.jobs.bandit.logs.events import Parsed, typed
from dmtool.kernels.text import CR, LF

_SHARED_LINE = re.compile(rb"\s*shared[^|\r\n]*\|?([^\r\n]*)[\r\n]*")
_ID = re.compile(r"(?<=[ |])(?:(?:article|action|item|arm)_?)?id[=:_]([^ |]+)", re.IGNORECASE)


class Choice(NamedTuple):
    """An action is the text of its features."""

    shown: str
    reward: float
    propensity: float
    pool: tuple[str, ...]  # Empty for all the log's.


def parse_vw(batch: Batch) -> Parsed:
    def example(text: bytes) -> tuple[str, Choice]:
        shared = _SHARED_LINE.match(text)
        return shared[1].decode() if shared else "", _actions(text[shared.end() :] if shared else text)

    return parse_examples(batch, _examples(batch), example)


def parse_cb(batch: Batch) -> Parsed:
    """`2:-1:0.5 | features`. A label such as `1 2:-1:0.5 3` lists the actions on offer."""

    def example(line: bytes) -> tuple[str, Choice]:
        head, bar, features = line.decode().partition("|")
        return features, _labelled(head if bar else "")

    batch.drop_bad()
    return parse_examples(batch, lines_of(batch), example, are_described=False)


@functools.lru_cache(1 << 14)
def _labelled(head: str) -> Choice:
    words = head.split()[: None if head[-1:].isspace() else -1]  # A word that touches the bar is a tag.
    words = [word for word in words or head.split() if word[0] != "'"]
    labels, pool = (
        [word for word in words if word.count(":") == 2],
        tuple(word.partition(":")[0] for word in words),
    )
    if len(labels) != 1:
        raise ValueError("expected one action:cost:probability before a |")
    cost, propensity = _label(labels[0])
    return Choice(labels[0].partition(":")[0], 0 - cost, propensity, pool * (len(pool) > 1))


def parse_examples(
    batch: Batch,
    texts: Iterable[bytes],
    example: Callable[[bytes], tuple[str, Choice]],
    are_described: bool = True,
) -> Parsed:
    """`example` gives a record's user features and its choice, or raises ValueError."""
    arms, names, causes, described = Numbering(), Numbering(), {}, dict[str, str]()
    pools: dict[tuple[str, ...], int] = {}
    known: dict[tuple[str, ...], tuple[tuple[str, ...], int]] = {
        (): ((), -1)
    }  # For each pool as it is spelled.
    rows: list[tuple[float, ...]] = []
    features: list[int] = []
    values: list[float] = []
    for place, text in enumerate(texts):
        try:
            shared, choice = example(text)
        except ValueError as error:
            causes[place] = str(error)
            continue
        if choice.pool not in known:
            ids = _ids_of(choice.pool)
            known[choice.pool] = ids, pools.setdefault(ids, len(pools))
            for id, action in zip(ids, choice.pool, strict=True):
                described.setdefault(id, action)
        (ids, pool), user = known[choice.pool], _features(shared)
        shown = arms[ids[choice.pool.index(choice.shown)] if ids else choice.shown]
        features += map(names.__getitem__, user)
        values += user.values()
        rows.append((np.nan, shown, choice.reward, choice.propensity, pool, len(user)))
    batch.reject(np.array(list(causes), int), causes.__getitem__)
    batch.drop_bad()
    *columns, sizes = np.array(rows, float).reshape(-1, 6).T
    pool_arrays = offsets_of(list(map(len, pools))), [arms[arm] for pool in pools for arm in pool]
    events = typed(Events._make([*columns, *pool_arrays, offsets_of(sizes.astype(int)), features, values]))
    articles = {arm: _features(described[arm]) for arm in arms} if are_described else {}
    return Parsed(events, list(arms), list(names), articles=articles)


def lines_of(batch: Batch) -> list[bytes]:
    text, records = batch.records.data.tobytes(), batch.records
    return [
        text[start:end] for start, end in zip(records.starts.tolist(), records.ends.tolist(), strict=True)
    ]


def choice_among(actions: Sequence[str], shown: int, cost: float, propensity: float) -> Choice:
    if len(set(pool := tuple(actions))) < len(pool):  # Actions with the same features differ by their place.
        pool = tuple(f"{arm} |place {place}" for place, arm in enumerate(pool))
    return Choice(pool[shown], 0 - cost, propensity, pool)


def id_of(action: str) -> str:
    """The value of its feature `id`, so that its other features may change. Without one it is its whole text."""
    return found[1] if (found := _ID.search(action)) else action


def _ids_of(pool: tuple[str, ...]) -> tuple[str, ...]:
    return ids if len(set(ids := tuple(map(id_of, pool)))) == len(pool) else pool


def _examples(batch: Batch) -> list[bytes]:
    """Makes each run of lines between blank ones a record. One with an undecodable line is already counted as bad."""
    data, starts, ends = batch.records.spans
    breaks = 1 + ((data[ends] == CR) & (data[ends + 1] == LF))
    runs = np.cumsum(starts > np.append(0, ends + breaks)[:-1])
    lines = np.flatnonzero((data[starts] != ord("#")) & ~np.isin(runs, runs[~batch.is_good]))
    firsts, lasts = lines[np.diff(runs[lines], prepend=-1) != 0], lines[np.diff(runs[lines], append=-1) != 0]
    batch.keep(np.isin(np.arange(len(batch)), firsts))
    text = data.tobytes()
    return [text[start:end] for start, end in zip(starts[firsts].tolist(), ends[lasts].tolist(), strict=True)]


@functools.lru_cache(1 << 10)
def _actions(text: bytes) -> Choice:
    found = [_action(line) for line in text.splitlines() if line[:1] != b"#"]
    labels, pool = zip(*found, strict=True) if found else ((), ())
    shown = [place for place, label in enumerate(labels) if label]
    if len(shown) != 1:
        raise ValueError(f"{len(shown)} actions have a label, and exactly one must")
    return choice_among(pool, shown[0], *labels[shown[0]])


@functools.lru_cache(1 << 14)
def _action(line: bytes) -> tuple[tuple[float, ...], str]:
    """Its cost and probability, if it has them, and its features' text."""
    head, bar, features = line.decode().partition("|")
    if not bar or head.lstrip().startswith("shared"):
        raise ValueError("expected a blank line before `shared`" if bar else "a line has no |")
    name = " " * features[:1].isspace() + " ".join(features.split())
    label = next((word for word in head.split()[:1] if ":" in word), None)
    return _label(label) if label else (), name or " "


def _label(label: str) -> tuple[float, ...]:
    values = tuple(map(_number, label.split(":")[1:]))
    if len(values) != 2 or not all(map(math.isfinite, values)):
        raise ValueError(f"expected action:cost:probability, not {label[:40]!r}")
    return values


@functools.lru_cache(1 << 12)
def _features(text: str) -> dict[str, float]:
    """Named `namespace^feature`, as Vowpal Wabbit does. `city:paris` is a category."""
    features: dict[str, float] = {}
    for section in text.split("|"):
        words, prefix, scale = section.split(), "", 1.0
        if words and not section[0].isspace():
            namespace, colon, factor = words.pop(0).partition(":")
            prefix, scale = f"{namespace}^", _number(factor) if colon else 1.0
        for word in words:
            name, colon, spelled = word.partition(":")
            value = _number(spelled) if colon else 1.0
            if math.isnan(value) and spelled.lower() != "nan":
                name, value = f"{name}={spelled}", 1.0
            features[prefix + name] = features.get(prefix + name, 0.0) + scale * value
    return features


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
