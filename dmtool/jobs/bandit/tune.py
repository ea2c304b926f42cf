"""Replays many alphas, and says which of them the log can tell apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dmtool.engine import Array
from dmtool.errors import require
from dmtool.jobs.bandit.estimates import Z
from dmtool.jobs.bandit.run import Replay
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
    repeats: int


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


def runs_for(settings: Settings, alphas: Sequence[float], repeats: int) -> list[Settings]:
    require(alphas, "give at least one alpha")
    require(
        settings.policy in LINEAR_POLICIES,
        f"tune needs one policy that has an alpha: {', '.join(LINEAR_POLICIES)}",
    )
    require(1 <= repeats <= 1000, "--repeats must be from 1 to 1,000")
    return [
        replace(settings, alpha=alpha, seed=(settings.seed + repeat) % 2**63)
        for alpha in alphas
        for repeat in range(repeats)
    ]


def compare(replays: list[Replay], alphas: Sequence[float]) -> Tuning:
    repeats = len(replays) // len(alphas)
    groups = {alpha: replays[place * repeats : (place + 1) * repeats] for place, alpha in enumerate(alphas)}
    trials = [_trial(alpha, group) for alpha, group in groups.items()]
    best = max(trials, key=lambda trial: -np.inf if trial.ctr is None else trial.ctr)
    trials = [replace(trial, verdict=_verdict(trial, best)) for trial in trials]
    verdicts = [trial.verdict for trial in trials]
    choice = Choice(
        None if best.ctr is None else best.alpha, verdicts.count("tied"), "worse" in verdicts, repeats
    )
    return Tuning(trials, best, choice, np.sum([run.periods for run in groups[best.alpha]], axis=0))


def _trial(alpha: float, group: list[Replay]) -> Trial:
    """Repeats see the same events, so they do not narrow the interval. Their disagreement widens it."""
    found = [run.estimate for run in group if run.estimate.ctr is not None]
    if not found:
        return Trial(alpha, 0, 0, None, None, None, None)
    table = np.array([(e.matches, e.clicks, e.ctr, e.ctr_low, e.ctr_high, e.lift) for e in found], float)
    matches, clicks, rate, low, high, lift = table.mean(axis=0).tolist()
    spread = Z * table[:, 2].std(ddof=1) / len(found) ** 0.5 if len(found) > 1 else 0
    low, high = (
        max(rate - np.hypot(rate - low, spread), table[:, 3].min()),
        min(rate + np.hypot(high - rate, spread), table[:, 4].max()),
    )
    matches, clicks = (int(count) if count.is_integer() else count for count in (matches, clicks))
    return Trial(alpha, matches, clicks, rate, float(low), float(high), None if np.isnan(lift) else lift)


def _verdict(trial: Trial, best: Trial) -> str:
    """Worse only if the intervals do not meet: a strict test, since the best of many is partly lucky."""
    if trial.ctr_high is None or best.ctr_low is None:
        return "tied"
    return "best" if trial is best else "worse" if trial.ctr_high < best.ctr_low else "tied"
