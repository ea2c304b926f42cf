"""Parses Vowpal Wabbit's two text formats for contextual bandits.

With --cb, an example is one line: `action:cost:probability | features`. With --cb_adf it is a line of shared
features, a line for each action, of which the shown one has the label, and a blank line. The reward is minus the cost.

Here an *action* is the text of an arm's features. Logs repeat their labels and actions a great deal, so Python
parses each distinct one once. Contexts seldom repeat, and go to the kernels of vw_features.py.
"""

import functools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, offsets_of
from dmtool.io import Batch, Numbering, Strings
from dmtool.io.formats.lines import start_with_hash
from dmtool.jobs.bandit.kernels.events import NO_WEIGHTS
from dmtool.jobs.bandit.kernels.vw_words import find_bars
from dmtool.jobs.bandit.logs.encoder import RawFeatures
from dmtool.jobs.bandit.logs.events import NO_POOL, ParsedBatch, make_events, reward_for
from dmtool.jobs.bandit.logs.vw_features import features_by_name, number_or_nan, parse_features
from dmtool.kernels.text import CR, LF

# Words are parted by spaces and control characters, as they are in `find_words`.
_WORD = re.compile(r"[^\x00-\x20]+")

# This matches a feature that is an action's id, such as `id=7` or `article_id:7`.
_ID_FEATURE = re.compile(r"(?<=[ |])(?:(?:article|action|item|arm)_?)?id[=:_]([^ |]+)", re.IGNORECASE)


class CostLabel(NamedTuple):
    """The two numbers of `action:cost:probability`."""

    cost: float
    propensity: float


class Decision(NamedTuple):
    """What the logging policy did in one example.

    Attributes:
        shown: The action that it showed.
        reward: What that earned.
        propensity: The probability with which it chose that action.
        pool: The actions on offer. It is empty if all the log's were.
        weight: The number of visitors that the example stands for, since others like it were not logged.
        time: When it was made, or NaN.
    """

    shown: str
    reward: float
    propensity: float
    pool: tuple[str, ...]
    weight: float = 1.0
    time: float = math.nan


class Examples(NamedTuple):
    """The examples of a batch, with one for each of its records.

    Attributes:
        contexts: The text of each example's context.
        decisions: The distinct decisions. In place of a bad one stands what is wrong with it.
        decision_codes: Which of those each example has.
    """

    contexts: Strings
    decisions: Sequence[Decision | ValueError]
    decision_codes: Array


def parse_cb(batch: Batch, *, has_tags: bool) -> ParsedBatch:
    """Parse the format of --cb, in which an action is only a number, and has no features.

    `has_tags` says whether a word that touches the bar is a tag, which names the example, or else an action.
    """
    batch.drop_bad()
    heads, contexts = _split_at_bar(batch.records)
    # A line without a bar is not an example, whatever else it has.
    heads = replace(heads, ends=np.where(heads.ends < batch.records.ends, heads.ends, heads.starts))
    decisions, codes = _parse_distinct(heads, functools.partial(_parse_cb_head, has_tags=has_tags))
    return to_events(batch, Examples(contexts, decisions, codes), actions_have_features=False)


def parse_cb_adf(batch: Batch) -> ParsedBatch:
    """Parse the format of --cb_adf, in which each action has features."""
    examples = _join_example_lines(batch)
    first_lines = batch.records
    heads, features = _split_at_bar(first_lines)
    distinct_heads, head_codes = heads.categories()
    has_shared_line = np.array([_is_shared(head) for head in distinct_heads], bool)[head_codes]

    contexts = replace(features, ends=np.where(has_shared_line, features.ends, features.starts))
    action_lines = replace(examples, starts=np.where(has_shared_line, first_lines.ends, examples.starts))
    decisions, codes = _parse_distinct(action_lines, _parse_action_lines)
    return to_events(batch, Examples(contexts, decisions, codes), actions_have_features=True)


