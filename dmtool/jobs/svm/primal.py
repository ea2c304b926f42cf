"""Training on the weights themselves, by L-BFGS or stochastic steps over a design of mapped rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from dmtool.engine import Array, Engine
from dmtool.jobs.svm.calibration import MOST_ROWS, calibration_folds
from dmtool.jobs.svm.design import Design
from dmtool.jobs.svm.lbfgs import lbfgs
from dmtool.jobs.svm.objective import Fit, Objective, Problem, Solution, worst_margins
from dmtool.jobs.svm.preconditioners import preconditioner
from dmtool.jobs.svm.settings import Settings
from dmtool.jobs.svm.stochastic import stochastic
from dmtool.jobs.svm.training_set import TrainingSet

TOLERANCE = {"linear": 3e-4, "rbf": 3e-3}
ROUGH_TOLERANCE = 2e-2
ROUGH_SHARE, ROUGH_EPOCHS = 8, 8
AMPLE_ROWS = 30  # For each weight. Then a row's score hardly depends on whether training saw it.
WORKING_SET_ROWS = 20_000
NEAR_ROUGH_MARGIN, NEAR_MARGIN = 1.0, 1.05

Solve = Callable[
    [Design, Problem, Solution | None, bool], Solution
]  # From a start; and whether only roughly.


def fit_primal(data: TrainingSet) -> Fit:
    settings, order = data.settings, data.order
    if settings.map == "nystroem" and settings.solver == "lbfgs" and settings.features != len(order):
        margins = _rough_margins(data)
        if (
            len(order) >= max(WORKING_SET_ROWS, 2 * (settings.features or 0))
            and settings.loss != "log"
            and not settings.epochs
        ):
            return _fit_on_working_set(data, margins)
        order = order[_hard_rows_first(data, order, margins)]
    design = data.design(features := data.features(settings, order), order)
    problem, scored, start = Problem.of(settings, design.class_sizes), [], None
    with solver(data.engine, settings, design, "Training") as solve:
        for fold in calibration_folds(design.rows) if design.rows < AMPLE_ROWS * design.width else ():
            partial_problem = replace(problem, held_out=fold)
            start = solve(design, partial_problem, None, True)
            scored.append(Objective(data.engine, design, partial_problem).scores(start.weights))
        solution = solve(design, problem, None if settings.epochs else start, False)
    objective = Objective(data.engine, design, problem)
    value, scored = (
        objective(solution.weights)[0].sum(),
        scored or [objective.scores(solution.weights, MOST_ROWS)],
    )
    design.discard(data.engine)
    return Fit(features, solution, float(value), *map(np.concatenate, zip(*scored, strict=True)))


def _fit_on_working_set(data: TrainingSet, margins: Array) -> Fit:
    """Rows past the margin add nothing to the gradient. So they are scored once, and join only if they are near it.

    The rows that calibration needs are kept out until then too.
    """
    settings, engine, unseen = data.settings, data.engine, min(len(data.order) // 10, MOST_ROWS // 2)
    places = unseen + _hard_rows_first(data, data.order[unseen:], margins[unseen:])
    is_near = (margins[places] < NEAR_ROUGH_MARGIN) | (np.arange(len(places)) < (settings.features or 0))
    near, others = data.order[places[is_near]], np.append(data.order[:unseen], data.order[places[~is_near]])
    design = data.design(features := data.features(settings, near), near)
    problem = Problem.of(settings, design.class_sizes)
    with solver(data.engine, settings, design, "Training") as solve:
        start = solve(design, problem, None, True)
        scores, labels = Objective(engine, data.design(features, others, False), problem).scores(
            start.weights
        )
        design = design.joined(data.design(features, others[worst_margins(scores, labels) < NEAR_MARGIN]))
        solution = solve(design, problem, start, False)
    design.discard(engine)
    return Fit(features, solution, solution.curve[-1][1], scores[:unseen], labels[:unseen])


@contextmanager
def solver(engine: Engine, settings: Settings, design: Design, phase: str = "") -> Iterator[Solve]:
    """For this design, and for others that have the same features."""
    with engine.progress(phase, None) as advance:
        if settings.solver != "lbfgs":
            is_adam = settings.solver == "adam"
            yield lambda design, problem, *_: stochastic(
                Objective(engine, design, problem), is_adam, settings.epochs, settings.seed, advance
            )
            return
        with preconditioner(engine, design, settings.c or 1) as precondition:

            def solve(design: Design, problem: Problem, start: Solution | None, is_rough: bool) -> Solution:
                tolerance = ROUGH_TOLERANCE if is_rough else TOLERANCE[settings.kernel]
                return lbfgs(
                    Objective(engine, design, problem),
                    precondition,
                    tolerance,
                    settings.epochs,
                    advance,
                    start,
                )

            yield solve


def _rough_margins(data: TrainingSet) -> Array:
    """Each row's, on its worst side, under a small model that is hardly trained."""
    rough = replace(
        data.settings, features=max((data.settings.features or 0) // ROUGH_SHARE, 1), epochs=ROUGH_EPOCHS
    )
    design = data.design(data.features(rough, data.order), data.order)
    problem = Problem.of(rough, design.class_sizes)
    with solver(data.engine, rough, design, "Choosing landmarks") as solve:
        weights = solve(design, problem, None, False).weights
    margins = Objective(data.engine, design, problem).margins(weights)
    design.discard(data.engine)
    return margins


def _hard_rows_first(data: TrainingSet, rows: Array, margins: Array) -> Array:
    """A random order of their places. Landmarks do most good near the boundary."""
    costs = Problem.of(data.settings, data.class_sizes).class_costs[data.classes.codes[rows]]
    shortfalls = (1 - margins).clip(0, 1) * costs
    chances = shortfalls + shortfalls.mean() / 10 + 1e-9
    return np.argsort(np.random.default_rng(data.settings.seed).exponential(size=len(chances)) / chances)
