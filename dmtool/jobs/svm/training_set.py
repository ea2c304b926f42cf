"""The rows to train on: shuffled, with their classes, their scaling and the completed settings."""

from dataclasses import dataclass

import numpy as np

from dmtool.encoding import Encoded, Encoding
from dmtool.engine import Array, Engine
from dmtool.errors import InputError, require
from dmtool.io.columns import is_number
from dmtool.io.labels import Classes, class_key
from dmtool.io.vectors import AnyMatrix, Vectors
from dmtool.jobs.svm.defaults import completed
from dmtool.jobs.svm.design import Design, Features
from dmtool.jobs.svm.maps import Fourier, Nystroem, main_directions
from dmtool.jobs.svm.scaling import Scaling, fit_scaling
from dmtool.jobs.svm.settings import Settings

MAX_WEIGHTS = 250_000_000
PROJECTED_ROWS, PROJECTION_SAMPLE = 20_000, 4000


@dataclass(frozen=True)
class Summary:
    rows: int
    dimensions: int
    classes: int
    skipped: int


@dataclass(frozen=True)
class TrainingSet:
    engine: Engine
    vectors: Vectors[AnyMatrix]
    encoding: Encoding | None
    classes: Classes
    order: Array  # The rows that training may see.
    held_out: Array  # The others.
    scaling: Scaling
    settings: Settings
    projection: Array | None  # Onto the directions in which the kernel takes its distances.

    @classmethod
    def of(cls, engine: Engine, encoded: Encoded, settings: Settings, holdout: float = 0) -> "TrainingSet":
        """Shuffles the rows, so that every chunk has every class; scales them; and fills in the settings."""
        vectors, encoding = encoded.vectors, encoded.encoding
        assert vectors.labels is not None
        matrix, classes = vectors.matrix, _checked(Classes.of(vectors.labels.load()))
        order, held_out = _stratified(
            np.random.default_rng(settings.seed).permutation(len(matrix)), classes, holdout
        )
        scaling, settings = fit_scaling(engine, matrix, encoding, settings, MAX_WEIGHTS // len(classes.names))
        settings = completed(engine, settings, matrix, scaling, encoding, order, classes.codes)
        weights = (settings.features or scaling.width) * len(classes.names)
        require(
            weights <= MAX_WEIGHTS, f"features × classes is {weights:,}, over the limit of {MAX_WEIGHTS:,}"
        )
        is_projected = settings.map == "nystroem" and scaling.used is None and len(order) >= PROJECTED_ROWS
        projection = (
            main_directions(scaling.apply(matrix.take(order[:PROJECTION_SAMPLE]))) if is_projected else None
        )
        return cls(engine, vectors, encoding, classes, order, held_out, scaling, settings, projection)

    @property
    def class_sizes(self) -> Array:
        return np.bincount(self.classes.codes[self.order], minlength=len(self.classes.names))

    def summary(self) -> Summary:
        return Summary(
            len(self.order), self.scaling.dimensions, len(self.classes.names), len(self.vectors.dropped)
        )

    def features(self, settings: Settings, order: Array) -> Features:
        """The first rows in this order are the landmarks, if the map has any."""
        if not (settings.features and settings.gamma):
            return Features(self.scaling)
        if settings.map == "fourier":
            rng = np.random.default_rng([settings.seed, 1])
            return Features(
                self.scaling, Fourier.drawn(self.scaling.width, settings.features, settings.gamma, rng)
            )
        rows = self.scaling.apply(self.vectors.matrix.take(order[: settings.features]))
        nystroem = Nystroem.at(rows, settings.gamma, self.projection)
        return Features(self.scaling, nystroem if settings.solver == "lbfgs" else nystroem.whitened(rows))

    def design(self, features: Features, order: Array, is_cached: bool = True) -> Design:
        design = Design.of(
            self.engine.scratch, self.vectors.matrix, self.classes.codes, order, features, self.class_sizes
        )
        return design.cached(self.engine) if is_cached else design


def _stratified(order: Array, classes: Classes, share: float) -> tuple[Array, Array]:
    """Holds out this share of each class, as nearly as may be, but never its last row."""
    if not share:
        return order, order[:0]
    by_class = order[classes.codes[order].argsort(kind="stable")]
    is_held = np.diff(np.floor(np.arange(len(order) + 1) * share + 0.5)) > 0
    is_held[
        np.flatnonzero(np.diff(classes.codes[by_class], prepend=-1))[
            np.bincount(classes.codes[by_class], ~is_held) == 0
        ]
    ] = False
    require(is_held.any(), f"--holdout {share} of {len(order)} rows leaves none to test on")
    held_out = np.sort(by_class[is_held])
    return order[~np.isin(order, held_out)], held_out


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
