"""Logs from a simulated site, whose best policy is known."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, StoredObject
from dmtool.errors import require
from dmtool.io import Output
from dmtool.jobs.bandit.settings import World

BLOCK_VALUES = 1 << 21
FIRST_ID, FIRST_TIME = 100_001, 1_241_160_900
MEAN_RATE, RATE_SPREAD = 0.1, 0.09


@dataclass(frozen=True)
class Simulated:
    events: int
    articles: int
    clicks: int
    random_ctr: float
    best_ctr: float


@dataclass(frozen=True)
class Batch:
    times: Array
    users: Array
    pools: Array
    shown: Array  # A place in the pool.
    clicks: Array
    propensities: Array
    rates: Array  # Of each article in the pool.


@dataclass(frozen=True)
class Site:
    """A click's chance is user · weights[article]. The weights follow only partly from the article's features."""

    world: World
    articles: Array
    weights: Array
    favour: Array  # How much the logging policy likes each article.

    @classmethod
    def of(cls, world: World) -> "Site":
        rng, topics = np.random.default_rng(world.seed), world.user_features - 1
        articles = _memberships(rng, world.articles, topics)
        shared, individual = (
            articles[:, :-1] @ rng.choice([-1, 1], (topics, topics)),
            rng.uniform(-1, 1, (world.articles, topics)),
        )
        tastes = RATE_SPREAD * (world.shared * shared + (1 - world.shared) * individual)
        weights = np.c_[tastes, np.full(world.articles, MEAN_RATE)].round(6)
        appeal = tastes.mean(axis=1)
        return cls(
            world,
            articles,
            weights,
            np.exp(
                world.skew * (appeal / (appeal.std() or 1) + rng.normal(size=len(appeal))).clip(-2, 2) / 2
            ),
        )

    def batch(self, events: range) -> Batch:
        world, numbers = self.world, np.arange(events.start, events.stop)
        rng = np.random.default_rng([world.seed, events.start, 1])
        users = _memberships(rng, len(numbers), world.user_features - 1)
        # The oldest article makes way.
        pools = (numbers * world.pool // world.lifetime)[:, None] + np.arange(world.pool)
        rates = np.einsum("epf,ef->ep", self.weights[pools], users)
        chances = self.favour[pools] / self.favour[pools].sum(axis=1, keepdims=True)
        shown = (chances.cumsum(axis=1) < rng.random((len(numbers), 1))).sum(axis=1).clip(max=world.pool - 1)
        at = np.arange(len(numbers)), shown
        return Batch(
            FIRST_TIME + numbers // 10,
            users,
            pools,
            shown,
            (rng.random(len(numbers)) < rates[at]).astype(int),
            chances[at],
            rates,
        )

    def articles_file(self) -> str:
        return "".join(
            f"{FIRST_ID + arm} {' '.join(map(str, row))}\n" for arm, row in enumerate(self.articles.tolist())
        )

    def best_policy(self) -> str:
        """As a file for --policy."""
        weights = "".join(f"    {FIRST_ID + arm}: {row},\n" for arm, row in enumerate(self.weights.tolist()))
        return (
            f'"""The best policy of a simulated log."""\n\nWEIGHTS = {{\n{weights}}}\n\n\n'
            "def set_articles(articles):\n    pass\n\n\ndef recommend(time, user_features, choices):\n"
            "    return max(choices, key=lambda id: sum(w * x for w, x in zip(WEIGHTS[id], user_features)))\n\n\n"
            "def update(reward):\n    pass\n"
        )


def simulate(engine: Engine, site: Site, layout: str, output: Output) -> Simulated:
    """Writes the site's log in this layout."""
    world = site.world
    require(
        not world.skew or layout in ("csv", "jsonl", "vw"),
        "--skew needs a --format with propensities: csv, jsonl or vw",
    )
    if layout == "csv":
        users = [f"u{number}" for number in range(1, world.user_features + 1)]
        output.write(
            f"{','.join(['timestamp', *users, 'action', 'reward', *['propensity'] * bool(world.skew)])},pool\n".encode()
        )
    step = BLOCK_VALUES // (world.pool * world.user_features) + 1
    blocks = (range(start, min(start + step, world.events)) for start in range(0, world.events, step))
    totals = np.zeros(3)
    output.write_pieces(
        engine,
        partial(_block, engine.scratch.store_object(site), layout),
        blocks,
        "Simulating",
        totals.__iadd__,
    )
    return Simulated(world.events, world.articles, int(totals[0]), *(totals[1:] / world.events).tolist())


def _block(shared: StoredObject[Site], layout: str, events: range) -> tuple[bytes, Array]:
    site = shared.load()
    batch = site.batch(events)
    return "".join(_lines(site, batch, layout)).encode(), np.array(
        [batch.clicks.sum(), batch.rates.mean(axis=1).sum(), batch.rates.max(axis=1).sum()]
    )


def _lines(site: Site, batch: Batch, layout: str) -> Iterator[str]:
    oldest, ids, pool, entries = -1, [], "", []
    columns = batch.times, batch.users, batch.pools[:, 0], batch.shown, batch.clicks, batch.propensities
    for time, user, first, place, click, propensity in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        if first != oldest:
            oldest, ids = first, list(range(FIRST_ID + first, FIRST_ID + first + site.world.pool))
            entries = (
                [f"{id} {_indexed(site.articles[id - FIRST_ID].tolist())}" for id in ids]
                if layout in ("r6a", "vw")
                else []
            )
            pool = " |".join(entries) if entries else " ".join(map(str, ids))
        if layout == "course":
            yield f"{time} {' '.join(map(str, user))} {ids[place]} {click} {pool}\n"
        elif layout == "r6a":
            yield f"{time} {ids[place]} {click} |user {_indexed(user)} |{pool}\n"
        elif layout == "csv":
            cells = time, *user, ids[place], click, *[propensity] * bool(site.world.skew), pool
            yield f"{','.join(map(str, cells))}\n"
        elif layout == "jsonl":
            record = {"timestamp": time, "user": user, "action": ids[place], "reward": click, "pool": ids}
            yield json.dumps(record | {"propensity": propensity} if site.world.skew else record) + "\n"
        else:
            actions = (
                f"{f'0:{-click}:{propensity} ' * (at == place)}|a id{entry}\n"
                for at, entry in enumerate(entries)
            )
            yield f"shared |u {_indexed(user)}\n{''.join(actions)}\n"


def _indexed(values: list[float]) -> str:
    return " ".join(f"{index}:{value}" for index, value in enumerate(values, 1))


def _memberships(rng: np.random.Generator, count: int, topics: int) -> Array:
    """As in Yahoo's logs: shares of some topics, and a constant 1."""
    return np.c_[rng.dirichlet(np.full(topics, 0.3), count).round(6), np.ones(count)]
