"""The charts in the reports of `replay` and `tune`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.bandit.estimates import Estimate
from dmtool.jobs.bandit.periods import running_click_rate
from dmtool.jobs.bandit.tune import Trial
from dmtool.report import ACCENT, MUTED, Page

VERDICT_COLOURS = {"best": "#ea580c", "tied": ACCENT, "worse": MUTED}

# A policy's name may be a long path, and its end says the most.
MAX_LABEL_LENGTH = 16


def draw_policies(page: Page, estimates: Sequence[Estimate]) -> None:
    """Draw each policy's click rate with its interval."""
    # An unknown rate becomes NaN, which is not drawn.
    rate, low, high = np.array(
        [(policy.ctr, policy.ctr_low, policy.ctr_high) for policy in estimates], float
    ).T
    rows = range(len(estimates))
    with page.chart(
        "Click rate by policy",
        "Each bar is a 95% interval.",
        x_label="click rate",
        y_label="policy",
        height=1.4 + len(estimates) / 3,
    ) as axes:
        axes.errorbar(rate, rows, xerr=(rate - low, high - rate), fmt="o", capsize=3)
        axes.set_yticks(rows, [estimate.policy[-MAX_LABEL_LENGTH:] for estimate in estimates])
        axes.set_ylim(len(estimates) - 0.5, -0.5)


def draw_alphas(page: Page, trials: Sequence[Trial], *, is_decisive: bool) -> None:
    """Draw each alpha's click rate with its interval. Unless the log is decisive, none is marked as the best."""
    if not is_decisive:
        trials = [replace(trial, verdict="tied") for trial in trials]
    with page.chart(
        "Click rate by alpha",
        "Each bar is a 95% interval. The log cannot tell tied alphas apart.",
        x_label="alpha",
        y_label="click rate",
    ) as axes:
        for verdict, colour in VERDICT_COLOURS.items():
            points = [
                (trial.alpha, trial.ctr, trial.ctr_low, trial.ctr_high)
                for trial in trials
                if trial.verdict == verdict
            ]
            if points:
                alpha, rate, low, high = np.array(points, float).T
                errors = ((rate - low).clip(0), (high - rate).clip(0))
                axes.errorbar(alpha, rate, errors, fmt="o", color=colour, capsize=3, label=verdict)
        axes.legend()


def draw_rates_over_time(page: Page, n_events: int, periods_by_policy: Mapping[str, Array]) -> None:
    """Draw each policy's click rate so far, against the number of events."""
    with page.chart(
        "Click rate over time",
        "A learner's rises as it learns. The first events are too few to tell.",
        x_label="events replayed",
        y_label="click rate so far",
    ) as axes:
        for name, periods in periods_by_policy.items():
            rates = running_click_rate(periods)
            period_ends = np.linspace(0, n_events, len(rates) + 1)[1:]
            # Without the space, Matplotlib would hide the label of a file whose name starts with an underscore.
            axes.plot(period_ends, rates, label=f" {name}")
        axes.legend()
