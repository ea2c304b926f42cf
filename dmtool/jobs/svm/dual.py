"""Dual coordinate descent with shrinking (Hsieh et al., 2008), for wide sparse rows. Each class is a task."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, SparseMatrix, Stored, StoredObject, spans_by_work
from dmtool.errors import require
from dmtool.io.vectors import AnyMatrix
from dmtool.jobs.svm.calibration import calibration_folds
from dmtool.jobs.svm.design import Features
from dmtool.jobs.svm.kernels import SQUARED_HINGE, dual_epoch, row_scores
from dmtool.jobs.svm.objective import Fit, Problem, Solution
from dmtool.jobs.svm.scaling import Scaling
from dmtool.jobs.svm.training_set import TrainingSet
from dmtool.kernels.jit import read_only

TOLERANCE, ROUGH_TOLERANCE = 0.1, 1.0  # Of the spread of the projected gradients. The first is LIBLINEAR's.
MAX_EPOCHS = 1000
TASK_VALUES = 1 << 18, 1 << 20


@dataclass(frozen=True)
class Rows:
    """All the scaled rows as one sparse matrix, in input order."""

    values: Stored
    indices: Stored
    offsets: Stored
    labels: Stored
    order: Stored  # Those to train on, shuffled.
    width: int

    @classmethod
    def of(cls, data: TrainingSet) -> "Rows":
        matrix, scaling, scratch = data.vectors.matrix, data.scaling, data.engine.scratch
        require(
            scaling.used is not None, "--solver dual needs text or a sparse format, and these rows are dense"
        )
        assert isinstance(matrix, SparseMatrix)
        offsets = matrix.offsets.load() * max(len(scaling.transforms), 1)
        values, indices = (scratch.allocate((offsets[-1],), kind) for kind in (np.float32, np.int32))
        stored_offsets, labels, order = scratch.store(offsets, data.classes.codes, data.order)
        rows = cls(values, indices, stored_offsets, labels, order, scaling.width)
        fill = partial(_fill, rows, scratch.store_object((matrix, scaling)))
        data.engine.run(fill, spans_by_work(np.diff(offsets), *TASK_VALUES), "Making features")
        return rows

    def load(self) -> tuple[Array, Array, Array]:
        return self.values.load(), self.indices.load(), self.offsets.load()


@dataclass(frozen=True)
class _Result:
    """One class's."""

    scores: Array  # Of the held-out rows, fold after fold.
    curve: list[float]
    objective: float
    converged: bool


def fit_dual(data: TrainingSet) -> Fit:
    rows, sizes, folds = Rows.of(data), data.class_sizes, calibration_folds(len(data.order))
    weights = data.engine.scratch.allocate((len(sizes) if len(sizes) > 2 else 1, rows.width + 1), np.float32)
    results = _by_class(data, rows, Problem.of(data.settings, sizes), folds, weights)
    curves = itertools.zip_longest(*(np.diff(result.curve, prepend=0) for result in results), fillvalue=0)
    curve = list(enumerate(np.cumsum(list(map(sum, curves))).tolist(), 1))
    solution = Solution(weights.load(), curve, all(result.converged for result in results))
    labels = np.concatenate([data.classes.codes[data.order[fold::count]] for fold, count in folds])
    scores = np.stack([result.scores for result in results], axis=1)
    return Fit(Features(data.scaling), solution, sum(result.objective for result in results), scores, labels)


def cross_validated(data: TrainingSet, rows: Rows, problem: Problem, folds: int) -> tuple[list[Array], bool]:
    """Each fold's scores, and whether all converged."""
    results = _by_class(data, rows, problem, [(fold, folds) for fold in range(folds)], None)
    cuts = np.cumsum([len(data.order[fold::folds]) for fold in range(folds - 1)])
    return np.split(np.stack([result.scores for result in results], axis=1), cuts), all(
        r.converged for r in results
    )


