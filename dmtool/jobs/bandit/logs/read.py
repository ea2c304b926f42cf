"""Reads any logs, once and in parallel, and numbers their arms and features throughout."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, offsets_of
from dmtool.errors import require
from dmtool.io import Batch, Expected, Input, Mapper, Numbering, Request, Split, by_batch, scan, split_inputs
from dmtool.io.scan import name_of
from dmtool.jobs.bandit.logs.dsjson import is_dsjson, parse_dsjson
from dmtool.jobs.bandit.logs.events import Parsed, only_good, reject_faults
from dmtool.jobs.bandit.logs.feedback import Block, join_feedback
from dmtool.jobs.bandit.logs.fields import USUAL_NAMES, Roles, find_roles, require_events
from dmtool.jobs.bandit.logs.log import UNKNOWN_ARM, Log, Part
from dmtool.jobs.bandit.logs.spaced import parse_spaced
from dmtool.jobs.bandit.logs.tables import parse_table, request_for
from dmtool.jobs.bandit.logs.vw import id_of, parse_cb, parse_vw
from dmtool.jobs.bandit.settings import Fields
from dmtool.options import Options

MAX_ARMS = 1_000_000
MAX_FEATURES = 2048


@dataclass(frozen=True)
class Wanted:
    fields: Fields
    known_features: Sequence[str] = ()  # A saved policy's.
    targets: Sequence[str] = ()  # The policies that are columns.


def read_log(engine: Engine, inputs: Input, options: Options, wanted: Wanted) -> Log:
    fields, roles_found = wanted.fields, []

    def plan(split: Split) -> Mapper[Block]:
        schema, request = split.schema, Request()
        is_table = schema.format in ("csv", "parquet", "jsonl") and not is_dsjson(schema)
        require(
            is_table or not wanted.targets,
            f"--policy {''.join(wanted.targets[:1])}: {schema.source} has no columns",
        )
        if schema.format == "course":
            require(
                1 <= fields.user_features <= MAX_FEATURES,
                f"--user-features must be from 1 to {MAX_FEATURES:,}",
            )
        elif is_table and (schema.width or schema.format != "jsonl"):
            roles = find_roles(schema, fields, wanted.known_features, wanted.targets)
            require_events(schema, roles)
            request = request_for(schema, roles)
            roles_found.append(roles.by_column())
        return by_batch(request, partial(_block, engine.scratch, request, wanted))

    expected = Expected(
        "events", options, (*USUAL_NAMES["action"], *USUAL_NAMES["reward"]), bool(fields.action)
    )
    found = scan(engine, split_inputs(engine, inputs, expected), plan, options.skip_bad, "Reading")
    blocks, unjoined, notes = join_feedback(engine, found.parts, name_of(inputs), options.skip_bad)
    count, with_propensity = (
        sum(block.count for block in blocks),
        sum(block.with_propensity for block in blocks),
    )
    require(count, f"{name_of(inputs)}: no events")
    require(with_propensity in (0, count), f"only {with_propensity:,} of {count:,} events have a propensity")
    widths = {block.names.width for block in blocks} - {None}
    require(len(widths) < 2, f"{name_of(inputs)}: users have both {' and '.join(map(str, widths))} features")

    arms, features, articles = Numbering(), Numbering(), dict[str, dict[str, float]]()
    maps = [(arms.of(block.names.arms), features.of(block.names.features)) for block in blocks]
    _check_sizes(list(arms), list(features))
    parts = []
    for block, first, numbers in zip(
        blocks, offsets_of([b.count for b in blocks]).tolist(), maps, strict=False
    ):
        targets = {
            name: _renumbered(engine.scratch, stored, block, arms) for name, stored in block.targets.items()
        }
        parts.append(Part(first, block.events, *numbers, len(arms) * block.lacks_pools, targets))
        articles |= {
            a: known for a, known in block.names.articles.items() if len(known) > len(articles.get(a, ()))
        }
    required = sorted(frozenset.intersection(*(block.names.required for block in blocks)))
    return Log(
        parts,
        found.skipped + unjoined,
        list(arms),
        list(features),
        required,
        articles,
        bool(with_propensity),
        next(iter(widths), None),
        found.reading(next(iter(roles_found), {})),
        notes,
    )


def known_as(log: Log, arms: Sequence[str]) -> list[str]:
    """The log's arms, as a policy names them. In version 1 that was the whole text of a Vowpal Wabbit action."""
    names = {id_of(arm): arm for arm in arms} if log.reading.schema.format == "vw" else {}
    return [names.get(arm, arm) for arm in log.arms]


def _renumbered(scratch: Scratch, target: Stored, block: Block, arms: Numbering) -> Stored:
    """A column of choices, by the log's numbers."""
    if target.dtype.kind == "f":
        return target
    numbers: Array = np.array([arms.get(name, UNKNOWN_ARM) for name in block.names.choices], np.int32)
    return scratch.store(numbers[target.load()])[0]


def _block(scratch: Scratch, request: Request, wanted: Wanted, batch: Batch) -> Block:
    parsed = _parse(batch, request, wanted)
    reject_faults(batch, parsed)
    is_feedback, feedback = batch.is_good & (parsed.events.shown < 0), []
    if parsed.ids is not None and is_feedback.any():
        feedback = scratch.store(parsed.ids[is_feedback], parsed.events.rewards[is_feedback])
    parsed = only_good(parsed, batch.is_good & ~is_feedback)
    _check_sizes(parsed.arms, parsed.features)
    return replace(Block.of(scratch, parsed), feedback=feedback)


def _parse(batch: Batch, request: Request, wanted: Wanted) -> Parsed:
    schema = batch.schema
    if schema.format in ("vw", "cb"):
        return parse_vw(batch) if schema.format == "vw" else parse_cb(batch)
    if schema.format in ("course", "yahoo"):
        return parse_spaced(batch, wanted.fields.user_features)
    if is_dsjson(schema):
        return parse_dsjson(batch)
    roles = Roles((), {}, [], frozenset())
    if len(batch):  # A batch of JSON may have more keys than the sniffer saw.
        roles = find_roles(schema, wanted.fields, wanted.known_features, wanted.targets)
    return parse_table(batch, request, roles)


def _check_sizes(arms: list[str], features: list[str]) -> None:
    require(len(arms) <= MAX_ARMS, f"the log has more than the limit of {MAX_ARMS:,} articles")
    require(
        len(features) <= MAX_FEATURES,
        f"the log has more than the limit of {MAX_FEATURES:,} features, such as {''.join(features[-1:])!r}; "
        "each category counts as one, and --columns picks fewer",
    )
