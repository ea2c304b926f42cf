"""Cross-validation over C and gamma. Each gamma is mapped once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch
from dmtool.errors import require
from dmtool.jobs.svm.design import Design
from dmtool.jobs.svm.dual import Rows, cross_validated
from dmtool.jobs.svm.model import best_classes
from dmtool.jobs.svm.objective import Objective, Problem
from dmtool.jobs.svm.primal import solver
from dmtool.jobs.svm.settings import Settings
from dmtool.jobs.svm.training_set import TrainingSet

C_VALUES = {"linear": (0.01, 0.1, 1.0, 10.0, 100.0), "rbf": (0.1, 1.0, 10.0)}
GAMMA_FACTORS = (1 / 3, 1, 3)


@dataclass(frozen=True)
class Trial:
    c: float
    gamma: float | None
    accuracy: float  # Balanced, if the classes are.
    error: float
    converged: bool


@dataclass(frozen=True)
class Best:
    best_c: float
    best_gamma: float | None
    accuracy: float
    folds: int


def tune(
    data: TrainingSet, cs: Sequence[float], gammas: Sequence[float | None], folds: int
) -> tuple[list[Trial], Best]:
    settings = data.settings
    require(
        2 <= folds <= min(len(data.order), 100),
        "--folds must be from 2 to 100, and at most the number of rows",
    )
    if settings.gamma and not gammas:
        gammas = [float(f"{settings.gamma * factor:.3g}") for factor in GAMMA_FACTORS]
    grid = [
        [replace(settings, c=c, gamma=gamma) for c in cs or C_VALUES[settings.kernel]]
        for gamma in gammas or [None]
    ]
    trials = []
    for row in grid:
        results = (
            _dual_folds(data, row, folds) if settings.solver == "dual" else _primal_folds(data, row, folds)
        )
        for trial_settings, found in zip(row, np.array(results).reshape(len(row), folds, 3), strict=True):
            right, total, converged = found.T
            error = float((right / total).std(ddof=1) / np.sqrt(folds))
            trials.append(
                Trial(
                    trial_settings.c or 0,
                    trial_settings.gamma,
                    float(right.sum() / total.sum()),
                    error,
                    bool(converged.all()),
                )
            )
    best = max(trials, key=lambda trial: (round(trial.accuracy, 12), -trial.c))
    return trials, Best(best.c, best.gamma, best.accuracy, folds)


def _primal_folds(data: TrainingSet, trials: list[Settings], folds: int) -> list[Array]:
    """Each fold of each trial is a task."""
    design = data.design(data.features(trials[0], data.order), data.order)
    tasks = [(settings, fold) for settings in trials for fold in range(folds)]
    results = list(
        data.engine.map(partial(_validate, data.engine.scratch, design, folds), tasks, "Cross-validating")
    )
    design.discard(data.engine)
    return results


def _validate(scratch: Scratch, design: Design, folds: int, task: tuple[Settings, int]) -> Array:
    (settings, fold), engine = task, Engine(scratch)
    problem = Problem.of(settings, design.class_sizes, (fold, folds))
    with solver(engine, settings, design) as solve:
        solution = solve(design, problem, None, False)
    return _tally(problem, *Objective(engine, design, problem).scores(solution.weights), solution.converged)


def _dual_folds(data: TrainingSet, trials: list[Settings], folds: int) -> list[Array]:
    rows, labels, results = Rows.of(data), data.classes.codes[data.order], []
    for settings in trials:
        scores, converged = cross_validated(
            data, rows, problem := Problem.of(settings, data.class_sizes), folds
        )
        results += [_tally(problem, scores[fold], labels[fold::folds], converged) for fold in range(folds)]
    return results


def _tally(problem: Problem, scores: Array, labels: Array, converged: bool) -> Array:
    """The weight of a fold's rows that are predicted right, that of them all, and whether training converged."""
    costs = problem.class_costs[labels]
    return np.array([costs @ (best_classes(scores) == labels), costs.sum(), converged])