def to_events(batch: Batch, examples: Examples, *, actions_have_features: bool) -> ParsedBatch:
    """Turn each good example into an event, and drop the bad ones from the batch."""
    is_good_decision = np.array([isinstance(decision, Decision) for decision in examples.decisions], bool)
    is_good = is_good_decision[examples.decision_codes]
    batch.reject(~is_good, lambda record: str(examples.decisions[examples.decision_codes[record]]))
    batch.drop_bad()
    decisions = [decision for decision in examples.decisions if isinstance(decision, Decision)]
    # Among the good decisions, each one's place is the number of good ones before it.
    decision_of_event = offsets_of(is_good_decision)[examples.decision_codes[is_good]]

    arms = Numbering()
    pools = _PoolIndex()
    shown = []
    pool_codes = []
    for decision in decisions:
        pool_arms, pool_code = pools[decision.pool]
        # An example that lists no pool has no `pool_arms`, and names its arm directly.
        shown_arm = pool_arms[decision.pool.index(decision.shown)] if pool_arms else decision.shown
        shown.append(arms[shown_arm])
        pool_codes.append(pool_code)

    contexts, feature_names = parse_features(examples.contexts[is_good])
    weights = [decision.weight for decision in decisions]
    events = make_events(
        times=np.array([decision.time for decision in decisions])[decision_of_event],
        shown=np.array(shown)[decision_of_event],
        rewards=np.array([decision.reward for decision in decisions])[decision_of_event],
        propensities=np.array([decision.propensity for decision in decisions])[decision_of_event],
        pool_codes=np.array(pool_codes)[decision_of_event],
        pool_offsets=offsets_of([len(pool) for pool in pools.codes]),
        pool_arms=[arms[arm] for pool in pools.codes for arm in pool],
        feature_offsets=contexts.offsets,
        features=contexts.indices,
        values=contexts.values,
        weights=np.array(weights)[decision_of_event] if max(weights, default=1) > 1 else NO_WEIGHTS,
    )
    arm_features = {}
    if actions_have_features:
        first_actions = [pools.first_actions[arm] for arm in arms]
        arm_features = dict(zip(arms, features_by_name(first_actions), strict=True))
    return ParsedBatch(events, list(arms), RawFeatures(feature_names), arm_features=arm_features)


class _PoolIndex(dict[tuple[str, ...], tuple[tuple[str, ...], int]]):
    """Maps a pool of actions to the names of its arms, and to its number among the distinct pools of arms.

    Attributes:
        codes: The number of each distinct pool of arms, in the order in which they came.
        first_actions: For each arm, the action that it first appeared as. Later ones may have other features.
    """

    def __init__(self) -> None:
        super().__init__({(): ((), NO_POOL)})
        self.codes: dict[tuple[str, ...], int] = {}
        self.first_actions: dict[str, str] = {}

    def __missing__(self, actions: tuple[str, ...]) -> tuple[tuple[str, ...], int]:
        arms = tuple(map(arm_of_action, actions))
        if len(set(arms)) < len(actions):  # Then what looks like an id is not one.
            arms = actions
        for arm, action in zip(arms, actions, strict=True):
            self.first_actions.setdefault(arm, action)
        self[actions] = arms, self.codes.setdefault(arms, len(self.codes))
        return self[actions]


def decision_among(actions: Sequence[str], shown: int, label: CostLabel) -> Decision:
    """Return the decision for the action at the place `shown`. Actions with equal features differ by their places."""
    pool = tuple(actions)
    if len(set(pool)) < len(pool):
        pool = tuple(f"{action} |place {place}" for place, action in enumerate(pool))
    return Decision(pool[shown], reward_for(label.cost), label.propensity, pool)


def arm_of_action(action: str) -> str:
    """Name an action by the value of its feature `id`, so that its other features may change, or else by its text."""
    id_feature = _ID_FEATURE.search(action)
    return id_feature[1] if id_feature else action


def _split_at_bar(lines: Strings) -> tuple[Strings, Strings]:
    """Return what each line has before its first bar, and what it has after. A line without one is all head."""
    bars = find_bars(*lines.spans)
    return replace(lines, ends=bars), replace(lines, starts=np.minimum(bars + 1, lines.ends))