def _by_class(
    data: TrainingSet, rows: Rows, problem: Problem, folds: Sequence[tuple[int, int]], weights: Stored | None
) -> list[_Result]:
    classes = len(data.classes.names)
    train = partial(_train_class, rows, problem, data.settings.epochs, data.settings.seed, folds, weights)
    return list(data.engine.map(train, range(classes) if classes > 2 else [1], "Training"))


def _train_class(
    rows: Rows, problem: Problem, epochs: int | None, seed: int, folds: Sequence[tuple[int, int]],
    weights: Stored | None, label: int,
) -> _Result:  # fmt: skip
    """Scores each fold by a solution without it. Given room for `weights`, it then goes on with all the rows."""
    order, labels, scores, converged = rows.order.load(), rows.labels.load(), [], True
    signs, costs = (
        np.where(labels == label, np.float32(1), np.float32(-1)),
        problem.c * problem.class_costs[labels],
    )
    start = partial(
        _Descent, rows, signs, costs, problem.loss == SQUARED_HINGE, np.random.default_rng([seed, label])
    )
    for fold, count in folds:
        descent = start()
        converged &= descent.run(
            np.delete(order, slice(fold, None, count)), ROUGH_TOLERANCE if weights else TOLERANCE, epochs
        )
        scores.append(descent.scores(order[fold::count]))
    if weights is None:
        return _Result(np.concatenate(scores), [], 0, converged)
    descent = start() if epochs else descent
    descent.curve.clear()
    converged = descent.run(order, TOLERANCE, epochs)
    weights[label if len(weights) > 1 else 0 :].write(descent.weights)
    shortfalls = (1 - signs[order] * descent.scores(order)).clip(0).astype(float)
    penalty = np.einsum("i,i", descent.weights, descent.weights, dtype=float) / 2
    return _Result(
        np.concatenate(scores),
        descent.curve,
        penalty + costs[order] @ shortfalls ** (1 + descent.is_squared),
        converged,
    )


class _Descent:
    def __init__(
        self, rows: Rows, signs: Array, costs: Array, is_squared: bool, rng: np.random.Generator
    ) -> None:
        self.is_squared, self._matrix, self._signs, self._costs, self._rng = (
            is_squared,
            rows.load(),
            signs,
            costs,
            rng,
        )
        self.weights: Array = np.zeros(rows.width + 1, np.float32)
        self._alphas: Array = np.zeros(len(signs))
        self.curve: list[float] = []  # The dual objective, which rises towards the one that is minimised.
        self._value = 0.0

    def run(self, rows: Array, tolerance: float, epochs: int | None) -> bool:
        """Says whether it converged. Rows that seem settled are left out, until the others are."""
        active, bounds = rows, (-np.inf, np.inf)
        for _ in range(epochs or MAX_EPOCHS):
            active, is_whole = self._rng.permutation(active), len(active) == len(rows)
            count, lowest, highest, gain = dual_epoch(
                *self._matrix,
                self._signs,
                self._costs,
                self.is_squared,
                self._alphas,
                self.weights,
                active,
                *bounds,
            )
            self._value += gain
            self.curve.append(self._value)
            if highest - lowest > tolerance:
                active, bounds = (
                    active[:count],
                    (lowest if lowest < 0 else -np.inf, highest if highest > 0 else np.inf),
                )
            elif is_whole:
                return True
            else:
                active, bounds = rows, (-np.inf, np.inf)
        return False

    def scores(self, rows: Array) -> Array:
        row_scores(
            *self._matrix, np.array(rows), read_only(self.weights), scores := np.empty(len(rows), np.float32)
        )
        return scores + self.weights[-1]


def _fill(rows: Rows, source: StoredObject[tuple[AnyMatrix, Scaling]], span: slice) -> None:
    matrix, scaling = source.load()
    scaled, first = (
        scaling.sparse(matrix.take(np.arange(span.start, span.stop))),
        int(rows.offsets[span].load()[0]),
    )
    rows.values[first:].write(scaled.values)
    rows.indices[first:].write(scaled.indices)
