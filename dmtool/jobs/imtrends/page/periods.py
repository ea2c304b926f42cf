"""Chooses the pictures that the page must know: those that top some period of months, by any ranking.

The page ranks a period by itself, among these pictures. ranking.js does so by the rules that are used here.
A month's place is its position among the months that have images.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, get_args

import numpy as np

from dmtool.engine import Array, Engine, batched, spans_by_work
from dmtool.jobs.imtrends.settings import Rank
from dmtool.jobs.imtrends.trends import Month, Trends, best_groups
from dmtool.pairs.packing import firsts_of, is_run_start, pack, unpack

# The page shows so many pictures for a period.
TOP = 24
# Beside each month's best, at most so many pictures are ranked over all periods. That work grows with their number
# times the square of the months. The page says so wherever this limit could have left a picture out.
MAX_CONTENDERS = 5000
# A task ranks all the periods that start in one of so many months.
STARTS_PER_TASK = 8
# The least and the most images in a task that counts their hosts.
HOST_TASK_IMAGES = (1 << 16, 1 << 18)

# The place of the month in which a host last had a picture, if it never had it before.
NEVER = -1
# Two places of months are packed into one number, with so many bits for the second.
MONTH_PLACE_BITS = 16


@dataclass(frozen=True)
class Leaders:
    """The pictures that top some period.

    Attributes:
        clusters: Their clusters, in ascending order.
        largest_left_out: For each month, the size of the largest of its pictures that MAX_CONTENDERS kept from being
            ranked, or 0 if there is none. A picture's size is its number of images over all the months.
    """

    clusters: Array
    largest_left_out: Array


class HostReturns(NamedTuple):
    """The hosts that have a picture in a month, counted by when they last had it before.

    The distinct hosts of any period follow from this, without a list of hosts. Add up the `host_counts` whose month
    is in the period and whose last month is before it, and each host is counted once, when it first appears there.

    All the arrays have one entry for each combination that occurs, sorted by the first three.

    Attributes:
        clusters: The picture.
        months: The place of the month.
        last_months: The place of the month in which these hosts last had the picture, or NEVER.
        host_counts: The number of these hosts.
    """

    clusters: Array
    months: Array
    last_months: Array
    host_counts: Array


class _MonthLeaders(NamedTuple):
    """What one month says about the pictures that may top a period.

    Attributes:
        best: The clusters that top the month, among all its pictures or among those that no other month has.
        recurring: The clusters that other months have too, and that have `bar` images or more in all.
        bar: Of the pictures that only this month has, TOP have this many hosts or more, and so as many images. A
            picture with fewer images in all loses to them in every period that includes this month.
    """

    best: Array
    recurring: Array
    bar: int


class _Histories(NamedTuple):
    """The contenders' images and hosts, month by month. A contender is known by its column.

    Attributes:
        month_numbers: The months that have images.
        images_before: For each place of a month, and for the end, each contender's images in all earlier months.
        returns: The contenders' hosts, with columns in place of clusters.
    """

    month_numbers: Array
    images_before: Array
    returns: HostReturns

    def images_between(self, first_months: Array, last_months: Array) -> Array:
        """Return a row of each contender's images for each of some periods, which include both of their ends."""
        starts = self.month_numbers.searchsorted(first_months)
        stops = self.month_numbers.searchsorted(last_months, "right")
        return self.images_before[stops] - self.images_before[starts]


def find_leaders(engine: Engine, trends: Trends) -> Leaders:
    """Find the pictures that are among the TOP of some month or run of months, by images, hosts or rise."""
    groups = trends.groups.load()
    total_images = np.bincount(groups["cluster"], groups["count"], trends.cluster_count).astype(np.int32)
    months = list(engine.map(partial(_month_leaders, trends, total_images), trends.months, "Ranking"))
    best_of_months = np.unique(np.concatenate([np.empty(0, int), *(month.best for month in months)]))
    others, largest_left_out = _likeliest_others(months, total_images, best_of_months)

    contenders = np.union1d(best_of_months, others)
    rank_periods = partial(_period_leaders, _histories_of(engine, trends, contenders))
    starts = batched(range(len(trends.months) - 1), STARTS_PER_TASK)
    best_of_periods = [contenders[columns] for columns in engine.map(rank_periods, starts)]
    return Leaders(np.unique(np.concatenate([best_of_months, *best_of_periods])), largest_left_out)


