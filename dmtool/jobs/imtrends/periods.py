"""The pictures that top some period, by copies, hosts or rise. The page ranks any period among these."""

from dataclasses import dataclass
from functools import partial
from typing import get_args

import numpy as np

from dmtool.engine import Array, Engine, Stored, StoredObject, batched
from dmtool.jobs.imtrends.clusters import Month, Trends, top
from dmtool.jobs.imtrends.settings import Rank

TOP = 24
MOST_CONTENDERS = 5000
STARTS_PER_TASK = 8


@dataclass(frozen=True)
class Leaders:
    clusters: Array
    most_left_out: (
        Array  # For each month: the most copies, ever, of a picture in it that was not ranked. Mostly 0.
    )


def find_leaders(engine: Engine, trends: Trends) -> Leaders:
    groups = trends.groups.load()
    totals = np.bincount(groups["cluster"], groups["count"], trends.clusters).astype(np.int32)
    of_months = partial(_of_month, trends, engine.scratch.store(totals)[0])
    months = list(engine.map(of_months, trends.months, "Ranking"))
    certain = np.unique(np.concatenate([np.empty(0, int), *(best for best, _, _ in months)]))
    promise = np.zeros(trends.clusters, np.float32)
    for _, others, least in months:
        promise[others] = np.maximum(promise[others], totals[others] / least)
    promise[certain] = 0
    hopeful = np.flatnonzero(promise)
    hopeful = hopeful[np.argsort(-promise[hopeful], kind="stable")[:MOST_CONTENDERS]]
    promise[hopeful] = 0
    left_out = np.array([totals[others[promise[others] > 0]].max(initial=0) for _, others, _ in months], int)

    contenders = np.union1d(certain, hopeful)
    theirs = groups[np.isin(groups["cluster"], contenders)]
    numbers = np.array([month.number for month in trends.months], int)
    counts = np.zeros((len(numbers) + 1, len(contenders)), np.int32)
    counts[numbers.searchsorted(theirs["month"]) + 1, contenders.searchsorted(theirs["cluster"])] = theirs[
        "count"
    ]
    returns = host_returns(trends, theirs)
    returns[:, 0] = contenders.searchsorted(returns[:, 0])
    rank = partial(_of_periods, engine.scratch.store_object((numbers, counts.cumsum(axis=0), returns)))
    found = engine.map(rank, batched(range(len(numbers) - 1), STARTS_PER_TASK))
    tops = [best for best, _, _ in months]
    return Leaders(
        np.unique(np.concatenate([contenders[:0], *tops, *(contenders[each] for each in found)])), left_out
    )


def host_returns(trends: Trends, groups: Array) -> Array:
    """Rows of a cluster, a month's place, that of the month in which its hosts last had it or -1, and their number.

    So a period's distinct hosts are those of its months whose last time was before it.
    """
    numbers = np.array([month.number for month in trends.months], int)
    clusters = np.repeat(groups["cluster"], groups["count"])
    months = np.repeat(numbers.searchsorted(groups["month"]), groups["count"])
    hosts = np.unique(trends.hosts.load()[trends.members_of(groups)], return_inverse=True)[1]
    pairs = np.unique(clusters.astype(np.int64) << 32 | hosts, return_inverse=True)
    seen, months = np.divmod(np.unique(pairs[1] * len(numbers) + months), max(len(numbers), 1))
    before = np.where(np.diff(seen, prepend=-1) == 0, np.roll(months, 1), -1)
    keys, counts = np.unique((pairs[0][seen] >> 32) << 32 | months << 16 | before + 1, return_counts=True)
    return np.c_[keys >> 32, keys >> 16 & 0xFFFF, (keys & 0xFFFF) - 1, counts]


def _of_month(trends: Trends, totals: Stored, month: Month) -> tuple[Array, Array, int]:
    """The pictures that surely matter; others that may top a longer period; and the least copies that takes.

    One that is in no other month can top a period only if it tops this month's others like it.
    """
    groups = trends.groups[month.groups].load()
    total = totals.load()[groups["cluster"]]
    alone = groups[total == groups["count"]]
    best = [each["cluster"][top(each, rank, TOP)] for each in (groups, alone) for rank in get_args(Rank)]
    least = int(np.sort(alone["hosts"])[-TOP]) if len(alone) >= TOP else 1
    return np.concatenate(best), groups["cluster"][(total > groups["count"]) & (total >= least)], least


def _of_periods(shared: StoredObject[tuple[Array, Array, Array]], starts: range) -> Array:
    """The contenders that top a period of two months or more from one of these starts."""
    (numbers, before, returns), found = shared.load(), []
    size = before.shape[1]

    def copies(first: Array, last: Array) -> Array:
        return before[numbers.searchsorted(last, "right")] - before[numbers.searchsorted(first)]

    for start in starts:
        new = returns[(returns[:, 2] < start) & (returns[:, 1] >= start)]
        hosts = np.bincount((new[:, 1] - start) * size + new[:, 0], new[:, 3], (len(numbers) - start) * size)
        hosts = hosts.reshape(-1, size).cumsum(axis=0)[1:].astype(np.int64)
        last = numbers[start + 1 :]
        first, length = np.full(len(last), numbers[start]), last - numbers[start] + 1
        # Where the crawl has no period of equal length before it, a period's halves are compared.
        is_halved, counts = first - length < numbers[0], copies(first, last)
        length = np.where(is_halved, length // 2, length)
        earlier = np.where(is_halved, first, first - length)
        rises = copies(last - length + 1, last) - copies(earlier, earlier + length - 1)
        ties = hosts * 2.0**-27 + counts * 2.0**-52  # Under 1. Hosts decide, and then copies.
        for figure in (counts, hosts, rises):
            found.append(_best(np.where(counts > 0, figure, -np.inf), ties))
    return np.unique(np.concatenate(found))


def _best(figures: Array, ties: Array) -> Array:
    """The columns that are among the TOP of any row."""
    least = np.partition(figures, -TOP, axis=1)[:, -TOP, None] if figures.shape[1] > TOP else -np.inf
    keys = np.where(figures > least, 1, np.where(figures == least, ties, -1))
    best = np.argsort(-keys, axis=1, kind="stable")[:, :TOP]
    return best[np.take_along_axis(figures, best, axis=1) > -np.inf]