def _parse_distinct(
    texts: Strings, parse: Callable[[str], Decision]
) -> tuple[list[Decision | ValueError], Array]:
    """Return the decision or the fault of each distinct text, and which of those each text has."""
    distinct, codes = texts.categories()
    decisions: list[Decision | ValueError] = []
    for text in distinct:
        try:
            decisions.append(parse(text))
        except ValueError as fault:
            decisions.append(fault)
    return decisions, codes


@functools.lru_cache(1 << 14)
def _parse_cb_head(head: str, *, has_tags: bool) -> Decision:
    """Parse what stands before the bar. Something like `1 2:-1:0.5 3` also lists the actions on offer."""
    words = head.split()
    # A tag, which names the example, either touches the bar or starts with a quote.
    if has_tags and not head[-1:].isspace() and any(map(_is_label, words[:-1])):
        words.pop()
    words = [word for word in words if not word.startswith("'")]

    labels = list(filter(_is_label, words))
    if len(labels) != 1:
        raise ValueError("expected one action:cost:probability before a |")
    label = _parse_label(labels[0])
    pool = tuple(word.partition(":")[0] for word in words) if len(words) > 1 else ()
    return Decision(labels[0].partition(":")[0], reward_for(label.cost), label.propensity, pool)


def _is_label(word: str) -> bool:
    return word.count(":") == 2


def _is_shared(head: str) -> bool:
    return head.lstrip().startswith("shared")


def _join_example_lines(batch: Batch) -> Strings:
    """Return the text of each run of lines between blank ones, and keep only its first line as a record of the batch.

    A run with a line that could not be decoded is left out, since that line already counts as a bad record.
    """
    data, starts, ends = batch.records.spans
    # The batch has no blank lines, so a run starts wherever a line does not directly follow the one before it.
    break_sizes = np.where((data[ends] == CR) & (data[ends + 1] == LF), 2, 1)
    previous_ends = np.append(0, ends + break_sizes)[:-1]
    run_of_line = np.cumsum(starts > previous_ends)

    is_comment = start_with_hash(batch.records)
    is_in_bad_run = np.isin(run_of_line, run_of_line[~batch.is_good])
    lines = np.flatnonzero(~is_comment & ~is_in_bad_run)
    first_lines = lines[np.diff(run_of_line[lines], prepend=-1) != 0]
    last_lines = lines[np.diff(run_of_line[lines], append=-1) != 0]

    is_first_line = np.zeros(len(batch), bool)
    is_first_line[first_lines] = True
    batch.keep(is_first_line)
    return Strings(data, starts[first_lines], ends[last_lines])


@functools.lru_cache(1 << 10)
def _parse_action_lines(text: str) -> Decision:
    # The `splitlines` of a str would also split at characters that do not end a line of the file.
    lines = [_parse_action_line(line) for line in text.encode().splitlines() if line[:1] not in (b"", b"#")]
    labelled = [(place, label) for place, (label, _) in enumerate(lines) if label]
    if len(labelled) != 1:
        raise ValueError(f"{len(labelled)} actions have a label, and exactly one must")
    shown, label = labelled[0]
    return decision_among([action for _, action in lines], shown, label)


@functools.lru_cache(1 << 14)
def _parse_action_line(line: bytes) -> tuple[CostLabel | None, str]:
    """Return the line's label if it has one, and its action with single spaces."""
    head, bar, features = line.decode().partition("|")
    if not bar:
        raise ValueError("a line has no |")
    if _is_shared(head):
        raise ValueError("expected a blank line before `shared`")

    action = " ".join(_WORD.findall(features))
    # A space after the bar matters, since without one the first word is a namespace.
    if not _WORD.match(features):
        action = f" {action}"
    words = head.split()
    has_label = bool(words) and ":" in words[0]
    return (_parse_label(words[0]) if has_label else None), action


def _parse_label(label: str) -> CostLabel:
    numbers = [number_or_nan(part) for part in label.split(":")[1:]]
    if len(numbers) != 2 or not all(map(math.isfinite, numbers)):
        raise ValueError(f"expected action:cost:probability, not {label[:40]!r}")
    return CostLabel(*numbers)
