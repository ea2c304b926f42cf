"""Recommender policies: judge them on a log of past clicks, serve them, and teach them from feedback."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from dmtool.api.bandit_files import LOG_OPTIONS, Destination, articles_in, locked, log_in, records_input
from dmtool.api.bandit_serving import Recommendations, Recommender, Update, recommend, update
from dmtool.api.doubts import warn_of_doubts
from dmtool.api.inputs import Path, Paths
from dmtool.api.outputs import open_output
from dmtool.api.session import Session, session_for
from dmtool.errors import require
from dmtool.io import Output
from dmtool.jobs.bandit.estimates import Estimate
from dmtool.jobs.bandit.labelled import write_table_log
from dmtool.jobs.bandit.logs.columns import KnownCategories
from dmtool.jobs.bandit.logs.in_memory import Events
from dmtool.jobs.bandit.logs.read import LogLayout
from dmtool.jobs.bandit.outcomes import (
    evaluation_outcome,
    simulation_outcome,
    tuning_outcome,
)
from dmtool.jobs.bandit.policy_spec import PolicySpec
from dmtool.jobs.bandit.run import PolicyResults, evaluate_policies
from dmtool.jobs.bandit.run import Summary as Summary
from dmtool.jobs.bandit.serve import Recommendation
from dmtool.jobs.bandit.serve import Served as Served
from dmtool.jobs.bandit.settings import POLICIES, Comparison, Fields, Settings, SimulatedLayout, World
from dmtool.jobs.bandit.simulate import Simulated as Simulated
from dmtool.jobs.bandit.simulate import choose_layout, write_site_log
from dmtool.jobs.bandit.site import Site
from dmtool.jobs.bandit.tune import Choice as Choice
from dmtool.jobs.bandit.tune import RankedTrials, Trial, rank_trials, settings_to_try
from dmtool.options import Options
from dmtool.outcome import Outcome

# These are what users call or get back. The names that are imported `as` themselves are for the command line.
__all__ = [
    "Estimate",
    "Evaluation",
    "Events",
    "Fields",
    "Recommendation",
    "Recommendations",
    "Recommender",
    "Replay",
    "Settings",
    "Simulation",
    "Trial",
    "Tuning",
    "Update",
    "World",
    "compare",
    "recommend",
    "replay",
    "simulate",
    "tune",
    "update",
]


def __dir__() -> list[str]:
    return __all__


@dataclass(frozen=True)
class Evaluation:
    """The figures of the whole log, those of each policy, and notes on what was assumed."""

    summary: Summary
    estimates: list[Estimate]
    notes: list[str]
    outcome: Outcome = field(repr=False, compare=False)

    def __repr__(self) -> str:
        return f"Evaluation({self.outcome.sentence!r})"


@dataclass(frozen=True)
class Replay(Estimate):
    """One policy's figures, and the run's `outcome`, which has its notes."""

    outcome: Outcome = field(repr=False, compare=False, kw_only=True)


@dataclass(frozen=True)
class Tuning(RankedTrials):
    """The `trials` of all the alphas and half-lives, the `best` of them, and the `choice` that the log supports."""

    outcome: Outcome = field(repr=False, compare=False)

    def __repr__(self) -> str:
        return f"Tuning({self.outcome.sentence!r})"


@dataclass(frozen=True)
class Simulation(Simulated):
    """The figures of a simulated log, among them the true click rates of random picks and of the best policy."""

    outcome: Outcome = field(repr=False, compare=False)


def replay(
    log: Paths | Events,
    settings: Settings = Settings(),
    options: Options = Options(),
    *,
    articles: Path | None = None,
    fields: Fields = Fields(),
    save_to: Path | None = None,
    baseline: str = "logged",
    repeats: int | None = None,
    session: Session | None = None,
) -> Replay:
    """Return the click rate that one policy would have had, and its gain over a baseline, with their intervals.

    A built-in learner also has `trained_ctr`, which is what it would earn if it were trained on the log and deployed.
    The arguments are those of `compare`.

    >>> replay(Events(users=[[1]] * 4, actions=["a"] * 4, rewards=[1, 0, 0, 0])).ctr
    0.25
    """
    evaluation = compare(
        log,
        [settings],
        options,
        articles=articles,
        fields=fields,
        save_to=save_to,
        baseline=baseline,
        repeats=repeats,
        session=session,
    )
    return Replay(**vars(evaluation.estimates[0]), outcome=evaluation.outcome)


def compare(
    log: Paths | Events,
    policies: Sequence[Settings],
    options: Options = Options(),
    *,
    articles: Path | None = None,
    fields: Fields = Fields(),
    save_to: Destination | None = None,
    baseline: str = "logged",
    repeats: int | None = None,
    session: Session | None = None,
) -> Evaluation:
    """Judge several policies on the same events of a log.

    Args:
        log: Its files, a data frame, or `Events`. A serving log and its feedback are given together.
        policies: The settings of each policy. The first one's `intercept`, `textbook` and `use_propensities` hold
            for all of them.
        options: Where to run and how to read.
        articles: A file with each article's id and features.
        fields: The log's columns, where they do not have the usual names.
        save_to: Where to save the first policy, after it has learnt from every event. It must be a built-in one.
        baseline: What gains are measured from: logged, random, or any policy, which is then judged too.
        repeats: How often each learner is replayed. The default is 8 to 32, by the size of the log.
        session: A running session to use.

    Returns:
        The log's summary, and an estimate for each policy.

    >>> log = Events(users=[[1]] * 4, actions=["a"] * 4, rewards=[1, 0, 0, 0])
    >>> compare(log, [Settings("linucb"), Settings("random")]).summary.horizon
    4
    """
    require(policies, "give at least one policy")
    require(save_to is None or policies[0].policy in POLICIES, "only a built-in policy can be saved")
    comparison = Comparison(baseline, repeats)
    with session_for(session, options, log, takes=LOG_OPTIONS) as session:
        results = _evaluate(
            session, log, policies, comparison, articles, fields, saves_first=save_to is not None
        )
    if save_to is not None:
        # The lock keeps an update that is under way from writing over the new policy.
        with locked(save_to), open_output(save_to, [log, articles], options) as output:
            output.write(results.policy_file)
    warn_of_doubts(results.notes)
    return Evaluation(
        results.summary, results.estimates, results.notes, evaluation_outcome(results, policies)
    )


def tune(
    log: Paths | Events,
    alphas: Sequence[float],
    settings: Settings = Settings(),
    options: Options = Options(),
    *,
    articles: Path | None = None,
    fields: Fields = Fields(),
    repeats: int | None = None,
    half_lives: Sequence[float | None] = (),
    session: Session | None = None,
) -> Tuning:
    """Replay a linear policy with each of the `alphas`, and say which of them the log can tell from the best.

    With several `half_lives`, each alpha is tried with each of them, where None or infinity forgets nothing. A replay
    is too short to tell those apart, so each trial then learns from every event of the log after it has picked there.

    The log is read once. The other arguments are those of `compare`.
    """
    policies = settings_to_try(settings, alphas, half_lives)
    compares_half_lives = len({policy.half_life for policy in policies}) > 1
    load = PolicySpec.following_log if compares_half_lives else PolicySpec.load
    comparison = Comparison(repeats=repeats)
    with session_for(session, options, log, takes=LOG_OPTIONS) as session:
        results = _evaluate(
            session, log, policies, comparison, articles, fields, judges_trained=False, load=load
        )
    ranked = rank_trials(results, policies)
    outcome = tuning_outcome(results, ranked, settings.policy)
    warn_of_doubts(outcome.notes)
    return Tuning(ranked.trials, ranked.best, ranked.choice, outcome)


def simulate(
    output: Destination,
    world: World = World(),
    options: Options = Options(),
    *,
    table: Path | Any = None,
    events: int | None = None,
    layout: SimulatedLayout | None = None,
    prefers_json: bool = False,
    articles: Destination | None = None,
    best_policy: Destination | None = None,
    session: Session | None = None,
) -> Simulation:
    """Write a log whose best policy is known.

    Args:
        output: Where to write the log.
        world: The site to simulate.
        options: Where to run, and which column of a `table` has the labels.
        table: A labelled file or data frame to turn into a CSV log, in place of a site. Only the world's seed
            then applies.
        events: The number of events. The default is the world's, or the number of the table's rows.
        layout: The log's layout. By default the output's name decides, and else it is the plainest that fits.
        prefers_json: Whether to write JSON Lines where neither `layout` nor the name decides.
        articles: Where to write the articles' features, as a file for `compare`.
        best_policy: Where to write the best policy, as a Python file for `compare`.
        session: A running session to use.
    """
    sized_world = world if events is None else replace(world, events=events)
    name = output.name if isinstance(output, Output) else os.fspath(output)
    layout = choose_layout(
        name, layout, prefers_json=prefers_json, needs_columns=bool(world.skew) or table is not None
    )

    table_options = () if table is None else ("label_column", "header", "decimal")
    with (
        open_output(output, [table], options) as log_output,
        session_for(session, options, table, takes=table_options) as session,
    ):
        if table is not None:
            has_site_arguments = articles or best_policy or world != World(seed=world.seed)
            require(
                layout == "csv" and not has_site_arguments,
                "a table becomes a CSV log, and takes only --events and --label-column",
            )
            rows = records_input(table, "expected a path or a data frame")
            summary = write_table_log(session.engine, rows, session.options, events, world.seed, log_output)
            settings = {}
        else:
            site = Site.of(sized_world)
            summary = write_site_log(session.engine, site, layout, log_output)
            if articles:
                _write_text(articles, site.articles_file())
            if best_policy:
                _write_text(best_policy, site.best_policy_file())
            settings = asdict(sized_world) | {"format": layout}
    return Simulation(**asdict(summary), outcome=simulation_outcome(summary, settings))


def _evaluate(
    session: Session,
    log: Paths | Events,
    policies: Sequence[Settings],
    comparison: Comparison,
    articles: Path | None,
    fields: Fields,
    *,
    judges_trained: bool = True,
    saves_first: bool = False,
    load: Callable[[Settings], PolicySpec] = PolicySpec.load,
) -> PolicyResults:
    """Read the small inputs and then the log, and judge the policies. A baseline that is a policy joins them."""
    if comparison.baseline not in ("logged", "random", *(settings.policy for settings in policies)):
        policies = [*policies, replace(policies[0], policy=comparison.baseline)]
    articles_file = articles_in(session, articles)
    specs = list(map(load, policies))

    saved_features = [feature for spec in specs if spec.saved for feature in spec.saved.schema.features]
    policy_columns = [spec.name for spec in specs if spec.is_column]
    raw_log = log_in(session, log, LogLayout(fields, KnownCategories.among(saved_features), policy_columns))
    return evaluate_policies(
        session.engine,
        raw_log,
        articles_file,
        specs,
        comparison,
        judges_trained=judges_trained,
        saves_first=saves_first,
    )


def _write_text(destination: Destination, text: str) -> None:
    with open_output(destination) as output:
        output.write(text.encode())
