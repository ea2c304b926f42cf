"""What each command has to say for itself: its closing sentence, its figures, and any charts."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from dmtool.jobs.bandit.estimates import Estimate
from dmtool.jobs.bandit.logs.log import Log
from dmtool.jobs.bandit.run import PolicyResults
from dmtool.jobs.bandit.serve import Served
from dmtool.jobs.bandit.settings import Settings
from dmtool.jobs.bandit.simulate import Simulated
from dmtool.jobs.bandit.tune import RankedAlphas
from dmtool.outcome import Outcome
from dmtool.wording import counted

if TYPE_CHECKING:
    from dmtool.report import Page


def evaluation_outcome(results: PolicyResults, policies: Sequence[Settings]) -> Outcome:
    """Return the outcome for the policies that the user listed. It leads with the first of them."""
    estimates = results.estimates

    def draw(page: "Page") -> None:
        from dmtool.jobs.bandit import report  # Matplotlib is slow to import.

        report.draw_policies(page, estimates)
        periods = dict(zip((estimate.policy for estimate in estimates), results.periods, strict=True))
        report.draw_rates_over_time(page, results.summary.events, periods)

    epsilons = [settings.epsilon for settings in policies if settings.policy == "egreedy"]
    return Outcome.of(
        _verdict_on(estimates[0], results.summary.baseline),
        results.summary,
        estimates[0],
        {"alpha": policies[0].alpha, "epsilon": epsilons[0] if epsilons else None},
        {"policies": [asdict(estimate) for estimate in estimates]},
        notes=results.notes,
        read_as={"log": results.reading},
        draw=draw,
    )


def tuning_outcome(results: PolicyResults, ranked: RankedAlphas, policy: str) -> Outcome:
    """Return the outcome of tuning this policy's alpha."""
    best = ranked.best
    choice = ranked.choice

    def draw(page: "Page") -> None:
        from dmtool.jobs.bandit import report  # Matplotlib is slow to import.

        report.draw_alphas(page, ranked.trials, is_decisive=choice.decisive)
        periods = {f"alpha {best.alpha}": results.periods[ranked.trials.index(best)]}
        report.draw_rates_over_time(page, results.summary.events, periods)

    notes = list(results.notes)
    if choice.decisive or len(ranked.trials) == 1:
        sentence = f"Alpha {best.alpha:g} is the best, with a click rate of {best.ctr or 0:.4g}."
        if choice.tied:
            notes.append(f"The log cannot tell {choice.tied} of the other alphas from the best.")
    else:
        sentence = "No alpha is clearly the best."
        notes.append("The log is too small to choose: it cannot tell any of these alphas from the best.")

    return Outcome.of(
        sentence,
        results.summary,
        {"policy": policy},
        choice,
        asdict(best) | {"verdict": None},  # The choice says more than the best trial's verdict would.
        notes=notes,
        read_as={"log": results.reading},
        draw=draw,
    )


def simulation_outcome(simulated: Simulated, settings: dict[str, Any]) -> Outcome:
    """Return the outcome of writing a log. `settings` are those of the site, and are empty for a labelled table."""
    return Outcome.of(f"Wrote {counted(simulated.events, 'event')}.", simulated, settings)


def serving_outcome(served: Served) -> Outcome:
    """Return the outcome of answering requests."""
    return Outcome.of(f"Answered {counted(served.events, 'request')}.", served)


def update_outcome(log: Log) -> Outcome:
    """Return the outcome of teaching a saved policy from this log."""
    return Outcome.of(
        f"Learnt from {counted(log.n_events, 'event')}.",
        Served(log.n_events, log.skipped),
        notes=log.notes,
        read_as={"log": log.reading},
    )


def _verdict_on(estimate: Estimate, baseline: str) -> str:
    """Return a sentence with a policy's click rate, and how that compares with the baseline's."""
    if estimate.ctr is None:
        return f"The log cannot judge {estimate.policy}."
    rate = (
        f"{estimate.policy} has a click rate of {estimate.ctr:.4g} "
        f"(95% interval: {estimate.ctr_low:.4g} to {estimate.ctr_high:.4g})"
    )
    if estimate.gain_low is None or estimate.gain_high is None or estimate.policy == baseline:
        return f"{rate}."

    if estimate.gain_low > 0:
        relation = "better than"
    elif estimate.gain_high < 0:
        relation = "worse than"
    else:
        relation = "not clearly apart from"
    other = "the logged policy" if baseline == "logged" else baseline
    return f"{rate}, which is {relation} {other}."
