"""Vowpal Wabbit's --cb_adf text: a shared line, a line an action, and a blank line after each event."""

import functools
import math
import re

import numpy as np

from dmtool.engine import offsets_of
from dmtool.io import Batch, Numbering
from dmtool.jobs.bandit.kernels.policies import Events
from dmtool.jobs.bandit.logs.events import Parsed, typed
from dmtool.kernels.text import CR, LF

_SHARED_LINE = re.compile(rb"\s*shared[^|\r\n]*\|?([^\r\n]*)[\r\n]*")


def parse_vw(batch: Batch) -> Parsed:
    arms, names, causes = Numbering(), Numbering(), {}
    pools: dict[tuple[str, ...], int] = {}
    rows: list[tuple[float, ...]] = []
    features: list[int] = []
    values: list[float] = []
    for place, example in enumerate(_examples(batch)):
        shared = _SHARED_LINE.match(example)
        try:
            shown, reward, pool, propensity = _actions(example[shared.end() :] if shared else example)
        except ValueError as error:
            causes[place] = str(error)
            continue
        user = _features(shared[1].decode()) if shared else {}
        features += map(names.__getitem__, user)
        values += user.values()
        rows.append((np.nan, arms[shown], reward, propensity, pools.setdefault(pool, len(pools)), len(user)))
    batch.reject(np.array(list(causes), int), causes.__getitem__)
    batch.drop_bad()
    *columns, sizes = np.array(rows, float).reshape(-1, 6).T
    pool_arrays = offsets_of(list(map(len, pools))), [arms[arm] for pool in pools for arm in pool]
    events = typed(Events._make([*columns, *pool_arrays, offsets_of(sizes.astype(int)), features, values]))
    return Parsed(events, list(arms), list(names), articles={arm: _features(arm) for arm in arms})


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
def _actions(text: bytes) -> tuple[str, float, tuple[str, ...], float]:
    """The shown action, its reward, the pool and the propensity."""
    found = [_action(line) for line in text.splitlines() if line[:1] != b"#"]
    labels, pool = zip(*found, strict=True) if found else ((), ())
    shown = [place for place, label in enumerate(labels) if label]
    if len(shown) != 1:
        raise ValueError(f"{len(shown)} actions have a label, and exactly one must")
    if len(set(pool)) < len(pool):  # Actions with the same features differ by their place.
        pool = tuple(f"{arm} |place {place}" for place, arm in enumerate(pool))
    cost, propensity = labels[shown[0]]
    return pool[shown[0]], 0 - cost, pool, propensity


@functools.lru_cache(1 << 14)
def _action(line: bytes) -> tuple[tuple[float, ...], str]:
    """Its cost and probability, if it has them, and its features' text, which is its id."""
    head, bar, features = line.decode().partition("|")
    if not bar or head.lstrip().startswith("shared"):
        raise ValueError("expected a blank line before `shared`" if bar else "a line has no |")
    name = " " * features[:1].isspace() + " ".join(features.split())
    label = next((word for word in head.split()[:1] if ":" in word), None)
    if label is None:
        return (), name or " "
    values = tuple(map(_number, label.split(":")[1:]))
    if len(values) != 2 or not all(map(math.isfinite, values)):
        raise ValueError(f"expected action:cost:probability, not {label[:40]!r}")
    return values, name or " "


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
