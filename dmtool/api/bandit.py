"""Recommender policies, judged by replay."""

import json
import os
import secrets
from collections.abc import Iterable, Mapping, Sequence, Sized
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dmtool.api.inputs import Path, Paths, is_frame, numbers, paths_in, table_input
from dmtool.api.session import Session, open_session
from dmtool.errors import require
from dmtool.io import Input, whole_file
from dmtool.io.output import in_turn
from dmtool.jobs.bandit import run, serve
from dmtool.jobs.bandit import tune as tuning
from dmtool.jobs.bandit.custom import learns
from dmtool.jobs.bandit.estimates import Estimate
from dmtool.jobs.bandit.labelled import log_from_table
from dmtool.jobs.bandit.logs.articles import read_articles
from dmtool.jobs.bandit.logs.log import Log
from dmtool.jobs.bandit.logs.read import Wanted, read_log
from dmtool.jobs.bandit.policy import Articles, Policy
from dmtool.jobs.bandit.run import Replays, Summary
from dmtool.jobs.bandit.serve import Recommendation, Served
from dmtool.jobs.bandit.settings import Comparison, Fields, Settings
from dmtool.jobs.bandit.simulate import Simulated, Site, simulate
from dmtool.jobs.bandit.tune import Choice, Trial, Tuning
from dmtool.options import Options

__all__ = [
    "Choice", "Comparison", "Estimate", "Evaluation", "Events", "Fields", "Recommendation", "Recommender", "Served",
    "Settings", "Simulated", "Site", "Summary", "Trial", "compare", "log_from_table", "recommend", "recommender_in",
    "replay", "replay_in", "simulate", "tune", "tune_in", "update", "update_in",
]  # fmt: skip


@dataclass(frozen=True)
class Events:
    """A log in memory, with an entry an event in each."""

    users: ArrayLike  # A row of features.
    actions: ArrayLike
    rewards: ArrayLike
    propensities: ArrayLike | None = None  # Without them, they are uniform or estimated.
    pools: Sequence[Sequence[int | str]] | None = None  # Without them, all articles are on offer.


@dataclass(frozen=True)
class Evaluation:
    """What holds for the whole log, each policy's figures, and what the run has to say of them."""

    summary: Summary
    estimates: list[Estimate]
    notes: list[str]


def replay(
    log: Paths | Events, settings: Settings = Settings(), options: Options = Options(),
    *, articles: Path | None = None, fields: Fields = Fields(), save_to: Path | None = None,
    baseline: str = "logged", repeats: int | None = None,
) -> Estimate:  # fmt: skip
    """The click rate that a policy would have had, and its gain over a baseline, with their intervals.

    >>> replay(Events(users=[[1]] * 4, actions=["a"] * 4, rewards=[1, 0, 0, 0])).ctr
    0.25
    """
    require(save_to is None or settings.kind in ("learner", "random"), "only a built-in policy can be saved")
    with open_session(options, log) as session:
        found = replay_in(
            session, log, [settings], Comparison(baseline, repeats), articles, fields, save_to is not None
        )
    if save_to is not None:
        with in_turn(os.fspath(save_to)), whole_file(save_to) as output:
            output.write(found.saved)
    return found.estimates[0]


def compare(
    log: Paths | Events, policies: Sequence[Settings], options: Options = Options(),
    *, articles: Path | None = None, fields: Fields = Fields(), baseline: str = "logged", repeats: int | None = None,
) -> Evaluation:  # fmt: skip
    """Replays several policies at once. The first one's settings say how the log is taken.

    >>> log = Events(users=[[1]] * 4, actions=["a"] * 4, rewards=[1, 0, 0, 0])
    >>> compare(log, [Settings("linucb"), Settings("random")]).summary.horizon
    4
    """
    require(policies, "give at least one policy")
    with open_session(options, log) as session:
        found = replay_in(session, log, policies, Comparison(baseline, repeats), articles, fields)
    return Evaluation(found.summary, found.estimates, found.notes)


def tune(
    log: Paths | Events, alphas: Sequence[float], settings: Settings = Settings(), options: Options = Options(),
    *, articles: Path | None = None, fields: Fields = Fields(), repeats: int | None = None,
) -> Tuning:  # fmt: skip
    """Replays each alpha, and says which of them the log can tell from the best."""
    with open_session(options, log) as session:
        return tune_in(session, log, alphas, settings, articles, fields, Comparison(repeats=repeats))[1]


class Recommender:
    """A saved policy, kept in memory to answer requests.

    `epsilon` is a share of random picks, and each request is appended to `log`. Without a seed, draws are fresh.
    """

    def __init__(
        self, model: Path, *, articles: Path | None = None, epsilon: float | None = None, log: Path | None = None,
        seed: int | None = None,
    ) -> None:  # fmt: skip
        with open_session(Options(workers=1)) as session:
            self._serving = recommender_in(
                session, model, articles, secrets.randbits(63) if seed is None else seed, epsilon, log
            )

    def recommend(self, requests: Iterable[Mapping[str, Any]]) -> list[Recommendation]:
        """An article for each request, which is a dict such as {"user": [0.2, 1], "pool": [7, 9]}."""
        require(not isinstance(requests, Mapping | str), "expected a list of requests")
        text = "".join(f"{json.dumps(request, default=_plain)}\n" for request in requests).encode()
        return [
            answer
            for found in self._serving.answers([text], "the requests", False)
            for answer in found
            if answer
        ]


