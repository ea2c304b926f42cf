"""Reads any logs, once and in parallel, and numbers their arms and features throughout."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmtool.engine.base import Engine
from dmtool.errors import require
from dmtool.formats.inputs import Inputs
from dmtool.formats.jsonl import looks_like_json
from dmtool.formats.layout import find_layout
from dmtool.formats.lines import Ledger, Lines
from dmtool.formats.logs.fields import USUAL_NAMES, Fields
from dmtool.formats.logs.records import RecordReader
from dmtool.formats.logs.spaced import SpacedReader
from dmtool.formats.logs.tables import Plan, plan_parquet, plan_text_table
from dmtool.formats.logs.vw import after_last_event, read_vw
from dmtool.formats.source import Source, open_source
from dmtool.formats.splits import Text
from dmtool.formats.strings import Numbering
from dmtool.kernels.policies import Events
from dmtool.storage import Array, Scratch, Shared, Stored

MAX_ARMS = 1_000_000
MAX_FEATURES = 2048


@dataclass(frozen=True)
class Block:
    first: int
    events: Shared[Events]
    arm_of: Stored  # These two turn the block's own numbers into the log's.
    feature_of: Stored


@dataclass(frozen=True)
class Log:
    blocks: list[Block]
    count: int
    skipped: int
    arms: list[str]
    features: list[str]
    articles: dict[str, dict[str, float]]  # Their features, where the log itself has them.
    has_propensities: bool
    width: int | None
    note: str | None

    @property
    def has_pools(self) -> bool:
        return bool(self.blocks[0].events.load().pools[0] >= 0)

    def __iter__(self) -> Iterator[tuple[int, Events, Array, Array]]:
        for block in self.blocks:
            events, arm_of = block.events.load(), block.arm_of.load()
            if events.pools.min() < 0:
                events, arm_of = with_all_arms(events, arm_of, len(self.arms))
            yield block.first, events, arm_of, block.feature_of.load()


def with_all_arms(events: Events, arm_of: Array, arms: int) -> tuple[Events, Array]:
    """Gives every arm as the pool of the events that have none."""
    filled = events._replace(
        pools=np.where(events.pools < 0, np.int32(len(events.pool_offsets) - 1), events.pools),
        pool_offsets=np.append(events.pool_offsets, events.pool_offsets[-1] + arms),
        pool_arms=np.append(events.pool_arms, len(arm_of) + np.arange(arms, dtype=np.int32)),
    )
    return filled, np.append(arm_of, np.arange(arms, dtype=np.int32))


def read_log(
    engine: Engine, inputs: Inputs, fields: Fields, arms: Sequence[str] = (), features: Sequence[str] = ()
) -> Log:
    """Known arms and features keep their numbers."""
    arm_numbers, feature_numbers = (
        Numbering(zip(known, range(len(known)), strict=True)) for known in (arms, features)
    )
    fields = replace(fields, known_features=features)
    ledger, blocks, count, with_propensity, width, note = Ledger(inputs.skip_bad), [], 0, 0, None, None
    articles: dict[str, dict[str, float]] = {}
    for path in inputs.paths:
        with open_source(path) as source:
            plan = _plan(source, inputs, fields, engine.scratch)
            note = note or plan.note
            for part in (
                part
                for parts in engine.map(plan.read, plan.tasks, f"Reading {source.name}")
                for part in parts
            ):
                ledger.add(part.tally)
                if not part.count:
                    continue
                width = width or part.width
                require(
                    part.width in (None, width),
                    f"{source.name}: users have both {width} and {part.width} features",
                )
                own = (
                    np.array([arm_numbers[arm] for arm in part.arms], np.int32),
                    np.array([feature_numbers[f] for f in part.features], np.int32),
                )
                blocks.append(Block(count, part.events, *engine.scratch.store(*own)))
                count, with_propensity = count + part.count, with_propensity + part.with_propensity
                articles |= {
                    arm: found
                    for arm, found in part.articles.items()
                    if len(found) > len(articles.get(arm, ()))
                }
                _check_sizes(arm_numbers, feature_numbers)
    ledger.close(count)
    require(count, f"{', '.join(inputs.paths)}: no events")
    require(with_propensity in (0, count), f"only {with_propensity:,} of {count:,} events have a propensity")
    return Log(
        blocks,
        count,
        ledger.skipped,
        list(arm_numbers),
        list(feature_numbers),
        articles,
        bool(with_propensity),
        width,
        note,
    )


def _check_sizes(arms: Numbering, features: Numbering) -> None:
    require(len(arms) <= MAX_ARMS, f"the log has more than the limit of {MAX_ARMS:,} articles")
    require(
        len(features) <= MAX_FEATURES,
        f"the log has more than the limit of {MAX_FEATURES:,} features, such as {next(reversed(features), '')!r}; "
        "each category counts as one, and --columns picks fewer",
    )


def _plan(source: Source, inputs: Inputs, fields: Fields, scratch: Scratch) -> Plan:
    kind = inputs.format or _kind(source, inputs.encoding)
    if kind == "parquet":
        return plan_parquet(source, fields, scratch)
    if kind == "vw":
        return Plan(partial(read_vw, scratch), Text(source, inputs, scratch, after_last_event).splits())
    text = Text(source, inputs, scratch)
    if kind == "jsonl":
        return Plan(partial(RecordReader(fields).read, scratch), text.splits())
    if kind in (None, "csv"):
        layout = find_layout(text, inputs)
        is_named = fields.action or {name.lower() for name in layout.names or ()} & {
            *USUAL_NAMES["action"],
            *USUAL_NAMES["reward"],
        }
        has_spread_pool = any(
            re.fullmatch(r"pool.?(id.?)?(\d+|\.\.\.|…)", name.lower()) for name in layout.names or ()
        )
        if (
            kind
            or (is_named and not has_spread_pool)
            or (layout.names and layout.separator != " " and not has_spread_pool)
        ):
            return plan_text_table(text, layout, fields, scratch)
    require(1 <= fields.user_features <= MAX_FEATURES, f"--user-features must be from 1 to {MAX_FEATURES:,}")
    reader, titles = SpacedReader.for_lines(
        Lines(text.first), 0 if kind in ("r6a", "r6b") else fields.user_features
    )
    return Plan(partial(reader.read, scratch), text.splits(titles))


def _kind(source: Source, encoding: str) -> str | None:
    """None for a text table or the course's layout."""
    if source.is_parquet:
        return "parquet"
    head = source.head.decode(encoding, "ignore").lstrip("\ufeff")
    if looks_like_json(head):
        return "jsonl"
    if re.search(r"^\d+[ \t]+\S+[ \t]+\S+[ \t]*\|[uU]ser", head, re.MULTILINE):
        return "r6a"
    return "vw" if re.search(r"^(shared[ \t]*\||\S*:\S+:[\d.eE-]+[ \t]+\S*\|)", head, re.MULTILINE) else None
