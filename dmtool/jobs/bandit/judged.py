"""Each kind of policy, as the scoring of a log sees it: how likely it was to pick each event's article."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from dmtool.engine import Array, Stored, StoredObject
from dmtool.jobs.bandit.kernels.play import CHOOSE, MATCHES_ONLY, NEVER
from dmtool.jobs.bandit.logs.log import Chunk, Part
from dmtool.jobs.bandit.policy import Policy
from dmtool.jobs.bandit.reward_model import RewardModel


class Picks(NamedTuple):
    shares: Array  # The policy's chance of picking the shown article.
    matches: Array  # The same, or one draw from it.
    arms: Array | None = None  # Its choices, where they are known.
    is_uniform: bool = False

    def expected(self, model: RewardModel, chunk: Chunk) -> tuple[Array, Array]:
        """The model's rewards for the shown articles, and for the policy's choices."""
        if self.arms is None and not self.is_uniform:  # Then only the user can be modelled.
            return (for_any := model.of_arms(chunk, np.full(len(chunk), -1))), for_any
        of_choices = model.of_pools(chunk) if self.arms is None else model.of_arms(chunk, self.arms)
        return model.of_arms(chunk, chunk.shown), of_choices


class Judged(Protocol):
    def picks(self, part: Part, chunk: Chunk) -> Picks: ...


@dataclass(frozen=True)
class Replayed:
    """A policy that has been through the log, once or more."""

    matches: StoredObject[
        dict[int, list[Stored]]
    ]  # For each part, by its first event: the places of all runs' matches.
    runs: int

    def picks(self, part: Part, chunk: Chunk) -> Picks:
        places = np.concatenate(list(Stored.load_all(self.matches.load()[part.first])))
        return Picks(shares := np.bincount(places, minlength=len(chunk)) / self.runs, shares)


@dataclass(frozen=True)
class Chosen:
    """A fixed policy whose choices are a column of the parts."""

    name: str

    def picks(self, part: Part, chunk: Chunk) -> Picks:
        arms = part.targets[self.name].load()
        return Picks(is_match := arms == chunk.shown, is_match, arms)


@dataclass(frozen=True)
class Chances:
    """A fixed policy whose probability for the shown article is a column of the parts."""

    name: str

    def picks(self, part: Part, chunk: Chunk) -> Picks:
        return Picks(shares := part.targets[self.name].load(), shares)


@dataclass(frozen=True)
class Frozen:
    """A policy that learns no more, with its numbers for the log's arms and features."""

    shared: StoredObject[tuple[Policy, Array, Array]]

    def picks(self, part: Part, chunk: Chunk) -> Picks:
        chosen, arms = self.play(chunk, CHOOSE)
        log_numbers = np.full(arms.max() + 2, -1)  # The last is for no choice.
        log_numbers[arms] = np.arange(len(arms))
        return Picks(is_match := log_numbers[chosen] == chunk.shown, is_match, log_numbers[chosen])

    def play(self, chunk: Chunk, mode: int) -> tuple[Array, Array]:
        (policy, arms, features), order = self.shared.load_private(), np.arange(len(chunk))
        translation = policy.scaling.translation(arms[chunk.arm_of], features[chunk.feature_of])
        return policy.play(chunk.events, translation, order, chunk.first + order, mode, NEVER), arms


@dataclass(frozen=True)
class Random(Frozen):
    """Where the log is not uniform, its exact chances weigh the events, which beats its draws."""

    is_exact: bool

    def picks(self, part: Part, chunk: Chunk) -> Picks:
        is_match = self.play(chunk, MATCHES_ONLY)[0] == chunk.shown
        return Picks(1 / chunk.pools.sizes.clip(1) if self.is_exact else is_match, is_match, None, True)
