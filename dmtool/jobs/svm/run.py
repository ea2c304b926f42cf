"""Training, start to end: scale, choose, map, solve."""

from dataclasses import dataclass, replace

import numpy as np

from dmtool.engine import Array, Engine
from dmtool.errors import InputError, require
from dmtool.io.columns import is_number
from dmtool.io.labels import Classes, class_key
from dmtool.io.vectors import AnyMatrix, Vectors
from dmtool.jobs.svm.defaults import PILOT_ROWS, completed
from dmtool.jobs.svm.design import Design, Features
from dmtool.jobs.svm.lbfgs import lbfgs
from dmtool.jobs.svm.maps import Fourier, Nystroem
from dmtool.jobs.svm.model import Model
from dmtool.jobs.svm.objective import Objective, Problem, Solution
from dmtool.jobs.svm.preconditioners import preconditioner
from dmtool.jobs.svm.scaling import Scaling, fit_scaling
from dmtool.jobs.svm.settings import Settings
from dmtool.jobs.svm.stochastic import stochastic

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
    data: "TrainingSet"
    model: Model
    convergence: Convergence
    curve: list[tuple[int, float]]

    def notes(self) -> list[str | None]:
        warning = (
            f"Training had not converged after {self.convergence.epochs} epochs; raise --epochs or lower -C."
        )
        return [None if self.convergence.converged else warning]


def prepare(engine: Engine, vectors: Vectors[AnyMatrix], settings: Settings) -> "TrainingSet":
    """Shuffles the rows, so that every chunk has every class; scales them; and fills in the settings."""
    assert vectors.labels is not None
    matrix, classes = vectors.matrix, _checked(Classes.of(vectors.labels.load()))
    order = np.random.default_rng(settings.seed).permutation(len(matrix))
    scaling = fit_scaling(engine, matrix, settings)
    pilot = order[: PILOT_ROWS if settings.kernel == "rbf" else 1]
    settings = completed(
        engine, settings, scaling.apply(matrix.take(pilot)), classes.codes[pilot], len(matrix)
    )
    weights = (settings.features or len(scaling.scale)) * len(classes.names)
    require(weights <= MAX_WEIGHTS, f"features × classes is {weights:,}, over the limit of {MAX_WEIGHTS:,}")
    return TrainingSet(engine, vectors, classes, order, scaling, settings)


def train(data: "TrainingSet") -> Training:
    engine, settings = data.engine, data.settings
    has_choice = (
        settings.map == "nystroem" and settings.solver == "lbfgs" and settings.features != len(data.order)
    )
    order = _hard_rows_first(data) if has_choice else data.order
    features, design = data.design(settings, order)
    objective = Objective(engine, design, Problem.of(settings, design))
    solution = solve(objective, settings, "Training")
    convergence = Convergence(
        solution.curve[-1][0], float(objective(solution.weights)[0].sum()), solution.converged
    )
    design.discard(engine)
    model = Model.of(features, solution.weights, data.classes.names, data.vectors.selection)
    return Training(data, model, convergence, solution.curve)


@dataclass(frozen=True)
class TrainingSet:
    engine: Engine
    vectors: Vectors[AnyMatrix]
    classes: Classes
    order: Array
    scaling: Scaling
    settings: Settings

    def summary(self) -> Summary:
        return Summary(
            len(self.order), self.scaling.dimensions, len(self.classes.names), len(self.vectors.dropped)
        )

    def design(self, settings: Settings, order: Array) -> tuple[Features, Design]:
        """The first rows in this order are the landmarks, if the map has any."""
        features = Features(self.scaling, self._map(settings, order))
        return features, Design.prepare(self.engine, self.vectors.matrix, self.classes.codes, order, features)

    def _map(self, settings: Settings, order: Array) -> Nystroem | Fourier | None:
        if not (settings.features and settings.gamma):
            return None
        if settings.map == "fourier":
            rng = np.random.default_rng([settings.seed, 1])
            return Fourier.drawn(len(self.scaling.scale), settings.features, settings.gamma, rng)
        rows = self.scaling.apply(self.vectors.matrix.take(order[: settings.features]))
        nystroem = Nystroem.at(rows, settings.gamma)
        return nystroem if settings.solver == "lbfgs" else nystroem.whitened(rows)


def solve(objective: Objective, settings: Settings, phase: str = "") -> Solution:
    with objective.engine.progress(phase, None) as advance:
        if settings.solver != "lbfgs":
            return stochastic(objective, settings.solver == "adam", settings.epochs, settings.seed, advance)
        with preconditioner(objective.engine, objective.design, objective.problem.c) as precondition:
            return lbfgs(objective, precondition, TOLERANCE[settings.kernel], settings.epochs, advance)


def _hard_rows_first(data: TrainingSet) -> Array:
    """Landmarks do most good near the boundary, which a small and rough model can show."""
    assert data.settings.features
    rough = replace(
        data.settings, features=max(data.settings.features // ROUGH_SHARE, 1), epochs=ROUGH_EPOCHS
    )
    _, design = data.design(rough, data.order)
    objective = Objective(data.engine, design, Problem.of(rough, design))
    shortfalls = objective.shortfalls(solve(objective, rough, "Choosing landmarks").weights)
    design.discard(data.engine)
    chances = shortfalls + shortfalls.mean() / 10 + 1e-9
    return data.order[np.argsort(np.random.default_rng(rough.seed).exponential(size=len(chances)) / chances)]


def _checked(classes: Classes) -> Classes:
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
    return classes
