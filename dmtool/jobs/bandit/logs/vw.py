"""Parses Vowpal Wabbit's two text formats for contextual bandits.

With --cb, an example is one line: `action:cost:probability | features`. With --cb_adf it is a line of shared
features, a line for each action, of which the shown one has the label, and a blank line. The reward is minus the cost.

Here an *action* is the text of an arm's features. Logs repeat their lines a great deal, so most functions are cached.
"""

import functools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dmtool.engine import offsets_of
from dmtool.io import Batch, Numbering
from dmtool.jobs.bandit.kernels.events import NO_WEIGHTS
from dmtool.jobs.bandit.logs.encoder import RawFeatures, category_feature
from dmtool.jobs.bandit.logs.events import NO_POOL, ParsedBatch, make_events, reward_for
from dmtool.kernels.text import CR, LF

_SHARED_LINE = re.compile(rb"\s*shared[^|\r\n]*\|?([^\r\n]*)[\r\n]*")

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


# Such a function takes an example's text, and returns the text of its context and its decision. It raises ValueError
# for a bad example.
ExampleParser = Callable[[bytes], tuple[str, Decision]]


def parse_cb(batch: Batch, *, has_tags: bool) -> ParsedBatch:
    """Parse the format of --cb, in which an action is only a number, and has no features.

    `has_tags` says whether a word that touches the bar is a tag, which names the example, or else an action.
    """
    batch.drop_bad()
    parse_example = functools.partial(_parse_cb_example, has_tags=has_tags)
    return parse_examples(batch, lines_of(batch), parse_example, actions_have_features=False)


def parse_cb_adf(batch: Batch) -> ParsedBatch:
    """Parse the format of --cb_adf, in which each action has features."""
    return parse_examples(batch, _join_example_lines(batch), _parse_adf_example, actions_have_features=True)


def parse_examples(
    batch: Batch, examples: Iterable[bytes], parse_example: ExampleParser, *, actions_have_features: bool
) -> ParsedBatch:
    """Turn the text of each of the batch's records into an event, and drop the bad records from the batch."""
    arms = Numbering()
    feature_names = Numbering()
    pools = _PoolIndex()
    faults: dict[int, str] = {}
    # The next three have an entry for each distinct decision, and `decision_codes` says which each event has.
    decisions: list[Decision] = []
    shown: list[int] = []
    pool_codes: list[int] = []
    code_of_decision: dict[int, int] = {}
    decision_codes: list[int] = []
    context_sizes: list[int] = []
    features: list[int] = []
    values: list[float] = []

    for record, text in enumerate(examples):
        try:
            context_text, decision = parse_example(text)
        except ValueError as error:
            faults[record] = str(error)
            continue
        # The parsers are cached, so equal decisions are mostly one object. That is far quicker to look up than a pool.
        code = code_of_decision.setdefault(id(decision), len(decisions))
        if code == len(decisions):
            pool_arms, pool_code = pools[decision.pool]
            shown_arm = pool_arms[decision.pool.index(decision.shown)] if pool_arms else decision.shown
            decisions.append(decision)
            shown.append(arms[shown_arm])
            pool_codes.append(pool_code)
        decision_codes.append(code)

        context = _parse_features(context_text)
        context_sizes.append(len(context))
        features += map(feature_names.__getitem__, context)
        values += context.values()
    batch.reject(np.array(list(faults), int), faults.__getitem__)
    batch.drop_bad()

    weights = [decision.weight for decision in decisions]
    of_event = np.array(decision_codes, int)
    events = make_events(
        times=np.array([decision.time for decision in decisions])[of_event],
        shown=np.array(shown)[of_event],
        rewards=np.array([decision.reward for decision in decisions])[of_event],
        propensities=np.array([decision.propensity for decision in decisions])[of_event],
        pool_codes=np.array(pool_codes)[of_event],
        pool_offsets=offsets_of([len(pool) for pool in pools.codes]),
        pool_arms=[arms[arm] for pool in pools.codes for arm in pool],
        feature_offsets=offsets_of(context_sizes),
        features=features,
        values=values,
        weights=np.array(weights)[of_event] if max(weights, default=1) > 1 else NO_WEIGHTS,
    )
    arm_features = {}
    if actions_have_features:
        arm_features = {arm: _parse_features(pools.first_actions[arm]) for arm in arms}
    return ParsedBatch(events, list(arms), RawFeatures(list(feature_names)), arm_features=arm_features)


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


