"""Cross-validation over C and gamma. Each gamma is mapped once, and each fold of each C is a task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch
from dmtool.errors import require
from dmtool.jobs.svm.design import Design
from dmtool.jobs.svm.model import best_classes
from dmtool.jobs.svm.objective import Objective, Problem
from dmtool.jobs.svm.run import TrainingSet, solve
from dmtool.jobs.svm.settings import Settings

C_VALUES = {"linear": (0.01, 0.1, 1.0, 10.0), "rbf": (0.1, 1.0, 10.0)}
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
    engine, settings = data.engine, data.settings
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
        _, design = data.design(row[0], data.order)
        tasks = [(trial_settings, fold) for trial_settings in row for fold in range(folds)]
        results = engine.map(partial(_validate, engine.scratch, design, folds), tasks, "Cross-validating")
        for trial_settings, found in zip(
            row, np.array(list(results)).reshape(len(row), folds, 3), strict=True
        ):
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
        design.discard(engine)
    best = max(trials, key=lambda trial: (round(trial.accuracy, 12), -trial.c))
    return trials, Best(best.c, best.gamma, best.accuracy, folds)


def _validate(scratch: Scratch, design: Design, folds: int, task: tuple[Settings, int]) -> Array:
    """The weight of the held-out rows that are predicted right, that of them all, and whether training converged."""
    settings, fold = task
    problem = Problem.of(settings, design, (fold, folds))
    solution = solve(Objective(Engine(scratch), design, problem), settings)
    weights, right, total = solution.weights.T.astype(np.float32), 0.0, 0.0
    for chunk in design.chunks:
        rows = np.flatnonzero(problem.is_held_out(chunk))
        labels, scores = chunk.labels.load()[rows], chunk.features()[rows] @ weights[:-1] + weights[-1]
        right += problem.class_costs[labels] @ (best_classes(scores) == labels)
        total += problem.class_costs[labels].sum()
    return np.array([right, total, solution.converged])
