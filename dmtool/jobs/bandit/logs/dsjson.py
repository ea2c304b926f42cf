"""Parses Vowpal Wabbit's DSJSON, as decision services log it.

Each record's features are rewritten in the text format, so that both formats give the same features and arms.
"""

import functools
import math
import re
from typing import Any

import numpy as np
import orjson

from dmtool.io import Batch, Strings
from dmtool.io.times import parse_date
from dmtool.jobs.bandit.logs.events import ParsedBatch
from dmtool.jobs.bandit.logs.vw import CostLabel, Decision, Examples, decision_among, to_events

# These characters have a meaning in the text format, so they cannot be part of a name there.
_RESERVED = re.compile(r"[\s\x00-\x1f|:]")


def parse_dsjson(batch: Batch) -> ParsedBatch:
    """Parse a batch of decisions. One that is marked `_skipLearn` was never shown, so it is no event."""
    for column in batch.schema.named("_skipLearn")[:1]:
        # The value is true, false or absent, which its length tells apart.
        batch.keep(batch.texts(column).lengths != len("true"))

    contexts = []
    decisions: list[Decision | ValueError] = []
    for line in batch.records.tolist():
        try:
            context, decision = _parse_example(line)
            contexts.append(context)
            decisions.append(decision)
        except ValueError as fault:
            contexts.append("")
            decisions.append(fault)
    examples = Examples(Strings.of(contexts), decisions, decision_codes=np.arange(len(decisions)))
    return to_events(batch, examples, actions_have_features=True)


def _parse_example(line: str) -> tuple[str, Decision]:
    record = orjson.loads(line)
    try:
        context_text, decision = _context_and_decision(record)
    except (LookupError, TypeError, AttributeError, ValueError):
        raise ValueError(
            "expected _label_cost, _label_probability, and a _labelIndex into the actions of c._multi"
        ) from None
    except RecursionError:
        raise ValueError("the features are nested too deeply") from None
    return context_text, decision._replace(weight=_weight_of(record), time=_time_of(record))


def _context_and_decision(record: dict[str, Any]) -> tuple[str, Decision]:
    context = record["c"]
    actions = _actions_as_text(orjson.dumps(context["_multi"]))
    # Without a label's own fields, the shown action and its probability are the first of the lists a and p.
    if "_labelIndex" in record:
        index = record["_labelIndex"]
    else:
        action_number = record.get("_label_Action") or record["a"][0]
        index = action_number - 1
    propensity = record["_label_probability"] if "_label_probability" in record else record["p"][0]

    # This refuses an index that is negative, too large or a fraction.
    shown = range(len(actions)).index(index)
    label = CostLabel(float(record["_label_cost"]), float(propensity))
    return _as_text(context), decision_among(actions, shown, label)


def _weight_of(record: dict[str, Any]) -> float:
    """Return how many visitors a decision stands for. A busy service drops each with the probability `pdrop`."""
    drop_probability = record.get("pdrop") or 0
    if not isinstance(drop_probability, int | float) or not 0 <= drop_probability < 1:
        raise ValueError("pdrop is not a number in [0, 1)")
    return 1 / (1 - drop_probability)


def _time_of(record: dict[str, Any]) -> float:
    timestamp = record.get("Timestamp")
    seconds = parse_date(timestamp) if isinstance(timestamp, str) else None
    return math.nan if seconds is None else seconds


@functools.lru_cache(1 << 10)
def _actions_as_text(actions_json: bytes) -> tuple[str, ...]:
    """Rewrite a list of actions. It comes as JSON so that it can be cached, since most events repeat one."""
    # An action with no features is a space, as it is when it is read from the text format.
    return tuple(_as_text(action) or " " for action in orjson.loads(actions_json))


def _as_text(features: dict[str, Any]) -> str:
    """Rewrite an object of features as what follows the first bar in the text format."""
    return " |".join(_sections("", features))


def _sections(namespace: str, members: dict[str, Any] | list[Any]) -> list[str]:
    """Return a namespace with its features as text, and then the same for each namespace that is nested in it.

    An object or a list is a namespace. A key that starts with _ is no feature, except that `_text` holds words.
    """
    words: list[str] = []
    nested: list[str] = []
    for key, value in members.items() if isinstance(members, dict) else enumerate(members):
        name = _as_word(str(key))
        if name == "_text":
            words += map(_as_word, str(value).split())
        elif name.startswith("_") or value is None or value is False:
            continue
        elif isinstance(value, (dict, list)):
            nested += _sections(name if isinstance(members, dict) else namespace, value)
        elif isinstance(value, str):
            words.append(f"{name}={_as_word(value)}")
        elif value is True:
            words.append(name)
        else:
            words.append(f"{name}:{value}")
    if not words:
        return nested
    return [f"{namespace} {' '.join(words)}", *nested]


@functools.lru_cache(1 << 14)
def _as_word(text: str) -> str:
    return _RESERVED.sub("_", text)
