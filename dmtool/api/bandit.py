"""Recommender policies: judge them on a log of past clicks, serve them, and teach them from feedback."""

import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from dmtool.api.inputs import Path, Paths, as_arrow, is_frame, numbers, paths_in, table_input
from dmtool.api.outputs import open_output
from dmtool.api.session import Session, session_for
from dmtool.errors import require
from dmtool.io import Input, Output
from dmtool.io.output import refuse_overwriting
from dmtool.io.sources import File, arriving_lines
from dmtool.jobs.bandit.estimates import Estimate
from dmtool.jobs.bandit.labelled import write_table_log
from dmtool.jobs.bandit.logs.articles import ArticlesFile, read_articles
from dmtool.jobs.bandit.logs.columns import KnownCategories
from dmtool.jobs.bandit.logs.in_memory import Events, as_columns
from dmtool.jobs.bandit.logs.log import ArmFeatures, Log
from dmtool.jobs.bandit.logs.read import LogLayout, read_log
from dmtool.jobs.bandit.outcomes import (
    evaluation_outcome,
    serving_outcome,
    simulation_outcome,
    tuning_outcome,
    update_outcome,
)
from dmtool.jobs.bandit.policy import Policy
from dmtool.jobs.bandit.policy_spec import PolicySpec
from dmtool.jobs.bandit.requests import as_json_lines
from dmtool.jobs.bandit.run import PolicyResults, Summary, evaluate_policies
from dmtool.jobs.bandit.serve import SPARE_ARMS, PolicyServer, Recommendation, Served
from dmtool.jobs.bandit.settings import POLICIES, Comparison, Fields, Settings, SimulatedLayout, World
from dmtool.jobs.bandit.simulate import Simulated, choose_layout, write_site_log
from dmtool.jobs.bandit.site import Site
from dmtool.jobs.bandit.tune import Choice, RankedAlphas, Trial, rank_alphas, settings_for_alphas
from dmtool.jobs.bandit.update import update_policy
from dmtool.options import Options
from dmtool.outcome import Outcome
from dmtool.store import in_turn

