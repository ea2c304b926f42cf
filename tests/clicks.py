"""Simulated sites whose true click rates are known, with LinUCB run on them online in plain NumPy."""

import functools
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dmtool.api import Options, bandit, open_session

KINDS = ("uniform", "uneven pools", "greedy for the best", "greedy for the worst", "no propensities")


@dataclass(frozen=True)
class Site:
    """Users are of a few segments, each with its own click rate for each article."""

    kind: str
    seed: int = 0
    arms: int = 5
    segments: int = 3
    epsilon: float = 0.3

    @functools.cached_property
    def rates(self):
        return np.random.default_rng(self.seed).uniform(0.05, 0.35, (self.segments, self.arms))

    def visitors(self, rng, count):
        """Each one's segment, and how many of the first articles are on offer."""
        sizes = (
            rng.choice([2, self.arms], count) if self.kind == "uneven pools" else np.full(count, self.arms)
        )
        return rng.integers(self.segments, size=count), sizes

    def fixed_choice(self, segments, sizes):
        return (segments + 1) % sizes

    def log(self, seed, events):
        rng = np.random.default_rng([self.seed, seed])
        segments, sizes = self.visitors(rng, events)
        shown, columns = rng.integers(sizes), {}
        if self.kind not in KINDS[:2]:
            favourite = (np.argmin if "worst" in self.kind else np.argmax)(self.rates, axis=1)[segments]
            shown = np.where(rng.random(events) < self.epsilon, shown, favourite)
            if self.kind != "no propensities":
                columns["propensity"] = self.epsilon / self.arms + (1 - self.epsilon) * (shown == favourite)
        if self.kind == "uneven pools":
            columns["pool"] = np.array([" ".join(map(str, range(size))) for size in range(self.arms + 1)])[
                sizes
            ]
        columns |= {"segment": np.array(list("abcdefghij"))[segments], "action": shown}
        columns["click"] = (rng.random(events) < self.rates[segments, shown]).astype(int)
        return pa.table(columns | {"fixed": self.fixed_choice(segments, sizes)})

    def fixed_value(self):
        segments, sizes = self.visitors(np.random.default_rng(0), 300_000)
        return self.rates[segments, self.fixed_choice(segments, sizes)].mean()

    def online(self, horizon, alpha=0.2, runs=1500):
        """LinUCB's mean click rate up to each visitor. A user is a unit vector, so M is diagonal."""
        rng, each, rates = np.random.default_rng(0), np.arange(runs), []
        plays, clicks = np.ones((runs, *self.rates.shape)), np.zeros((runs, *self.rates.shape))
        for _ in range(horizon):
            segments, sizes = self.visitors(rng, runs)
            m, b = plays[each, segments], clicks[each, segments]
            scores = b / m + alpha / np.sqrt(m) + 1e-9 * rng.random(m.shape)
            chosen = np.where(np.arange(self.arms) < sizes[:, None], scores, -1).argmax(axis=1)
            plays[each, segments, chosen] += 1
            clicks[each, segments, chosen] += rng.random(runs) < self.rates[segments, chosen]
            rates.append(self.rates[segments, chosen].mean())
        return np.cumsum(rates) / np.arange(1, horizon + 1)


def calibration(site, logs, events, alpha=0.2, repeats=None):
    """For LinUCB and a fixed policy: the mean estimate over the truth, and how often the interval covers that."""
    policies = [bandit.Settings(alpha=alpha), bandit.Settings("column:fixed")]
    with open_session(Options(workers=1)) as session:
        evaluations = [
            bandit.compare(site.log(seed, events), policies, repeats=repeats, session=session)
            for seed in range(logs)
        ]
    horizons = np.array([evaluation.summary.horizon for evaluation in evaluations])
    truths = site.online(horizons.max(), alpha)[horizons - 1], site.fixed_value()
    results = {}
    for place, (name, truth) in enumerate(zip(("linucb", "fixed"), truths, strict=True)):
        estimates = [evaluation.estimates[place] for evaluation in evaluations]
        rate, low, high = np.array(
            [(estimate.ctr, estimate.ctr_low, estimate.ctr_high) for estimate in estimates]
        ).T
        results[name] = np.mean(rate / truth), np.mean((low <= truth) & (truth <= high))
    return results


def listed(log):
    """Return each event of a log as its features by name, its shown arm, its reward and its pool."""
    rows = []
    for chunk in log:
        events = chunk.events
        for event, pool in enumerate(chunk.pools.codes):
            entries = slice(*events.feature_offsets[event : event + 2])
            names = [log.features[feature] for feature in chunk.log_features[events.features[entries]]]
            context = dict(zip(names, events.values[entries], strict=True))
            arms = [log.arms[arm] for arm in chunk.pools.arms[slice(*chunk.pools.offsets[pool : pool + 2])]]
            rows.append((context, log.arms[chunk.shown[event]], events.rewards[event], arms))
    return rows
