"""The local search on a dense sample: descents by Hartigan's moves, and swaps to leave their local optima.

A *sure* round of swaps saves enough at once. Any other is a *gamble*, which pays only if the descent after it ends
below the best cost so far. A round that does not is a *miss*.
"""

import numpy as np

from dmtool.clustering.dense.partition import DensePartition
from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.dense.seeding import seed_centres
from dmtool.clustering.dense.swaps import plan_swaps
from dmtool.clustering.effort import DISTANCE_OVERHEAD, FEW_CENTRES, Effort
from dmtool.engine import Array, Engine

# Gambles may take this much work in all. A round counts as one pass with k + ROUND_OVERHEAD_CENTRES centres.
GAMBLING_WORK = 6e9
ROUND_OVERHEAD_CENTRES = 100

# The first gamble swaps one centre in this many, and each miss halves the number. The search gives up after so many
# misses with a single swap, or so many rounds in all.
CENTRES_PER_SWAP = 10
MAX_MISSES = 4
MAX_ROUNDS = 60

# A round is sure if it saves this many times the pass tolerance.
SURE_FACTOR = 6

# A sample's descents stop at these multiples of the sweep tolerance, since the result is refined on all rows anyway.
FIRST_DESCENT_FACTOR = 6
LATER_DESCENT_FACTOR = 2

# A descent stops after MAX_SWEEPS. It also stops if it would not beat the best cost so far, even were its latest gain
# repeated in each of the next LOOKAHEAD_SWEEPS.
MAX_SWEEPS = 95
LOOKAHEAD_SWEEPS = 10

# Finding candidates costs as much as many sweeps. The first, roughest ones serve fewer sweeps than later ones.
SWEEPS_PER_REFRESH = 8
SWEEPS_WITH_ROUGH_CANDIDATES = 2


def local_search(
    engine: Engine, points: DensePoints, k: int, seed: int, initial_centres: Array | None = None
) -> DensePartition:
    """Return a good partition of the points into k clusters, with its cost measured.

    Args:
        engine: Runs the larger steps.
        points: The points. The search takes memory for each, so they are mostly a sample.
        k: The number of clusters.
        seed: Decides every random draw.
        initial_centres: Points to start from, in place of seeding.
    """
    rng = np.random.default_rng(seed)
    effort = Effort.for_dense(len(points), k, points.dimensions)
    centres = seed_centres(engine, points, k, rng) if initial_centres is None else initial_centres
    partition = DensePartition.around(engine, points, centres, effort.candidates, effort.probed_shares[0])

    # Where passes are slow, the swaps that pay at once are made early, before candidates are sought more widely.
    early_saving = np.inf  # It stays so if there are no early swaps.
    for probed_share in effort.probed_shares[1:]:
        partition, early_saving = _swap_early(partition, probed_share, rng)

    partition.measure_cost()
    _descend(partition, effort, FIRST_DESCENT_FACTOR * effort.sweep_tolerance)
    # If early swaps were tried and saved little, further rounds would hardly repay their time.
    if early_saving < SURE_FACTOR * effort.pass_tolerance * partition.cost:
        return partition
    return _swap_while_it_pays(partition, effort, rng)


def _swap_early(
    partition: DensePartition, probed_share: float, rng: np.random.Generator
) -> tuple[DensePartition, float]:
    """Sweep briefly, make the swaps that pay at once, and find better candidates. Also return the swaps' saving."""
    for _ in range(SWEEPS_WITH_ROUGH_CANDIDATES):
        partition.sweep()
    swaps = plan_swaps(partition, rng)
    if swaps is None:
        partition.refresh_candidates(probed_share)
        return partition, 0.0
    swapped = partition.relabelled(swaps.labels, probed_share)
    partition.discard()
    return swapped, swaps.saving


def _swap_while_it_pays(best: DensePartition, effort: Effort, rng: np.random.Generator) -> DensePartition:
    """Try rounds of swaps, each followed by a descent, and return the best partition. All others are discarded."""
    k = len(best.totals.sizes)
    tolerance = LATER_DESCENT_FACTOR * effort.sweep_tolerance
    gambles_left = _affordable_gambles(best.points, k)
    swaps_per_gamble = max(k // CENTRES_PER_SWAP, 1)
    misses = 0
    for _ in range(MAX_ROUNDS):
        may_gamble = gambles_left >= 1 and misses < MAX_MISSES
        swaps = plan_swaps(best, rng, min_swaps=swaps_per_gamble if may_gamble else 0, misses=misses)
        if swaps is None:
            break
        is_sure = swaps.saving > SURE_FACTOR * effort.pass_tolerance * best.cost
        if not is_sure:
            if not may_gamble:
                break
            gambles_left -= 1

        swapped = best.relabelled(swaps.labels, effort.probed_shares[-1])
        swapped.measure_cost()
        _descend(swapped, effort, tolerance, cost_to_beat=best.cost)
        is_miss = swapped.cost > best.cost * (1 - tolerance)
        if swapped.cost < best.cost:
            best.discard()
            best = swapped
        else:
            swapped.discard()

        if is_miss:
            if is_sure:
                break
            if swaps_per_gamble == 1:
                misses += 1
            swaps_per_gamble = max(swaps_per_gamble // 2, 1)
    return best


def _affordable_gambles(points: DensePoints, k: int) -> float:
    """Return how many rounds may be gambles. With few centres, there is always one."""
    round_work = len(points) * (k + ROUND_OVERHEAD_CENTRES) * (points.dimensions + DISTANCE_OVERHEAD)
    gambles = GAMBLING_WORK / round_work
    if k <= FEW_CENTRES:
        gambles += 1
    return min(gambles, MAX_ROUNDS)


def _descend(
    partition: DensePartition, effort: Effort, tolerance: float, cost_to_beat: float = np.inf
) -> None:
    """Sweep until a sweep gains at most the share `tolerance` of the cost, or `cost_to_beat` is out of reach.

    Unlike the refining on all the rows, this has no passes, so it renews the candidates itself.
    """
    for sweeps in range(1, MAX_SWEEPS + 1):
        gain = partition.sweep()
        has_settled = gain <= tolerance * partition.cost
        is_hopeless = partition.cost - LOOKAHEAD_SWEEPS * gain > cost_to_beat
        if has_settled or is_hopeless:
            break
        if sweeps % SWEEPS_PER_REFRESH == 0 and gain > effort.pass_tolerance * partition.cost:
            partition.refresh_candidates(effort.probed_shares[-1])
    partition.measure_cost()