__all__ = [
    "Choice",
    "Estimate",
    "Evaluation",
    "Events",
    "Fields",
    "Recommendation",
    "Recommendations",
    "Recommender",
    "Served",
    "Settings",
    "Simulated",
    "Simulation",
    "Summary",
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

# A file to write is given by its path, or as an open output, which its owner then puts in place.
Destination = Path | Output


@dataclass(frozen=True)
class Evaluation:
    """The figures of the whole log, those of each policy, and notes on what was assumed."""

    summary: Summary
    estimates: list[Estimate]
    notes: list[str]
    outcome: Outcome = field(repr=False, compare=False)


@dataclass(frozen=True)
class Tuning(RankedAlphas):
    """The `trials` of all the alphas, the `best` of them, and the `choice` that the log supports."""

    outcome: Outcome = field(repr=False, compare=False)


@dataclass(frozen=True)
class Simulation(Simulated):
    """The figures of a simulated log, among them the true click rates of random picks and of the best policy."""

    outcome: Outcome = field(repr=False, compare=False)


@dataclass
class Update(Served):
    """The number of `events` that a policy has learnt from, and of the records that were `skipped`."""

    outcome: Outcome = field(repr=False, compare=False, kw_only=True)


class Recommendations(list[Recommendation]):
    """The answers to some requests, in their order."""

    outcome: Outcome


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
) -> Estimate:
    """Return the click rate that one policy would have had, and its gain over a baseline, with their intervals.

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
    return evaluation.estimates[0]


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
        save_to: Where to save the first policy, after it has learnt from every match. It must be a built-in one.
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
    with session_for(session, options, log) as session:
        results = _evaluate(
            session, log, policies, comparison, articles, fields, saves_first=save_to is not None
        )
    if save_to is not None:
        # The lock keeps an update that is under way from writing over the new policy.
        with _locked(save_to), open_output(save_to, [log, articles], options) as output:
            output.write(results.policy_file)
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
    session: Session | None = None,
) -> Tuning:
    """Replay a linear policy with each of the `alphas`, and say which of them the log can tell from the best.

    The log is read once. The other arguments are those of `compare`.
    """
    distinct_alphas = list(dict.fromkeys(map(float, alphas)))
    policies = settings_for_alphas(settings, distinct_alphas)
    comparison = Comparison(repeats=repeats)
    with session_for(session, options, log) as session:
        results = _evaluate(session, log, policies, comparison, articles, fields)
    ranked = rank_alphas(results, distinct_alphas)
    return Tuning(ranked.trials, ranked.best, ranked.choice, tuning_outcome(results, ranked, settings.policy))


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

    with open_output(output, [table], options) as log_output, session_for(session, options, table) as session:
        if table is not None:
            has_site_arguments = articles or best_policy or world != World(seed=world.seed)
            require(
                layout == "csv" and not has_site_arguments,
                "a table becomes a CSV log, and takes only --events and --label-column",
            )
            rows = _records_input(table, "expected a path or a data frame")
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


class Recommender:
    """A saved policy, kept in memory to answer requests."""

    def __init__(
        self,
        model: Path,
        options: Options = Options(),
        *,
        articles: Path | None = None,
        epsilon: float | None = None,
        log: Path | None = None,
        seed: int | None = None,
        session: Session | None = None,
    ) -> None:
        """Load a policy.

        Args:
            model: The policy, as `replay` saves it.
            options: How to read the articles.
            articles: A file with the id and the features of any articles that the policy does not know.
            epsilon: The share of requests that get a random article, in place of the policy's.
            log: A file to which each request is appended, with its id, its article and its propensity.
            seed: Makes the random draws repeatable. Without it they are fresh.
            session: A running session to read the articles on. It is not needed afterwards.
        """
        log_path = os.fspath(log) if log else None
        if log_path:
            refuse_overwriting([os.fspath(path) for path in (model, articles) if path], [log_path])
        policy = Policy.load(model, secrets.randbits(63) if seed is None else seed, SPARE_ARMS)
        arm_features: ArmFeatures = {}
        if articles is not None:
            with session_for(session, options, articles) as session:
                articles_file = read_articles(session.engine, os.fspath(articles), session.options)
                arm_features = articles_file.encode(
                    session.engine.scratch, policy.schema.article_encoder
                ).features
        self._server = PolicyServer(policy, arm_features, epsilon, log_path)

    @property
    def served(self) -> Served:
        """The counts of the requests so far."""
        return self._server.served

    def recommend(self, requests: Iterable[Mapping[str, Any]]) -> list[Recommendation]:
        """Return an article for each request, which is a dict such as {"user": [0.2, 1], "pool": [7, 9]}, or a row."""
        if is_frame(requests):
            requests = as_arrow(requests).to_pylist()
        pieces = self._server.answer([as_json_lines(requests)], "the requests", skip_bad=False)
        return [answer for answers in pieces for answer in answers if answer is not None]

    def stream(self, path: Path, options: Options = Options()) -> Iterator[list[Recommendation | None]]:
        """Answer the JSON Lines in a file or a pipe, and yield the answers to as many as have arrived.

        If the options say to skip bad requests, each of those gets None.
        """
        name = os.fspath(path)
        texts = arriving_lines(name, options.encoding)
        return self._server.answer(texts, File.at(name).name, skip_bad=options.skip_bad)


def recommend(
    model: Path,
    requests: Iterable[Mapping[str, Any]] | Path,
    options: Options = Options(),
    *,
    articles: Path | None = None,
    epsilon: float | None = None,
    log: Path | None = None,
    seed: int | None = None,
    on_answers: Callable[[Sequence[Recommendation | None]], object] | None = None,
    session: Session | None = None,
) -> Recommendations:
    """Load a saved policy, and answer some requests. The arguments not listed here are those of `Recommender`.

    Args:
        requests: Dicts, a data frame, or the path of a file or a pipe with JSON Lines.
        on_answers: Gets the answers as soon as they are made, with None for each request that was skipped. They are
            then not collected, so a pipe can be served for any length of time.

    Returns:
        An answer for each good request, unless `on_answers` got them.
    """
    if isinstance(requests, str | os.PathLike) and log:
        refuse_overwriting([os.fspath(requests)], [os.fspath(log)])
    recommendations = Recommendations()
    with session_for(session, options, articles) as session:
        recommender = Recommender(
            model, articles=articles, epsilon=epsilon, log=log, seed=seed, session=session
        )
        pieces: Iterable[Sequence[Recommendation | None]]
        if isinstance(requests, str | os.PathLike):
            pieces = recommender.stream(requests, session.options)
        else:
            pieces = [recommender.recommend(requests)]
        for answers in pieces:
            if on_answers is None:
                recommendations.extend(answer for answer in answers if answer is not None)
            else:
                on_answers(answers)
    recommendations.outcome = serving_outcome(recommender.served)
    return recommendations


def update(
    model: Path,
    feedback: Paths | Events,
    options: Options = Options(),
    *,
    save_to: Destination | None = None,
    articles: Path | None = None,
    fields: Fields = Fields(),
    session: Session | None = None,
) -> Update:
    """Teach a saved policy every event of the feedback, and save it.

    Args:
        model: The policy, as `replay` saves it.
        feedback: Any log, or a serving log together with the rewards for its ids.
        options: Where to run and how to read.
        save_to: Where to save the new policy. By default it replaces the old one, and several such updates of one
            file wait for each other.
        articles: A file with the id and the features of any articles that the policy does not know.
        fields: The feedback's columns, where they do not have the usual names.
        session: A running session to use.
    """
    destination = model if save_to is None else save_to
    # An update in place holds the lock from loading to saving, so that no other update is lost in between.
    with _locked(destination) if _is_same_path(destination, model) else nullcontext():
        with session_for(session, options, feedback) as session:
            policy = Policy.load(model)
            articles_file = _read_articles(session, articles)
            layout = LogLayout(fields, KnownCategories.among(policy.schema.features))
            policy, log = update_policy(
                session.engine, policy, _read_log(session, feedback, layout), articles_file
            )
        with open_output(destination, [feedback, articles], options) as output:
            output.write(policy.to_bytes())
    return Update(log.n_events, log.skipped, outcome=update_outcome(log))


def _evaluate(
    session: Session,
    log: Paths | Events,
    policies: Sequence[Settings],
    comparison: Comparison,
    articles: Path | None,
    fields: Fields,
    *,
    saves_first: bool = False,
) -> PolicyResults:
    """Read the small inputs and then the log, and judge the policies. A baseline that is a policy joins them."""
    if comparison.baseline not in ("logged", "random", *(settings.policy for settings in policies)):
        policies = [*policies, replace(policies[0], policy=comparison.baseline)]
    articles_file = _read_articles(session, articles)
    specs = [PolicySpec.load(settings) for settings in policies]

    saved_features = [feature for spec in specs if spec.saved for feature in spec.saved.schema.features]
    policy_columns = [spec.name for spec in specs if spec.is_column]
    raw_log = _read_log(
        session, log, LogLayout(fields, KnownCategories.among(saved_features), policy_columns)
    )
    return evaluate_policies(
        session.engine, raw_log, articles_file, specs, comparison, saves_first=saves_first
    )


def _read_articles(session: Session, path: Path | None) -> ArticlesFile | None:
    return None if path is None else read_articles(session.engine, os.fspath(path), session.options)


def _read_log(session: Session, log: Paths | Events, layout: LogLayout) -> Log:
    """Read a log in any of the forms that the API takes. `Options.columns` is the default for `Fields.features`."""
    inputs: Input
    if isinstance(log, Events):
        inputs = table_input(as_columns(log, numbers))
    else:
        inputs = _records_input(log, "expected paths, a data frame or Events")
    fields = replace(layout.fields, features=layout.fields.features or session.options.columns)
    return read_log(session.engine, inputs, session.options, replace(layout, fields=fields))


def _records_input(records: Any, refusal: str) -> Input:
    """Return the input for paths or a data frame, and refuse anything else with this message."""
    require(paths_in(records) or is_frame(records), refusal)
    return paths_in(records) or table_input(records)


def _is_same_path(destination: Destination, path: Path) -> bool:
    """Return whether a destination is a path that leads to the same file. An open output never counts as one."""
    return not isinstance(destination, Output) and os.path.realpath(destination) == os.path.realpath(path)


@contextmanager
def _locked(destination: Destination) -> Iterator[None]:
    """Hold the lock of the policy file at a path.

    An open output is not locked here. Its file appears only after the call, so its owner must hold the lock.
    """
    if isinstance(destination, Output):
        yield
    else:
        with in_turn(os.fspath(destination)):
            yield


def _write_text(destination: Destination, text: str) -> None:
    with open_output(destination) as output:
        output.write(text.encode())
