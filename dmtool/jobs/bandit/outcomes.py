"""What each command has to say for itself: its closing sentence, its figures, and any charts."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from dmtool.errors import Doubt
from dmtool.jobs.bandit.answers import best_first, rate_name, verdict_on, verdict_on_best
from dmtool.jobs.bandit.run import PolicyResults
from dmtool.jobs.bandit.settings import Settings
from dmtool.jobs.bandit.simulate import Simulated
from dmtool.jobs.bandit.tune import RankedTrials
from dmtool.outcome import Outcome
from dmtool.wording import counted

if TYPE_CHECKING:
    from dmtool.report import Page


def evaluation_outcome(results: PolicyResults, policies: Sequence[Settings]) -> Outcome:
    """Return the outcome for the policies that the user listed.

    Its sentence is about the best of them. Its figures, which --require tests, are those of the first.
    """
    estimates = results.estimates
    summary = results.summary
    first = estimates[0]
    # A baseline that the user did not list follows the listed policies among the estimates, and is left out here.
    listed = best_first(estimates[: len(policies)], summary)
    notes = list(results.notes)
    if listed[0] is not first:
        notes.append(
            f"{verdict_on(first, summary)} The summary's figures are for this policy, which is listed first."
        )

    def draw(page: "Page") -> None:
        from dmtool.jobs.bandit import report  # Matplotlib is slow to import.

        ranked = best_first(estimates, summary)
        periods = {estimate.policy: results.periods[estimates.index(estimate)] for estimate in ranked}
        report.draw_policies(page, ranked, summary)
        report.draw_rates_over_time(page, summary, periods)
        report.list_policies(page, ranked, summary)

    epsilons = [settings.epsilon for settings in policies if settings.policy == "egreedy"]
    return Outcome.of(
        verdict_on_best(listed, summary),
        summary,
        first,
        {
            "alpha": policies[0].alpha,
            "epsilon": epsilons[0] if epsilons else None,
            "half_life": policies[0].half_life,
        },
        {"policies": [asdict(estimate) for estimate in estimates]},
        notes=notes,
        read_as={"log": results.reading},
        draw=draw,
    )


def tuning_outcome(results: PolicyResults, ranked: RankedTrials, policy: str) -> Outcome:
    """Return the outcome of tuning this policy's alpha and half-life."""
    best = ranked.best
    choice = ranked.choice
    best_name = f"alpha {best.alpha:g}"
    noun, plural = "alpha", "alphas"
    if ranked.compares_half_lives:
        best_name += (
            " with no half-life" if best.half_life is None else f" with a half-life of {best.half_life:,.0f}"
        )
        noun, plural = "half-life", "settings"

    def draw(page: "Page") -> None:
        from dmtool.jobs.bandit import report  # Matplotlib is slow to import.

        report.draw_trials(page, ranked, results.summary)
        periods = {best_name: results.periods[ranked.trials.index(best)]}
        report.draw_rates_over_time(page, results.summary, periods)

    notes = list(results.notes)
    if ranked.compares_half_lives:
        notes.append(
            "To compare half-lives, each trial learns from every event after it has picked there, as the serving loop "
            "does. Its own exploring then earns it nothing, so choose alpha in a run with one half-life."
        )
    if choice.decisive or len(ranked.trials) == 1:
        sentence = f"{best_name.capitalize()} is the best, with a {rate_name(results.summary)} of {best.ctr or 0:.4g}."
        if choice.tied:
            notes.append(f"The log cannot tell {choice.tied} of the other {plural} from the best.")
    else:
        sentence = f"No {noun} is clearly the best."
        # If there is a rate without an interval, a note already says that one replay gives none.
        if best.ctr is None or best.ctr_low is not None:
            notes.append(
                Doubt(f"The log is too small to choose: it cannot tell any of these {plural} from the best.")
            )

    return Outcome.of(
        sentence,
        results.summary,
        # Trials that follow the log learn from all its events, so their horizon replaces that of a replay.
        {"horizon": results.summary.events} if ranked.compares_half_lives else None,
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
