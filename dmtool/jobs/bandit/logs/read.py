"""Reads any logs, once and in parallel, and numbers their arms and features throughout."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored
from dmtool.errors import require
from dmtool.io import (
    Batch,
    Expected,
    Input,
    Mapper,
    Numbering,
    Reading,
    Request,
    Split,
    by_batch,
    scan,
    split_inputs,
)
from dmtool.io.scan import name_of
from dmtool.jobs.bandit.kernels.policies import Events
from dmtool.jobs.bandit.logs.events import only_good, reject_faults, with_all_arms
from dmtool.jobs.bandit.logs.fields import USUAL_NAMES, Roles, find_roles
from dmtool.jobs.bandit.logs.spaced import parse_spaced
from dmtool.jobs.bandit.logs.tables import parse_table, request_for
from dmtool.jobs.bandit.logs.vw import parse_vw
from dmtool.jobs.bandit.settings import Fields
from dmtool.options import Options

MAX_ARMS = 1_000_000
MAX_FEATURES = 2048


@dataclass(frozen=True)
class Block:
    """One batch's events, numbered by its own lists of arms and features."""

    events: list[Stored]
    arms: list[str]
    features: list[str]
    width: int | None
    articles: dict[str, dict[str, float]]
    with_propensity: int

    def __len__(self) -> int:
        return len(self.events[0])


@dataclass(frozen=True)
class Log:
    blocks: list[
        tuple[list[Stored], Array, Array]
    ]  # Events, and the log's number for each of their arms and features.
    count: int
    skipped: int
    arms: list[str]
    features: list[str]
    articles: dict[str, dict[str, float]]  # Their features, where the log itself has them.
    has_propensities: bool
    width: int | None
    reading: Reading

    @property
    def has_pools(self) -> bool:
        return bool(Events._make(Stored.load_all(self.blocks[0][0])).pools[0] >= 0)

    def __iter__(self) -> Iterator[tuple[int, Events, Array, Array]]:
        first = 0
        for stored, arm_of, feature_of in self.blocks:
            events = Events._make(Stored.load_all(stored))
            if events.pools.min() < 0:
                events, arm_of = with_all_arms(events, arm_of, len(self.arms))
            yield first, events, arm_of, feature_of
            first += len(events.shown)


def read_log(
    engine: Engine,
    inputs: Input,
    options: Options,
    fields: Fields,
    arms: Sequence[str] = (),
    features: Sequence[str] = (),
) -> Log:
    """Known arms and features keep their numbers."""
    roles_found = []

    def plan(split: Split) -> Mapper[Block]:
        schema, request = split.schema, Request()
        if schema.format == "course":
            require(
                1 <= fields.user_features <= MAX_FEATURES,
                f"--user-features must be from 1 to {MAX_FEATURES:,}",
            )
        elif schema.format in ("csv", "parquet") or schema.width:
            roles = find_roles(schema, fields, features)
            request = request_for(schema, roles)
            roles_found.append(roles.by_column())
        return by_batch(request, partial(_block, engine.scratch, request, fields, features))

    expected = Expected(
        "events", options, (*USUAL_NAMES["action"], *USUAL_NAMES["reward"]), bool(fields.action)
    )
    found = scan(engine, split_inputs(engine, inputs, expected), plan, options.skip_bad, "Reading")
    parts, count = list(filter(len, found.parts)), sum(map(len, found.parts))
    require(count, f"{name_of(inputs)}: no events")
    with_propensity, widths = (
        sum(part.with_propensity for part in parts),
        {part.width for part in parts} - {None},
    )
    require(with_propensity in (0, count), f"only {with_propensity:,} of {count:,} events have a propensity")
    require(len(widths) < 2, f"{name_of(inputs)}: users have both {' and '.join(map(str, widths))} features")

    arm_numbers, feature_numbers = (
        Numbering(zip(known, range(len(known)), strict=True)) for known in (arms, features)
    )
    blocks = [(part.events, arm_numbers.of(part.arms), feature_numbers.of(part.features)) for part in parts]
    _check_sizes(list(arm_numbers), list(feature_numbers))
    articles: dict[str, dict[str, float]] = {}
    for part in parts:
        articles |= {
            arm: known for arm, known in part.articles.items() if len(known) > len(articles.get(arm, ()))
        }
    names = list(arm_numbers), list(feature_numbers)
    return Log(
        blocks,
        count,
        found.skipped,
        *names,
        articles,
        bool(with_propensity),
        next(iter(widths), None),
        found.reading(next(iter(roles_found), {})),
    )


def _block(
    scratch: Scratch, request: Request, fields: Fields, known_features: Sequence[str], batch: Batch
) -> Block:
    if batch.schema.format == "vw":
        parsed = parse_vw(batch)
    elif batch.schema.format in ("course", "yahoo"):
        parsed = parse_spaced(batch, fields.user_features)
    else:  # A batch of JSON may have more keys than the sniffer saw.
        roles = (
            find_roles(batch.schema, fields, known_features) if len(batch) else Roles((), {}, [], frozenset())
        )
        parsed = parse_table(batch, request, roles)
    reject_faults(batch, parsed)
    parsed = only_good(parsed, batch.is_good)
    _check_sizes(parsed.arms, parsed.features)
    with_propensity = int(np.isfinite(parsed.events.propensities).sum())
    return Block(
        scratch.store(*parsed.events),
        parsed.arms,
        parsed.features,
        parsed.width,
        parsed.articles,
        with_propensity,
    )


def _check_sizes(arms: list[str], features: list[str]) -> None:
    require(len(arms) <= MAX_ARMS, f"the log has more than the limit of {MAX_ARMS:,} articles")
    require(
        len(features) <= MAX_FEATURES,
        f"the log has more than the limit of {MAX_FEATURES:,} features, such as {''.join(features[-1:])!r}; "
        "each category counts as one, and --columns picks fewer",
    )