def host_returns(trends: Trends, groups: Array) -> HostReturns:
    """Count the hosts of some groups by when they last had the same picture. A picture's groups must all be given."""
    month_numbers = trends.month_numbers()
    month_count = max(len(month_numbers), 1)
    cluster_of_image = np.repeat(groups["cluster"], groups["count"])
    month_of_image = np.repeat(month_numbers.searchsorted(groups["month"]), groups["count"])
    _, host_of_image = np.unique(trends.hosts.load()[trends.members_of(groups)], return_inverse=True)

    # List each pair of a picture and a host once for each month in which it occurs, in order of time.
    pairs, pair_of_image = np.unique(pack(cluster_of_image, host_of_image), return_inverse=True)
    occurrences = np.unique(pair_of_image * month_count + month_of_image)
    pair_of_occurrence, months = np.divmod(occurrences, month_count)
    last_months = np.where(is_run_start(pair_of_occurrence), NEVER, np.roll(months, 1))

    both_months = months << MONTH_PLACE_BITS | (last_months - NEVER)
    keys, host_counts = np.unique(pack(firsts_of(pairs[pair_of_occurrence]), both_months), return_counts=True)
    clusters, both_months = unpack(keys)
    months, shifted_last_months = np.divmod(both_months, 1 << MONTH_PLACE_BITS)
    return HostReturns(clusters, months, shifted_last_months + NEVER, host_counts)


def _month_leaders(trends: Trends, total_images: Array, month: Month) -> _MonthLeaders:
    """Find a month's best pictures, and the others of its pictures that may top a longer period.

    A picture that only this month has can top a period only if it is among the best of such pictures.
    """
    groups = trends.groups[month.groups].load()
    totals = total_images[groups["cluster"]]
    only_here = groups[totals == groups["count"]]
    best = []
    for rivals in (groups, only_here):
        best += [rivals["cluster"][best_groups(rivals, rank, TOP)] for rank in get_args(Rank)]
    bar = int(np.sort(only_here["hosts"])[-TOP]) if len(only_here) >= TOP else 1
    recurring = groups["cluster"][(totals > groups["count"]) & (totals >= bar)]
    return _MonthLeaders(np.concatenate(best), recurring, bar)


def _likeliest_others(months: list[_MonthLeaders], total_images: Array, chosen: Array) -> tuple[Array, Array]:
    """Return the recurring pictures, beside those already chosen, that clear some month's bar by the most.

    The second result is `Leaders.largest_left_out`.
    """
    # A picture's clearance is its images in all, over the lowest bar of the months in which it is `recurring`.
    clearance = np.zeros(len(total_images), np.float32)
    for month in months:
        clearance[month.recurring] = np.maximum(
            clearance[month.recurring], total_images[month.recurring] / month.bar
        )
    clearance[chosen] = 0
    hopeful = np.flatnonzero(clearance)
    likeliest = hopeful[np.argsort(-clearance[hopeful], kind="stable")[:MAX_CONTENDERS]]

    is_left_out = clearance > 0
    is_left_out[likeliest] = False
    largest_left_out = []
    for month in months:
        left_out = month.recurring[is_left_out[month.recurring]]
        largest_left_out.append(total_images[left_out].max(initial=0))
    return likeliest, np.array(largest_left_out, int)


