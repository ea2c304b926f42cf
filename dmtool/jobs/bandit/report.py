"""The charts of a bandit run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.bandit.estimates import Estimate
from dmtool.jobs.bandit.tune import Trial
from dmtool.report import ACCENT, MUTED, Page


def by_policy(page: Page, estimates: Sequence[Estimate]) -> None:
    with page.chart(
        "Click rate by policy",
        "Each bar is a 95% interval.",
        "click rate",
        "policy",
        1.4 + len(estimates) / 3,
    ) as axes:
        rate, low, high = np.array([(e.ctr, e.ctr_low, e.ctr_high) for e in estimates], float).T
        axes.errorbar(rate, range(len(rate)), xerr=(rate - low, high - rate), fmt="o", capsize=3)
        axes.set_yticks(range(len(rate)), [estimate.policy[-16:] for estimate in estimates])
        axes.set_ylim(len(rate) - 0.5, -0.5)


def by_alpha(page: Page, trials: Sequence[Trial], is_decisive: bool) -> None:
    trials = trials if is_decisive else [replace(trial, verdict="tied") for trial in trials]
    with page.chart(
        "Click rate by alpha",
        "Each bar is a 95% interval. The log cannot tell tied alphas apart.",
        "alpha",
        "click rate",
    ) as axes:
        for verdict, colour in (("best", "#ea580c"), ("tied", ACCENT), ("worse", MUTED)):
            if found := [(t.alpha, t.ctr, t.ctr_low, t.ctr_high) for t in trials if t.verdict == verdict]:
                alpha, rate, low, high = np.array(found, float).T
                axes.errorbar(
                    alpha,
                    rate,
                    ((rate - low).clip(0), (high - rate).clip(0)),
                    fmt="o",
                    color=colour,
                    capsize=3,
                    label=verdict,
                )
        axes.legend()


def over_time(page: Page, events: int, periods: Mapping[str, Array]) -> None:
    with page.chart(
        "Click rate over time",
        "A learner's rises as it learns. The first events are too few to tell.",
        "events replayed",
        "click rate so far",
    ) as axes:
        for name, found in periods.items():
            rewards, weights = found.cumsum(axis=1)
            axes.plot(
                np.linspace(0, events, len(weights) + 1)[1:],
                rewards / np.where(weights, weights, np.nan),
                label=f" {name}",
            )
        axes.legend()
