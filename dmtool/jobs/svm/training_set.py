"""The rows to train on, with their classes, their scaler and the settings. `run.prepare` puts them together."""

from dataclasses import dataclass, replace

import numpy as np

from dmtool.engine import Array, Engine
from dmtool.errors import InputError, require
from dmtool.features.categories import label_key
from dmtool.features.dataset import Dataset
from dmtool.features.labels import Classes
from dmtool.features.matrices import AnyMatrix
from dmtool.features.pipeline import Pipeline
from dmtool.features.range_scaling import RangeScaling, fit_ranges
from dmtool.features.scaler import Scaler
from dmtool.io.columns import is_number
from dmtool.jobs.svm.feature_space import FeatureSpace
from dmtool.jobs.svm.linalg import DenseOrSparse
from dmtool.jobs.svm.maps import Fourier, Nystroem, fit_projection
from dmtool.jobs.svm.settings import Settings
from dmtool.jobs.svm.summaries import Summary

# A model may have this many weights, which is a gigabyte of float32. The solvers hold several copies.
MAX_WEIGHTS = 250_000_000

# From this many rows on, a projection saves more time than it takes to fit. A rule of thumb.
MIN_PROJECTED_ROWS = 20_000
# It is fitted on this many rows. More would give truer axes, but take longer. A rule of thumb.
PROJECTION_SAMPLE_ROWS = 4000

# Labels seem to come from the wrong column if most are fractions, or if the number of classes is over
# MAX_CLASSES_PER_ROW of the number of rows. Up to FEW_CLASSES classes always pass. Both are rules of thumb.
FEW_CLASSES = 10
MAX_CLASSES_PER_ROW = 0.9


@dataclass(frozen=True)
class TrainingSet:
    """All that a solver needs.

    Attributes:
        engine: Where to run. The dataset lies in its scratch folder.
        dataset: All the input's rows, also those that are held out.
        classes: The names of the classes, and each of those rows' class.
        rows: The numbers of the rows to train on, shuffled.
        held_out_rows: The numbers of the others.
        scaler: Turns the dataset's rows into features of similar size.
        settings: The settings. Once `run.prepare` is done, none that applies is left open.
        projection: The principal axes onto which a Nyström map projects the rows, or None if it takes them whole.
    """

    engine: Engine
    dataset: Dataset
    classes: Classes
    rows: Array
    held_out_rows: Array
    scaler: Scaler
    settings: Settings
    projection: Array | None = None

    @property
    def matrix(self) -> AnyMatrix:
        """All the input's rows, unscaled."""
        return self.dataset.matrix

    @property
    def labels(self) -> Array:
        """The class of each of the matrix's rows."""
        return self.classes.codes

    @property
    def class_names(self) -> list[str]:
        """The classes, as the input spells them."""
        return self.classes.names

    @property
    def class_sizes(self) -> Array:
        """The number of training rows in each class."""
        return np.bincount(self.labels[self.rows], minlength=len(self.class_names))

    @property
    def is_sparse(self) -> bool:
        """Whether the scaled rows are sparse. Only then does the scaler list the indices that it uses."""
        return self.scaler.is_sparse

    @property
    def pipeline(self) -> Pipeline:
        """The steps from the input's columns to scaled features, which the model keeps."""
        return Pipeline(self.dataset.roles, self.dataset.encoder, self.scaler)

    def summary(self) -> Summary:
        """Return the size of the training set."""
        skipped = len(self.dataset.dropped)
        return Summary(len(self.rows), self.scaler.dimensions, len(self.class_names), skipped)

    def scaled_rows(self, rows: Array) -> DenseOrSparse:
        """Load and scale the rows that have these numbers."""
        return self.scaler.to_float32(self.matrix.take(rows))

    def require_room_for_weights(self) -> None:
        """Refuse a model that would have too many weights."""
        weights = (self.settings.features or self.scaler.width) * len(self.class_names)
        require(
            weights <= MAX_WEIGHTS, f"features × classes is {weights:,}, over the limit of {MAX_WEIGHTS:,}"
        )

    def with_projection(self) -> "TrainingSet":
        """Return the set with a projection, if that makes a Nyström map of many dense rows cheaper."""
        if self.settings.map == "nystroem" and not self.is_sparse and len(self.rows) >= MIN_PROJECTED_ROWS:
            sample = self.scaled_rows(self.rows[:PROJECTION_SAMPLE_ROWS])
            return replace(self, projection=fit_projection(sample))
        return self

    def feature_space(self, rows: Array) -> FeatureSpace:
        """Return the feature space that the settings describe. Any landmarks are the first of these rows."""
        settings = self.settings
        if settings.kernel == "linear":
            return FeatureSpace(self.scaler)

        assert settings.features is not None and settings.gamma is not None
        if settings.map == "fourier":
            # The 1 sets these draws apart from the shuffle's.
            rng = np.random.default_rng([settings.seed, 1])
            fourier = Fourier.drawn(self.scaler.width, settings.features, settings.gamma, rng)
            return FeatureSpace(self.scaler, fourier)

        landmark_rows = self.scaled_rows(rows[: settings.features])
        nystroem = Nystroem.at(landmark_rows, settings.gamma, self.projection)
        # Whitening costs a large product for every row. L-BFGS does without it, and puts the kernel in the penalty.
        if settings.solver != "lbfgs":
            nystroem = nystroem.whitened(landmark_rows)
        return FeatureSpace(self.scaler, nystroem)


def find_classes(dataset: Dataset) -> Classes:
    """Group the dataset's labels into classes, and refuse labels that seem to come from the wrong column."""
    assert dataset.labels is not None
    classes = Classes.of(dataset.labels.load())
    names = classes.names
    rows = len(classes.codes)
    hint = "the label is the first column, unless --label-column or --labels says otherwise"
    require(len(names) > 1, f"every row has the label {names[0]!r}, and training needs two classes; {hint}")

    are_measurements = 2 * sum(_is_fraction(name) for name in names) > len(names)
    are_ids = len(names) > MAX_CLASSES_PER_ROW * rows
    if len(names) > FEW_CLASSES and (are_measurements or are_ids):
        raise InputError(
            f"{len(names):,} labels such as {names[-1]!r} in {rows:,} rows look like measurements or ids; {hint}"
        )
    return classes


def _is_fraction(label: str) -> bool:
    """Return whether a label is a number that is not whole."""
    if not is_number(label):
        return False
    number, _ = label_key(label)  # The key starts with the label's value, even if that has a decimal comma.
    return number % 1 != 0


def fit_scaler(engine: Engine, dataset: Dataset, settings: Settings, class_count: int) -> Scaler:
    """Fit the scaler on all the dataset's rows."""
    assert settings.scale is not None
    wanted = RangeScaling(
        settings.transforms,
        scales=settings.scale,
        is_linear=settings.kernel == "linear",
        keeps_sparse=settings.solver == "dual",
        max_features=MAX_WEIGHTS // class_count,
        seed=settings.seed,
    )
    return fit_ranges(engine, dataset, wanted)
