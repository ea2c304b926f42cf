"""Requests that were served get their rewards from feedback with the same id."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, StoredObject
from dmtool.errors import require
from dmtool.jobs.bandit.kernels.users import Events
from dmtool.jobs.bandit.logs.events import Parsed, only_good
from dmtool.jobs.bandit.logs.fields import no_column

FEW_ZEROS = 0.1


@dataclass(frozen=True)
class Block:
    """One batch in scratch."""

    names: Parsed  # Without its arrays.
    events: list[Stored]
    ids: Stored | None
    targets: dict[str, Stored]
    with_propensity: int
    waiting: int  # Events that have no reward yet.
    lacks_pools: bool
    feedback: list[Stored] = field(default_factory=list)  # The ids and rewards of records that have no more.

    @classmethod
    def of(cls, scratch: Scratch, parsed: Parsed) -> "Block":
        events = parsed.events
        return cls(
            replace(parsed, events=Events._make(array[:0].copy() for array in events), ids=None, targets={}),
            scratch.store(*events),
            None if parsed.ids is None else scratch.store(parsed.ids)[0],
            {name: scratch.store(values)[0] for name, values in parsed.targets.items()},
            int(np.isfinite(events.propensities).sum()),
            int(np.isnan(events.rewards).sum()),
            bool((events.pools < 0).any()),
        )

    @property
    def count(self) -> int:
        return len(self.events[0])

    def __len__(self) -> int:
        return self.count + sum(map(len, self.feedback[:1]))

    def load(self) -> Parsed:
        events, targets = (
            Events._make(Stored.load_all(self.events)),
            {k: v.load() for k, v in self.targets.items()},
        )
        return replace(
            self.names, events=events, ids=None if self.ids is None else self.ids.load(), targets=targets
        )


@dataclass(frozen=True)
class _Answers:
    ids: Array  # Of the requests, ascending.
    rewards: Array  # NaN leaves one out.
    have_propensities: bool

    def places(self, ids: Array) -> Array:
        """-1 for an id that no request has."""
        places = self.ids.searchsorted(ids)
        return (
            np.where(np.append(self.ids, np.uint64(0))[places] == ids, places, -1)
            if len(self.ids)
            else places - 1
        )


def join_feedback(
    engine: Engine, blocks: Sequence[Block], name: str, skip_bad: bool
) -> tuple[list[Block], int, list[str]]:
    """The blocks that have events, all with rewards; the number of records left out; and notes."""
    if not any(block.waiting or block.feedback for block in blocks):
        return [block for block in blocks if block.count], 0, []
    records = [
        (block.ids.load(), Events._make(block.events).rewards.load())  # type: ignore[attr-defined]
        for block in blocks
        if block.ids is not None
    ]
    bare = [tuple(Stored.load_all(block.feedback)) for block in blocks if block.feedback]
    ids, rewards = map(np.concatenate, zip(*records, *bare, strict=True))
    is_waiting, bare_count = np.isnan(rewards), sum(len(each[0]) for each in bare)
    answers = _Answers(
        np.sort(ids[is_waiting]),
        np.full(is_waiting.sum(), np.nan),
        any(b.waiting and b.with_propensity for b in blocks),
    )
    places = np.where(is_waiting, -1, answers.places(ids))
    answers.rewards[places[places >= 0]] = rewards[
        places >= 0
    ]  # Of several for one request, the last counts.
    unanswered = np.isnan(answers.rewards)

    has_feedback, has_events = (places >= 0).any(), (~is_waiting).sum() > bare_count
    if not has_feedback and not (skip_bad and has_events):
        require(
            not bare,
            f"{name}: no reward has the id of a request"
            + "; give the log of `recommend --log` too, or --action-column" * (not len(answers.ids)),
        )
        lacking = f"{name}: {len(answers.ids):,} events have no reward (--skip-bad skips such records)"
        require(False, lacking if has_events else f"{no_column(name, 'reward')}, or add a file of feedback")
    require(not has_feedback or np.diff(answers.ids).all(), f"{name}: several requests have the same id")
    notes = []
    if has_feedback and unanswered.any():
        # Feedback with hardly any zeros is a list of the clicks. Else a request without any is not yet settled.
        is_only_clicks = np.mean(answers.rewards[~unanswered] == 0) < FEW_ZEROS
        answers.rewards[unanswered] = 0 if is_only_clicks else np.nan
        outcome = (
            "count as no click" if is_only_clicks else "are left out, since the feedback reports misses too"
        )
        notes.append(f"{unanswered.sum():,} requests have no feedback, and {outcome}.")
    join = partial(_joined, engine.scratch, engine.scratch.store_object(answers))
    joined = [block for block in engine.map(join, [block for block in blocks if block.count]) if block.count]
    skipped = sum(map(len, blocks)) - sum(map(len, joined)) - int((places >= 0).sum())
    strays = skipped - int(np.isnan(answers.rewards).sum())
    return joined, skipped, notes + [f"Left out {strays:,} rewards whose ids no request has."] * bool(strays)


def _joined(scratch: Scratch, shared: StoredObject[_Answers], block: Block) -> Block:
    """A record that repeats a request's article beside its reward is feedback too."""
    answers, parsed = shared.load(), block.load()
    if parsed.ids is None:
        return block
    places, rewards = answers.places(parsed.ids), parsed.events.rewards.copy()
    rewards[places >= 0] = np.where(
        np.isnan(rewards[places >= 0]), answers.rewards[places[places >= 0]], np.nan
    )
    if answers.have_propensities:  # Then it is none of the log's, even if its request is not there.
        rewards[(parsed.ids != 0) & np.isnan(parsed.events.propensities)] = np.nan
    return Block.of(
        scratch,
        only_good(replace(parsed, events=parsed.events._replace(rewards=rewards)), ~np.isnan(rewards)),
    )
