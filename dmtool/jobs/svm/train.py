"""Training, start to end: scale, choose, map, solve."""

from dataclasses import dataclass, replace

import numpy as np

from dmtool.engine.base import Advance, Engine
from dmtool.errors import InputError, require
from dmtool.formats.labels import Classes, class_key
from dmtool.formats.layout import is_number
from dmtool.formats.vectors.read import AnyMatrix, Vectors
from dmtool.jobs.svm.defaults import PILOT_ROWS, completed
from dmtool.jobs.svm.design import Design, Features
from dmtool.jobs.svm.lbfgs import lbfgs
from dmtool.jobs.svm.maps import Fourier, Nystroem
from dmtool.jobs.svm.model import Model
from dmtool.jobs.svm.objective import Objective, Problem, Solution
from dmtool.jobs.svm.preconditioners import preconditioner
from dmtool.jobs.svm.scaling import fit_scaling
from dmtool.jobs.svm.settings import Settings
from dmtool.jobs.svm.stochastic import stochastic
from dmtool.storage import Array

MAX_WEIGHTS = 100_000_000
ROUGH_SHARE, ROUGH_EPOCHS = 8, 8
TOLERANCE = {"linear": 3e-4, "rbf": 3e-3}


@dataclass(frozen=True)
class Summary:
    rows: int
    dimensions: int
    classes: int
    skipped: int


@dataclass(frozen=True)
class Convergence:
    epochs: int
    objective: float
    converged: bool


@dataclass(frozen=True)
class Training:
    model: Model
    convergence: Convergence
    curve: list[tuple[int, float]]


class TrainingSet:
    """The input, parsed once and shuffled, so that every block has every class."""

    def __init__(self, engine: Engine, vectors: Vectors[AnyMatrix], settings: Settings) -> None:
        self.engine, self.vectors = engine, vectors
        matrix = self.vectors.matrix
        assert self.vectors.labels is not None
        self.classes = Classes.of(self.vectors.labels)
        _check_classes(self.classes)
        self.order = np.random.default_rng(settings.seed).permutation(len(matrix))
        self.scaling = fit_scaling(engine, matrix, settings)
        some = self.order[: PILOT_ROWS if settings.kernel == "rbf" else 1]
        self.settings = completed(
            engine, settings, self.scaling.apply(matrix.take(some)), self.classes.codes[some], len(matrix)
        )
        weights = (self.settings.features or len(self.scaling.scale)) * len(self.classes.names)
        require(
            weights <= MAX_WEIGHTS, f"features × classes is {weights:,}, over the limit of {MAX_WEIGHTS:,}"
        )

    def summary(self) -> Summary:
        return Summary(
            len(self.order), self.scaling.dimensions, len(self.classes.names), len(self.vectors.dropped)
        )

    def prepare(self, settings: Settings, order: Array) -> tuple[Features, Design]:
        """The first rows in this order are the landmarks, if the map has any."""
        features = Features(self.scaling, self._map(settings, order))
        return features, Design.prepare(self.engine, self.vectors.matrix, self.classes.codes, order, features)

    def train(self) -> Training:
        engine, settings = self.engine, self.settings
        has_choice = (
            settings.map == "nystroem" and settings.solver == "lbfgs" and settings.features != len(self.order)
        )
        features, design = self.prepare(settings, self._hard_rows_first() if has_choice else self.order)
        objective = Objective(engine.map, engine.scratch, design, Problem.of(settings, design))
        with engine.progress("Training", None) as advance:
            solution = solve(objective, settings, advance, engine.workers)
        value = float(objective(solution.weights)[0].sum())
        design.discard()
        model = Model.of(features, solution.weights, self.classes.names, self.vectors.names)
        return Training(model, Convergence(solution.curve[-1][0], value, solution.converged), solution.curve)

    def _hard_rows_first(self) -> Array:
        """Landmarks do most good near the boundary, which a small and rough model can show."""
        assert self.settings.features
        rough = replace(
            self.settings, features=max(self.settings.features // ROUGH_SHARE, 1), epochs=ROUGH_EPOCHS
        )
        _, design = self.prepare(rough, self.order)
        objective = Objective(self.engine.map, self.engine.scratch, design, Problem.of(rough, design))
        with self.engine.progress("Choosing landmarks", ROUGH_EPOCHS) as advance:
            shortfalls = objective.shortfalls(solve(objective, rough, advance).weights)
        design.discard()
        chances = shortfalls + shortfalls.mean() / 10 + 1e-9
        return self.order[
            np.argsort(np.random.default_rng(rough.seed).exponential(size=len(chances)) / chances)
        ]

    def _map(self, settings: Settings, order: Array) -> Nystroem | Fourier | None:
        if not (settings.features and settings.gamma):
            return None
        if settings.map == "fourier":
            rng = np.random.default_rng([settings.seed, 1])
            return Fourier.drawn(len(self.scaling.scale), settings.features, settings.gamma, rng)
        rows = self.scaling.apply(self.vectors.matrix.take(order[: settings.features]))
        nystroem = Nystroem.at(rows, settings.gamma)
        return nystroem if settings.solver == "lbfgs" else nystroem.whitened(rows)


def solve(
    objective: Objective, settings: Settings, advance: Advance = lambda: None, threads: int = 1
) -> Solution:
    if settings.solver == "lbfgs":
        ease = preconditioner(objective.design, objective.problem.c, threads)
        return lbfgs(objective, ease, TOLERANCE[settings.kernel], settings.epochs, advance)
    return stochastic(objective, settings.solver == "adam", settings.epochs, settings.seed, advance)


def _check_classes(classes: Classes) -> None:
    hint = "the label is the first column, unless --label-column or --labels says otherwise"
    count, rows = len(classes.names), len(classes.codes)
    require(
        count > 1, f"every row has the label {classes.names[0]!r}, and training needs two classes; {hint}"
    )
    fractions = [name for name in classes.names if is_number(name) and class_key(name)[0] % 1]
    if count > 10 and (2 * len(fractions) > count or count > 0.9 * rows):
        raise InputError(
            f"{count:,} labels such as {classes.names[-1]!r} in {rows:,} rows look like measurements or ids; {hint}"
        )
