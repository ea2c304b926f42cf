"""Vowpal Wabbit's DSJSON, as decision services log it. Its features are read as those of the text format."""

import functools
import re
from typing import Any

import orjson

from dmtool.io import Batch, Schema
from dmtool.jobs.bandit.logs.events import Parsed
from dmtool.jobs.bandit.logs.vw import Choice, choice_among, lines_of, parse_examples

_RESERVED = re.compile(r"[\s|:]")


def is_dsjson(schema: Schema) -> bool:
    return schema.format == "jsonl" and {"_label_cost", "c"} <= set(schema.names or ())


def parse_dsjson(batch: Batch) -> Parsed:
    """A decision that is marked `_skipLearn` was never shown, so it is no event."""
    batch.keep(batch.texts(next(iter(batch.schema.named("_skipLearn")), None)).lengths != len("true"))
    return parse_examples(batch, lines_of(batch), _example)


def _example(line: bytes) -> tuple[str, Choice]:
    record = orjson.loads(line)
    try:
        actions = _actions(orjson.dumps(record["c"]["_multi"]))
        shown = (
            record["_labelIndex"]
            if "_labelIndex" in record
            else (record.get("_label_Action") or record["a"][0]) - 1
        )
        propensity = record["_label_probability"] if "_label_probability" in record else record["p"][0]
        return _text(record["c"]), choice_among(
            actions, range(len(actions)).index(shown), float(record["_label_cost"]), float(propensity)
        )
    except (LookupError, TypeError, AttributeError, ValueError):
        raise ValueError(
            "expected _label_cost, _label_probability, and a _labelIndex into the actions of c._multi"
        ) from None


@functools.lru_cache(1 << 10)
def _actions(listed: bytes) -> tuple[str, ...]:
    """Events mostly share their actions."""
    return tuple(_text(action) or " " for action in orjson.loads(listed))


def _text(features: dict[str, Any]) -> str:
    return " |".join(_sections("", features))


def _sections(namespace: str, value: Any) -> list[str]:
    """An object or a list is a namespace. Keys that start with _ are no features, but for the words of `_text`."""
    words: list[str] = []
    inner: list[str] = []
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        name = _word(str(key))
        if name == "_text":
            words += map(_word, str(item).split())
        elif name.startswith("_") or item is None or item is False:
            continue
        elif isinstance(item, (dict, list)):
            inner += _sections(name if isinstance(value, dict) else namespace, item)
        elif isinstance(item, str):
            words.append(f"{name}={_word(item)}")
        else:
            words.append(name if item is True else f"{name}:{item}")
    return [f"{namespace} {' '.join(words)}"] * bool(words) + inner


@functools.lru_cache(1 << 14)
def _word(text: str) -> str:
    return _RESERVED.sub("_", text)
