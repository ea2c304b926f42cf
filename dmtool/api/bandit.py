"""Recommender policies, judged by replay."""

import os
from collections.abc import Sequence, Sized
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from dmtool.api.calls import Call, Options, Path, Paths, calling, numbers, paths_in
from dmtool.errors import require
from dmtool.formats.inputs import Inputs
from dmtool.formats.logs.articles import read_articles
from dmtool.formats.logs.fields import Fields
from dmtool.formats.logs.read import Log, read_log
from dmtool.formats.output import whole_file
from dmtool.jobs.bandit import replay as replaying
from dmtool.jobs.bandit import tune as tuning
from dmtool.jobs.bandit.estimates import Estimate
from dmtool.jobs.bandit.policy import Articles
from dmtool.jobs.bandit.settings import Settings

__all__ = ["Estimate", "Events", "Fields", "Settings", "replay", "tune"]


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
    require(save_to is None or not settings.is_custom, "only a built-in policy can be saved")
    with calling(options, log) as call:
        (result,) = replaying.replay(
            call.engine, *_read(call, log, articles, fields), [settings], save_to is not None
        )
    if save_to is not None and result.saved:
        with whole_file(os.fspath(save_to)) as file:
            file.write(result.saved)
    return result.estimate


def tune(
    log: Paths | Events, alphas: Sequence[float], settings: Settings = Settings(), options: Options = Options(),
    *, articles: Path | None = None, fields: Fields = Fields(), repeats: int = 1,
) -> tuning.Tuning:  # fmt: skip
    require(len(alphas), "give at least one alpha")
    with calling(options, log) as call:
        distinct = list(dict.fromkeys(map(float, alphas)))
        return tuning.tune(call.engine, *_read(call, log, articles, fields), settings, distinct, repeats)


def _read(
    call: Call, log: Paths | Events, articles: Path | None, fields: Fields
) -> tuple[Log, Articles | None]:
    require(isinstance(log, Events) or paths_in(log), "expected paths or Events")
    inputs = _as_parquet(call, log) if isinstance(log, Events) else call.inputs(log)
    described = None if articles is None else read_articles(call.inputs(articles), call.engine.scratch)
    return read_log(
        call.engine, inputs, replace(fields, features=fields.features or call.options.columns)
    ), described


def _as_parquet(call: Call, events: Events) -> Inputs:
    import pyarrow as pa
    import pyarrow.parquet as pq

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
        all(
            isinstance(column, Sized) and getattr(column, "ndim", 1) and len(column) == len(users)
            for column in given.values()
        ),
        "the events' arrays differ in length",
    )
    with call.engine.scratch.new_file() as file:
        pq.write_table(pa.table(given), file, row_group_size=1 << 16)
    return call.own_file(file.name, "parquet")