def _histories_of(engine: Engine, trends: Trends, contenders: Array) -> _Histories:
    """Gather the images and hosts of some clusters, which are in ascending order."""
    all_groups = trends.groups.load()
    groups = all_groups[np.isin(all_groups["cluster"], contenders)]
    groups = groups[np.argsort(groups["cluster"], kind="stable")]
    month_numbers = trends.month_numbers()
    images = np.zeros((len(month_numbers) + 1, len(contenders)), np.int32)
    month_places = month_numbers.searchsorted(groups["month"])
    columns = contenders.searchsorted(groups["cluster"])
    # The first row stays 0, for the sums before any month.
    images[month_places + 1, columns] = groups["count"]

    # Counting hosts takes many arrays with an entry for each image, so each task gets only some of the pictures.
    batches = spans_by_work(images.sum(axis=0), *HOST_TASK_IMAGES)
    bounds = columns.searchsorted([batch.start for batch in batches[1:]])
    parts = engine.map(partial(host_returns, trends), np.split(groups, bounds))
    returns = HostReturns._make(map(np.concatenate, zip(*parts, strict=True)))
    by_column = returns._replace(clusters=contenders.searchsorted(returns.clusters))
    return _Histories(month_numbers, images.cumsum(axis=0), by_column)


def _period_leaders(histories: _Histories, starts: range) -> Array:
    """Return the columns of the contenders that top a period of two months or more from one of these places."""
    leaders = []
    for start in starts:
        # Each of these arrays has a row for each period that starts here.
        last_months = histories.month_numbers[start + 1 :]
        first_months = np.full(len(last_months), histories.month_numbers[start])
        images = histories.images_between(first_months, last_months)
        hosts = _hosts_from(histories, start)
        rises = _rises(histories, first_months, last_months)

        for figures in (images, hosts, rises):
            leaders.append(_top_columns(np.where(images > 0, figures, -np.inf), hosts, images))
    return np.unique(np.concatenate(leaders))


def _hosts_from(histories: _Histories, start: int) -> Array:
    """Return a row of each contender's distinct hosts for each period of two months or more from this place."""
    returns = histories.returns
    contender_count = histories.images_before.shape[1]
    month_count = len(histories.month_numbers) - start
    is_first_in_period = (returns.last_months < start) & (returns.months >= start)
    months_from_start = returns.months[is_first_in_period] - start
    cells = months_from_start * contender_count + returns.clusters[is_first_in_period]
    new_hosts = np.bincount(cells, returns.host_counts[is_first_in_period], month_count * contender_count)
    return new_hosts.reshape(-1, contender_count).cumsum(axis=0)[1:].astype(np.int64)


def _rises(histories: _Histories, first_months: Array, last_months: Array) -> Array:
    """Return each contender's gain in images over the equally long period before, for each of some periods.

    Where the crawl does not reach back so far, a period's second half is compared with its first.
    """
    lengths = last_months - first_months + 1
    is_halved = first_months - lengths < histories.month_numbers[0]
    lengths = np.where(is_halved, lengths // 2, lengths)
    earlier_starts = np.where(is_halved, first_months, first_months - lengths)
    later = histories.images_between(last_months - lengths + 1, last_months)
    earlier = histories.images_between(earlier_starts, earlier_starts + lengths - 1)
    return later - earlier


def _top_columns(figures: Array, hosts: Array, images: Array) -> Array:
    """Return the columns that are among the TOP of any row. One whose figure is -inf is never among them.

    Ties go to the column with more hosts, and then to that with more images.
    """
    has_many_columns = figures.shape[1] > TOP
    least_of_top = np.partition(figures, -TOP, axis=1)[:, -TOP, None] if has_many_columns else -np.inf
    # Only the columns that reach that figure are sorted. The rows are in order, and the sort keeps them so.
    rows, columns = np.nonzero((figures >= least_of_top) & (figures > -np.inf))
    best_first = np.lexsort((-images[rows, columns], -hosts[rows, columns], -figures[rows, columns], rows))
    ranks = np.arange(len(rows)) - rows.searchsorted(rows)
    return columns[best_first[ranks < TOP]]
