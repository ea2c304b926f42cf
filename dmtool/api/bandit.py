"""Recommender policies, judged by replay."""

import os
from collections.abc import Sequence, Sized
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from dmtool.api.session import Path, Paths, Session, is_frame, numbers, open_session, paths_in, table_input
from dmtool.errors import require
from dmtool.io import Input, whole_file
from dmtool.jobs.bandit import run, serve
from dmtool.jobs.bandit import tune as tuning
from dmtool.jobs.bandit.custom import check_syntax
from dmtool.jobs.bandit.estimates import Estimate
from dmtool.jobs.bandit.labelled import log_from_table
from dmtool.jobs.bandit.logs.articles import read_articles
from dmtool.jobs.bandit.logs.read import Log, read_log
from dmtool.jobs.bandit.policy import Articles, Policy
from dmtool.jobs.bandit.run import Replays, Summary
from dmtool.jobs.bandit.serve import Recommender, Served
from dmtool.jobs.bandit.settings import Fields, Settings
from dmtool.jobs.bandit.simulate import Simulated, Site, simulate
from dmtool.jobs.bandit.tune import Choice, Trial, Tuning
from dmtool.options import Options

__all__ = [
    "Choice", "Estimate", "Events", "Fields", "Served", "Settings", "Simulated", "Site", "Summary", "Trial",
    "log_from_table", "recommender_in", "replay", "replay_in", "simulate", "tune", "tune_in", "update_in",
]  # fmt: skip


@dataclass(frozen=True)
class Events:
    """A log in memory, with an entry an event in each."""

    users: ArrayLike  # A row of features.
    actions: ArrayLike
    rewards: ArrayLike
    propensities: ArrayLike | None = None  # Without them, logging is taken as uniform.
    pools: Sequence[Sequence[int | str]] | None = None  # Without them, all articles are on offer.


def replay(
    log: Paths | Events, settings: Settings = Settings(), options: Options = Options(),
    *, articles: Path | None = None, fields: Fields = Fields(), save_to: Path | None = None,
) -> Estimate:  # fmt: skip
    """The click rate that a policy would have had, with its interval.

    >>> replay(Events(users=[[1]] * 4, actions=["a"] * 4, rewards=[1, 0, 0, 0])).ctr
    0.25
    """
    require(save_to is None or not settings.is_custom, "only a built-in policy can be saved")
    with open_session(options, log) as session:
        (result,) = replay_in(session, log, [settings], articles, fields, save_to is not None).runs
    if save_to is not None:
        with whole_file(save_to) as output:
            output.write(result.saved)
    return result.estimate


def tune(
    log: Paths | Events, alphas: Sequence[float], settings: Settings = Settings(), options: Options = Options(),
    *, articles: Path | None = None, fields: Fields = Fields(), repeats: int = 1,
) -> Tuning:  # fmt: skip
    """Replays each alpha, and says which of them the log can tell from the best."""
    with open_session(options, log) as session:
        return tune_in(session, log, alphas, settings, articles, fields, repeats)[1]


def replay_in(
    session: Session,
    log: Paths | Events,
    runs: Sequence[Settings],
    articles: Path | None,
    fields: Fields,
    is_saved: bool = False,
) -> Replays:
    described = _articles(session, articles)
    for path in {settings.policy for settings in runs if settings.is_custom}:
        check_syntax(path)
    return run.replay(session.engine, _read(session, log, fields), described, runs, is_saved)


def tune_in(
    session: Session, log: Paths | Events, alphas: Sequence[float], settings: Settings, articles: Path | None,
    fields: Fields, repeats: int,
) -> tuple[Replays, Tuning]:  # fmt: skip
    distinct = list(dict.fromkeys(map(float, alphas)))
    replays = replay_in(session, log, tuning.runs_for(settings, distinct, repeats), articles, fields)
    return replays, tuning.compare(replays.runs, distinct)


def recommender_in(session: Session, model: Path, articles: Path | None, seed: int) -> Recommender:
    return Recommender(Policy.load(os.fspath(model), seed), _articles(session, articles) or {})


def update_in(
    session: Session, model: Path, log: Paths | Events, articles: Path | None, fields: Fields, seed: int
) -> tuple[Policy, Log]:
    policy, described = Policy.load(os.fspath(model), seed), _articles(session, articles)
    feedback = _read(session, log, fields, policy.vocabulary.arms, policy.vocabulary.features)
    return serve.update(policy, feedback, described or {}), feedback


def _articles(session: Session, path: Path | None) -> Articles | None:
    return None if path is None else read_articles(session.engine, os.fspath(path), session.options)


def _read(session: Session, log: Paths | Events, fields: Fields, *known: Sequence[str]) -> Log:
    require(
        isinstance(log, Events) or paths_in(log) or is_frame(log), "expected paths, a data frame or Events"
    )
    fields = replace(fields, features=fields.features or session.options.columns)
    inputs = _table(log) if isinstance(log, Events) else paths_in(log) or table_input(log)
    return read_log(session.engine, inputs, session.options, fields, *known)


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
