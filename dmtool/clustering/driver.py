"""The default k-means, for dense and sparse rows alike."""

from functools import partial
from typing import Any

import numpy as np

from dmtool.clustering.assignment import Assignment, Solution
from dmtool.clustering.dense.assignment import DenseAssignment
from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.dense.strategy import DenseStrategy
from dmtool.clustering.effort import Effort
from dmtool.clustering.hartigan import Partition
from dmtool.clustering.sparse.assignment import SparseAssignment
from dmtool.clustering.sparse.points import SparsePoints
from dmtool.clustering.sparse.strategy import SparseStrategy
from dmtool.clustering.strategy import Result, Sample, Strategy
from dmtool.engine import Array, Engine, Scratch

AnyPoints = DensePoints | SparsePoints


def fit_centres(
    engine: Engine,
    points: AnyPoints,
    k: int,
    seed: int,
    initial_centres: Array | None = None,
    max_sweeps: int = 300,
) -> Solution:
    """Find k centres with a low cost, and give every row to the nearest.

    The search for a good local optimum runs on a sample, where it is cheap. Hartigan's method (Hartigan and Wong,
    1979) then refines the best result on all the rows.

    Args:
        engine: Runs the passes and the larger sweeps.
        points: The rows, of which at least k must be distinct.
        k: The number of centres.
        seed: Decides every random draw.
        initial_centres: A k × d array to refine in place of a search's result. Each centre keeps its number.
        max_sweeps: The most sweeps over all the rows.

    Returns:
        The centres, with each row's label and distance in scratch.
    """
    strategy = _strategy_for(points, k, seed, initial_centres)
    assignment = strategy.new_assignment(engine)

    if initial_centres is None:
        rng = np.random.default_rng(seed)
        sample = strategy.draw_sample(engine, rng)
        best = _best_of_starts(engine, strategy, sample, strategy.start_seeds(sample, rng))
        partition = strategy.extend_to_all_rows(best, assignment, rng)
    else:
        assignment.update(initial_centres, "Assigning")
        assignment.fill_empty_clusters()
        partition = assignment.partition()

    converged = _refine(assignment, partition, strategy.effort, max_sweeps)
    assignment.fill_empty_clusters()
    return assignment.finish(converged)


def assign_to_centres(engine: Engine, points: AnyPoints, centres: Array) -> Solution:
    """Give every row to the nearest of the k × d `centres`, exactly. The first centre wins a tie."""
    assignment: Assignment
    if isinstance(points, SparsePoints):
        assignment = SparseAssignment(engine, points)
    else:
        assignment = DenseAssignment(engine, points.projected_around(centres), len(centres))
    assignment.update(centres, "Assigning")
    return assignment.finish()


def _strategy_for(
    points: AnyPoints, k: int, seed: int, initial_centres: Array | None
) -> Strategy[Any, Any, Any]:
    if isinstance(points, SparsePoints):
        return SparseStrategy(points, k)
    return DenseStrategy.of(points, k, seed, initial_centres)


def _best_of_starts(
    engine: Engine, strategy: Strategy[Any, Sample, Result], sample: Sample, seeds: list[int]
) -> Result:
    """Search the sample once from each seed, and return the result with the least cost.

    A lone search has all the workers to itself. Several run side by side, each as one task.
    """
    if len(seeds) == 1:
        with engine.progress("Searching", None):
            return strategy.search(engine, sample, start_number=0, seed=seeds[0])

    search = partial(_search_in_task, engine.scratch, strategy, sample)
    results = engine.map(search, enumerate(seeds), "Searching")
    return min(results, key=lambda result: result.cost)


def _search_in_task(
    scratch: Scratch, strategy: Strategy[Any, Sample, Result], sample: Sample, start: tuple[int, int]
) -> Result:
    start_number, seed = start
    return strategy.search(Engine(scratch), sample, start_number, seed)


def _refine(assignment: Assignment, partition: Partition[Any], effort: Effort, max_sweeps: int) -> bool:
    """Alternate sweeps with exact passes until neither gains enough, and return whether that point was reached.

    It ends with a pass, so `assignment` is left exact for the final centres.
    """
    sweeps_left = max_sweeps
    with assignment.engine.progress("Refining", None) as advance:
        while True:
            sweeps = min(sweeps_left, effort.sweeps_per_pass or sweeps_left)
            descent = partition.descend(sweeps, effort.sweep_tolerance, advance)
            assignment.cost_history.extend(descent.costs)
            sweeps_left -= len(descent.costs)

            centres = partition.centres()
            partition.discard()
            assignment.update(centres, "Assigning")

            promises_little = assignment.promised_gain() <= effort.pass_tolerance * assignment.total_cost
            converged = descent.has_settled and promises_little
            if converged or sweeps_left == 0:
                return converged

            assignment.fill_empty_clusters()
            partition = assignment.partition()
