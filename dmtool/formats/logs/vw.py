"""Vowpal Wabbit's --cb_adf text: a shared line, a line an action, and a blank line after each event."""

import functools
import math
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dmtool.formats.lines import Lines
from dmtool.formats.logs.events import EventList, Part
from dmtool.formats.splits import Split
from dmtool.storage import Scratch

_BLANK_LINE = re.compile(rb".*\n[ \t\r]*\n", re.DOTALL)
_SHARED_LINE = re.compile(rb"\s*shared[^|\r\n]*\|?([^\r\n]*)[\r\n]*")


def after_last_event(block: bytes) -> int:
    return found.end() if (found := _BLANK_LINE.match(block)) else 0


def read_vw(scratch: Scratch, split: Split) -> list[Part]:
    lines, events = Lines(split), EventList()
    for number, example in _examples(lines):
        try:
            _add(events, number, example)
        except ValueError as error:
            lines.tally.reject([number], str(error))
    part = events.part(scratch, lines.tally)
    return [replace(part, articles={arm: _features(arm) for arm in part.arms})]


def _examples(lines: Lines) -> Iterator[tuple[int, bytes]]:
    """Each run of lines between blank ones, and where it starts. One with an undecodable line is already counted."""
    present = np.union1d(lines.numbers, lines.tally.bad) if lines.tally.bad else lines.numbers
    run_of = present - np.arange(len(present))
    runs, spoilt = run_of[present.searchsorted(lines.numbers)], run_of[present.searchsorted(lines.tally.bad)]
    is_kept = (lines.data[lines.starts] != ord("#")) & ~np.isin(runs, spoilt)
    lines.keep(is_kept)
    firsts = np.flatnonzero(np.diff(runs[is_kept], prepend=-1))
    lasts = np.flatnonzero(np.diff(runs[is_kept], append=-1))
    data = lines.data.tobytes()
    for number, start, end in np.c_[lines.numbers[firsts], lines.starts[firsts], lines.ends[lasts]].tolist():
        yield number, data[start:end]


def _add(events: EventList, number: int, example: bytes) -> None:
    shared = _SHARED_LINE.match(example)
    user = _features(shared[1].decode()) if shared else {}
    events.add(number, user, *_actions(example[shared.end() :] if shared else example))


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