def recommend(model: Path, requests: Iterable[Mapping[str, Any]], **settings: Any) -> list[Recommendation]:
    """Loads a saved policy and answers the requests. The settings are those of `Recommender`."""
    return Recommender(model, **settings).recommend(requests)


def update(
    model: Path, feedback: Paths | Events, options: Options = Options(),
    *, save_to: Path | None = None, articles: Path | None = None, fields: Fields = Fields(),
) -> Served:  # fmt: skip
    """Teaches a saved policy every event of the feedback, and saves it: by default in place."""
    target = os.fspath(model if save_to is None else save_to)
    is_in_place = os.path.realpath(model) == os.path.realpath(target)
    with in_turn(target) if is_in_place else nullcontext(), open_session(options, feedback) as session:
        policy, log = update_in(session, model, feedback, articles, fields)
        with whole_file(target) as output:
            output.write(policy.to_bytes())
    return Served(log.count, log.skipped)


def replay_in(
    session: Session, log: Paths | Events, policies: Sequence[Settings], comparison: Comparison, articles: Path | None,
    fields: Fields, is_saved: bool = False,
) -> Replays:  # fmt: skip
    """`replay` on a running session. A baseline that is not among the policies is added to them."""
    if comparison.baseline not in ("logged", "random", *(settings.policy for settings in policies)):
        policies = [*policies, replace(policies[0], policy=comparison.baseline)]
    described = _articles(session, articles)
    for settings in policies:
        if settings.kind == "file":
            learns(settings.policy)
    models = {each.policy: Policy.load(each.policy, each.seed) for each in policies if each.kind == "model"}
    known = [feature for model in models.values() for feature in model.vocabulary.features]
    targets = [each.policy for each in policies if each.kind in ("column", "probability")]
    read = _read(session, log, Wanted(fields, known, targets))
    return run.replay(session.engine, read, described, policies, comparison, models, is_saved)


def tune_in(
    session: Session, log: Paths | Events, alphas: Sequence[float], settings: Settings, articles: Path | None,
    fields: Fields, comparison: Comparison,
) -> tuple[Replays, Tuning]:  # fmt: skip
    """`tune` on a running session."""
    distinct = list(dict.fromkeys(map(float, alphas)))
    replays = replay_in(session, log, tuning.candidates(settings, distinct), comparison, articles, fields)
    return replays, tuning.compare(replays, distinct)


def recommender_in(
    session: Session, model: Path, articles: Path | None, seed: int, epsilon: float | None, log: Path | None
) -> serve.Recommender:
    """A recommender that takes its requests as JSON Lines."""
    policy = Policy.load(os.fspath(model), seed, serve.SPARE_ARMS)
    return serve.Recommender(
        policy, _articles(session, articles) or {}, epsilon, os.fspath(log) if log else None
    )


def update_in(
    session: Session, model: Path, log: Paths | Events, articles: Path | None, fields: Fields
) -> tuple[Policy, Log]:
    """`update` on a running session. The caller saves the policy."""
    policy, described = Policy.load(os.fspath(model), 0), _articles(session, articles)
    feedback = _read(session, log, Wanted(fields, policy.vocabulary.features))
    return serve.update(policy, feedback, described or {}), feedback


def _plain(value: Any) -> Any:
    """NumPy's values, for JSON."""
    require(hasattr(value, "tolist"), f"a request cannot hold a {type(value).__name__}")
    return value.tolist()


def _articles(session: Session, path: Path | None) -> Articles | None:
    return None if path is None else read_articles(session.engine, os.fspath(path), session.options)


def _read(session: Session, log: Paths | Events, wanted: Wanted) -> Log:
    require(
        isinstance(log, Events) or paths_in(log) or is_frame(log), "expected paths, a data frame or Events"
    )
    fields = replace(wanted.fields, features=wanted.fields.features or session.options.columns)
    inputs = _table(log) if isinstance(log, Events) else paths_in(log) or table_input(log)
    return read_log(session.engine, inputs, session.options, replace(wanted, fields=fields))


def _table(events: Events) -> Input:
    import pyarrow as pa

    users = numbers(events.users, "users").astype(float)
    require(users.ndim == 2 and users.size, "users must have a row of features for each event")
    columns = {
        "user": pa.FixedSizeListArray.from_arrays(users.reshape(-1), users.shape[1]),
        "action": np.asarray(events.actions),
        "reward": numbers(events.rewards, "rewards").astype(float),
        "propensity": None if events.propensities is None else numbers(events.propensities, "propensities"),
        "pool": None if events.pools is None else [np.atleast_1d(pool) for pool in events.pools],
    }
    given = {name: column for name, column in columns.items() if column is not None}
    require(
        all(isinstance(c, Sized) and getattr(c, "ndim", 1) and len(c) == len(users) for c in given.values()),
        "the events' arrays differ in length",
    )
    return table_input(given)
