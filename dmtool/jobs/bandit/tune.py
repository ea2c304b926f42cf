"""Replays many alphas, and says which of them the log can tell apart."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dmtool.engine import Array
from dmtool.errors import require
from dmtool.jobs.bandit.run import Replays
from dmtool.jobs.bandit.settings import LINEAR_POLICIES, Settings


@dataclass(frozen=True)
class Trial:
    """Means over the repeats."""

    alpha: float
    matches: float
    clicks: float
    ctr: float | None
    ctr_low: float | None
    ctr_high: float | None
    lift: float | None
    verdict: str = "tied"


@dataclass(frozen=True)
class Choice:
    best_alpha: float | None
    tied: int  # Other alphas that the log cannot tell from the best.
    decisive: bool  # Whether it can tell any.


@dataclass(frozen=True)
class Tuning:
    trials: list[Trial]
    best: Trial
    choice: Choice
    periods: Array  # The best alpha's.

    def notes(self) -> list[str]:
        if len(self.trials) > 1 and not self.choice.decisive:
            return ["The log is too small to choose: it cannot tell any of these alphas from the best."]
        return [f"The log cannot tell {self.choice.tied} of the other alphas from the best."] * bool(
            self.choice.tied
        )


def candidates(settings: Settings, alphas: Sequence[float]) -> list[Settings]:
    require(alphas, "give at least one alpha")
    require(
        settings.policy in LINEAR_POLICIES,
        f"tune needs one policy that has an alpha: {', '.join(LINEAR_POLICIES)}",
    )
    return [replace(settings, alpha=alpha) for alpha in alphas]


def compare(replays: Replays, alphas: Sequence[float]) -> Tuning:
    found = replays.estimates
    top = int(np.argmax([-np.inf if estimate.ctr is None else estimate.ctr for estimate in found]))

    def verdict(place: int) -> str:
        """The best of many is partly lucky, so the test allows for every pair of alphas."""
        high, best_low = found[place].ctr_high, found[top].ctr_low
        if high is None or best_low is None:
            return "tied"
        if place == top:
            return "best"
        return (
            "worse"
            if high < best_low and replays.rates.differ(place, top, math.comb(len(found), 2))
            else "tied"
        )

    verdicts = list(map(verdict, range(len(found))))
    trials = [
        Trial(alpha, e.matches, e.clicks, e.ctr, e.ctr_low, e.ctr_high, e.lift, said)
        for alpha, e, said in zip(alphas, found, verdicts, strict=True)
    ]
    choice = Choice(
        None if found[top].ctr is None else alphas[top], verdicts.count("tied"), "worse" in verdicts
    )
    return Tuning(trials, trials[top], choice, replays.periods[top])