def lines_of(batch: Batch) -> list[bytes]:
    """Return the text of each of the batch's records."""
    records = batch.records
    text = records.data.tobytes()
    return [
        text[start:end] for start, end in zip(records.starts.tolist(), records.ends.tolist(), strict=True)
    ]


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


def _parse_cb_example(line: bytes, *, has_tags: bool) -> tuple[str, Decision]:
    head, bar, features = line.decode().partition("|")
    return features, _parse_cb_head(head if bar else "", has_tags=has_tags)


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


def _join_example_lines(batch: Batch) -> list[bytes]:
    """Return the text of each run of lines between blank ones, and keep only its first line as a record of the batch.

    A run with a line that could not be decoded is left out, since that line already counts as a bad record.
    """
    data, starts, ends = batch.records.spans
    # The batch has no blank lines, so a run starts wherever a line does not directly follow the one before it.
    break_sizes = np.where((data[ends] == CR) & (data[ends + 1] == LF), 2, 1)
    previous_ends = np.append(0, ends + break_sizes)[:-1]
    run_of_line = np.cumsum(starts > previous_ends)

    is_comment = data[starts] == ord("#")
    is_in_bad_run = np.isin(run_of_line, run_of_line[~batch.is_good])
    lines = np.flatnonzero(~is_comment & ~is_in_bad_run)
    first_lines = lines[np.diff(run_of_line[lines], prepend=-1) != 0]
    last_lines = lines[np.diff(run_of_line[lines], append=-1) != 0]

    batch.keep(np.isin(np.arange(len(batch)), first_lines))
    text = data.tobytes()
    bounds = zip(starts[first_lines].tolist(), ends[last_lines].tolist(), strict=True)
    return [text[start:end] for start, end in bounds]


def _parse_adf_example(text: bytes) -> tuple[str, Decision]:
    shared = _SHARED_LINE.match(text)
    if shared is None:
        return "", _parse_action_lines(text)
    return shared[1].decode(), _parse_action_lines(text[shared.end() :])


@functools.lru_cache(1 << 10)
def _parse_action_lines(text: bytes) -> Decision:
    lines = [_parse_action_line(line) for line in text.splitlines() if line[:1] != b"#"]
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
    if head.lstrip().startswith("shared"):
        raise ValueError("expected a blank line before `shared`")

    action = " ".join(features.split())
    # A space after the bar matters, since without one the first word is a namespace.
    if features[:1].isspace() or not action:
        action = f" {action}"
    words = head.split()
    has_label = bool(words) and ":" in words[0]
    return (_parse_label(words[0]) if has_label else None), action


def _parse_label(label: str) -> CostLabel:
    numbers = [_number_or_nan(part) for part in label.split(":")[1:]]
    if len(numbers) != 2 or not all(map(math.isfinite, numbers)):
        raise ValueError(f"expected action:cost:probability, not {label[:40]!r}")
    return CostLabel(*numbers)


@functools.lru_cache(1 << 12)
def _parse_features(text: str) -> dict[str, float]:
    """Return the value of each feature, under the name `namespace^feature` that Vowpal Wabbit gives it.

    A namespace may have a factor, as in `|user:2`. A word in place of a value, as in `city:paris`, is a category.
    """
    features: dict[str, float] = {}
    for section in text.split("|"):
        words = section.split()
        prefix = ""
        factor = 1.0
        if words and not section[0].isspace():
            namespace, colon, spelled_factor = words.pop(0).partition(":")
            prefix = f"{namespace}^"
            if colon:
                factor = _number_or_nan(spelled_factor)
        for word in words:
            name, colon, spelled_value = word.partition(":")
            try:
                value = float(spelled_value) if colon else 1.0
            except ValueError:
                name = category_feature(name, spelled_value)
                value = 1.0
            name = prefix + name
            features[name] = features.get(name, 0.0) + factor * value
    return features


def _number_or_nan(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
