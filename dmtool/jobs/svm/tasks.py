"""What a model predicts: a class, a number, or a set of labels.

Every task trains the same scorers, each a linear function of the features. A task says what each scorer should give
for a row, which is its goal, and what the scores mean. The rows' `labels` are one array, whose form is the task's:

    Classification: The number of each row's class, as int32.
    Regression: Each row's number, standardised, as float32.
    Multilabel: Each row's set, as a row of bits (see `LabelSets`).
"""

import json
import math
import sys
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from dmtool.engine import Array, offsets_of
from dmtool.errors import InputError, require
from dmtool.features.categories import label_key
from dmtool.features.dataset import Dataset
from dmtool.features.label_cells import LabelKind, numbers_of, split_set
from dmtool.features.label_sets import LabelSets, unpack_sets
from dmtool.features.labels import TASK_HINT, Classes
from dmtool.io import Strings, StringTable
from dmtool.io.columns import is_number
from dmtool.io.schema import quoted_column
from dmtool.jobs.svm.calibration import Calibration
from dmtool.jobs.svm.one_vs_rest import ScoredRows, class_of_scorer, scorer_count
from dmtool.jobs.svm.settings import TaskName
from dmtool.wording import counted

# Labels seem to come from the wrong column if most are fractions, or if the number of classes is over
# MAX_CLASSES_PER_ROW of the number of rows. Up to FEW_CLASSES classes always pass. Both are rules of thumb.
FEW_CLASSES = 10
MAX_CLASSES_PER_ROW = 0.9

# A predicted number is printed to this many decimals of the labels' standard deviation, as far as float32 goes.
PRINTED_SCALE_DECIMALS = 6
# Predicted numbers are counted between these edges, in standard deviations from the mean.
HISTOGRAM_EDGES = np.linspace(-5, 5, 51)


@dataclass(frozen=True)
class Task(ABC):
    """What training has learnt of its labels, which the model keeps.

    Attributes:
        classes: The labels, as training spelled them. Regression has none.
        name: The value of --task.
        label_kind: What a cell of the label's column holds.
    """

    name: ClassVar[TaskName]
    label_kind: ClassVar[LabelKind]

    classes: list[str] = field(default_factory=list)

    @classmethod
    @abstractmethod
    def fit(cls, cells: Strings) -> tuple[Self, Array]:
        """Return the task that these cells pose, and their `labels`. Refuse cells that nothing can be learnt from."""

    @property
    def has_classes(self) -> bool:
        """Whether the scorers tell rows apart, by the sign of a score, rather than estimate a number."""
        return bool(self.classes)

    @property
    @abstractmethod
    def description(self) -> str:
        """What follows "Trained on 100 rows" in a sentence."""

    @property
    @abstractmethod
    def scorer_names(self) -> list[str]:
        """What each scorer stands for."""

    @property
    def scorer_count(self) -> int:
        """The number of scorers."""
        return len(self.scorer_names)

    @property
    def output_count(self) -> int:
        """The number of classes or labels, or 1 in regression. Limits on memory are reckoned by it."""
        return max(len(self.classes), 1)

    @abstractmethod
    def goals(self, labels: Array, scorers: slice = slice(None)) -> Array:
        """Return what a run of scorers should give for each row, as float32 of shape (rows, scorers).

        With classes, that is 1 on the rows of the scorer's class, and -1 on the rest.
        """

    def worst_margins(self, scores: Array, labels: Array) -> Array:
        """Return each row's smallest margin over all the scorers.

        A margin is a score, signed so that it is positive on the correct side. The hinge losses are zero from 1 on.
        """
        return (scores * self.goals(labels)).min(axis=1)

    def as_classes(self, rows: ScoredRows) -> ScoredRows:
        """Return scored rows as rows of one class each, which a calibration or a threshold can be fitted to."""
        return rows

    def probabilities(self, calibration: Calibration, scores: Array) -> Array:
        """Return each row's probability of each of the `classes`."""
        return calibration.probabilities(scores)

    @property
    def score_origin_and_unit(self) -> tuple[float, float]:
        """What a score of 0 stands for, and what 1 more adds. Only regression has a scale of its own."""
        return 0.0, 1.0

    @abstractmethod
    def spelled(self, decisions: Array) -> Strings | Array:
        """Return the output's column of labels, given what `Model.decide` returned."""

    @abstractmethod
    def values(self, decisions: Array, typed_classes: Array) -> Array:
        """Return the predictions for a caller in Python, given the classes in the type that it used."""

    @abstractmethod
    def histogram(self, decisions: Array) -> Array:
        """Count the rows that got each class, or in regression a number in each range."""

    def fitted_to_rows(self, cells: StringTable, labels: Array, rows: Array) -> tuple[Self, Array]:
        """Return the task and all the labels, fitted anew to the training rows alone.

        Only regression changes, so that the held-out numbers play no part in its scale. The classes stay those of all
        the rows.
        """
        return self, labels

    def strata(self, labels: Array) -> Array:
        """Return a number for each row, such that a split should give each number's rows the same shares."""
        return np.zeros(len(labels), np.int32)

    def saved(self) -> dict[str, Any]:
        """Return the task for a model's JSON."""
        return {"name": self.name, **asdict(self)}

    @staticmethod
    def of_saved(saved: dict[str, Any]) -> "Task":
        """Rebuild a task from what `saved` returned."""
        fields = dict(saved)
        return TASKS[fields.pop("name")](**fields)


@dataclass(frozen=True)
class Classification(Task):
    """Each row is of one class. See `one_vs_rest.py`."""

    name = "classification"
    label_kind = "class"

    @classmethod
    def fit(cls, cells: Strings) -> tuple[Self, Array]:
        classes = Classes.of(cells)
        names = classes.names
        require(
            len(names) > 1,
            f"every row has the label {names[0]!r}, and training needs two classes",
        )
        are_measurements = 2 * sum(_is_fraction(name) for name in names) > len(names)
        are_ids = len(names) > MAX_CLASSES_PER_ROW * len(cells)
        if len(names) > FEW_CLASSES and (are_measurements or are_ids):
            raise InputError(
                f"{len(names):,} labels such as {names[-1]!r} in {len(cells):,} rows look like measurements or ids; "
                f"{TASK_HINT}"
            )
        return cls(names), classes.codes

    @property
    def description(self) -> str:
        return f"of {len(self.classes):,} classes"

    @property
    def scorer_names(self) -> list[str]:
        first_class = class_of_scorer(0, self.scorer_count)
        return self.classes[first_class:]

    @property
    def scorer_count(self) -> int:
        return scorer_count(len(self.classes))

    def goals(self, labels: Array, scorers: slice = slice(None)) -> Array:
        first_class = class_of_scorer(0, self.scorer_count)
        positive_classes = np.arange(first_class, len(self.classes))[scorers]
        return _signs(labels[:, None] == positive_classes)

    def strata(self, labels: Array) -> Array:
        return labels

    def spelled(self, decisions: Array) -> Strings:
        return Strings.of(self.classes)[decisions]

    def values(self, decisions: Array, typed_classes: Array) -> Array:
        return typed_classes[decisions]

    def histogram(self, decisions: Array) -> Array:
        return np.bincount(decisions, minlength=len(self.classes))


@dataclass(frozen=True)
class Multilabel(Task):
    """Each row has any number of labels. Each label has a scorer, which decides on it alone."""

    name = "multilabel"
    label_kind = "set"

    @classmethod
    def fit(cls, cells: Strings) -> tuple[Self, Array]:
        sets = LabelSets.of(cells)
        names = sets.names
        require(names, "no row has any label")
        require((sets.bits != sets.bits[0]).any(), "every row has the same labels")
        most_labels_of_a_row = np.bitwise_count(sets.bits).sum(axis=1).max()
        spaced_names = [name for name in names if " " in name]
        if most_labels_of_a_row == 1 and spaced_names:
            raise InputError(
                f"no row has several labels, unless spaces part those in {spaced_names[0]!r}; "
                "part them by commas, or leave out --task multilabel"
            )
        return cls(names), sets.bits

    @property
    def description(self) -> str:
        return f"with {counted(len(self.classes), 'label')}"

    @property
    def scorer_names(self) -> list[str]:
        return self.classes

    def goals(self, labels: Array, scorers: slice = slice(None)) -> Array:
        # Only the bytes of these scorers are unpacked, since there may be thousands of others.
        start, stop, _ = scorers.indices(self.scorer_count)
        first_byte, first_bit = divmod(start, 8)
        has_label = unpack_sets(labels[:, first_byte:], first_bit + stop - start)
        return _signs(has_label[:, first_bit:])

    def as_classes(self, rows: ScoredRows) -> ScoredRows:
        """Make each pair of a row and a label a row of two classes. A rare label has too few rows to stand alone."""
        has_label = unpack_sets(rows.labels, self.scorer_count)
        weights = None if rows.weights is None else rows.weights.repeat(self.scorer_count)
        return ScoredRows(rows.scores.reshape(-1, 1), has_label.reshape(-1).astype(np.int32), weights)

    def probabilities(self, calibration: Calibration, scores: Array) -> Array:
        # The calibration was fitted to the pairs of `as_classes`, whose second class means that the row has the label.
        by_pair = calibration.probabilities(scores.reshape(-1, 1))
        return by_pair[:, 1].reshape(scores.shape)

    def spelled(self, decisions: Array) -> Strings:
        """Part each row's labels by commas. If one would not be read back from that, all sets are lists of JSON."""
        sets = self.values(decisions, np.array(self.classes, object))
        are_read_together = split_set(",".join(self.classes)) == self.classes
        are_read_alone = all(split_set(name) == [name] for name in self.classes)
        if are_read_together and are_read_alone:
            return Strings.of(map(",".join, sets))
        return Strings.of(json.dumps(labels, ensure_ascii=False) for labels in sets)

    def values(self, decisions: Array, typed_classes: Array) -> Array:
        """Return an array that has a list for each row."""
        _, label_numbers = decisions.nonzero()
        labels = typed_classes[label_numbers].tolist()
        offsets = offsets_of(decisions.sum(axis=1)).tolist()
        return np.fromiter((labels[start:stop] for start, stop in pairwise(offsets)), object, len(decisions))

    def histogram(self, decisions: Array) -> Array:
        return decisions.sum(axis=0)


@dataclass(frozen=True)
class Regression(Task):
    """Each row has a number. The one scorer estimates it standardised, so that its unit and its origin play no part.

    Attributes:
        shift: The mean of the numbers.
        scale: Their standard deviation.
    """

    name = "regression"
    label_kind = "number"

    shift: float = 0.0
    scale: float = 1.0

    @classmethod
    def fit(cls, cells: Strings) -> tuple[Self, Array]:
        return cls._standardising(numbers_of(cells), slice(None))

    def fitted_to_rows(self, cells: StringTable, labels: Array, rows: Array) -> tuple[Self, Array]:
        if len(rows) == len(labels):
            return self, labels
        return self._standardising(numbers_of(cells.load()), rows)

    @classmethod
    def _standardising(cls, numbers: Array, rows: Array | slice) -> tuple[Self, Array]:
        """Fit the shift and the scale to some of the numbers, and apply them to all."""
        known = numbers[rows]
        require(
            known.min() < known.max(),
            f"every row to train on has the label {known[0]:g}, and regression needs different ones",
        )
        shift = float(known.mean())
        deviations = known - shift
        # Dividing by the largest keeps tiny deviations from vanishing when they are squared.
        largest = np.abs(deviations).max()
        scale = float(largest * (deviations / largest).std())
        with np.errstate(over="ignore"):  # Only the label of a row that is not trained on can overflow.
            return cls(shift=shift, scale=scale), ((numbers - shift) / scale).astype(np.float32)

    @property
    def description(self) -> str:
        return "to predict a number"

    @property
    def scorer_names(self) -> list[str]:
        return ["value"]

    def goals(self, labels: Array, scorers: slice = slice(None)) -> Array:
        return labels[:, None]

    def worst_margins(self, scores: Array, labels: Array) -> Array:
        """Return 1 minus each row's error, so that here too the loss grows as a margin falls under 1."""
        return 1 - np.abs(scores[:, 0] - labels)

    def numbers(self, scores: Array) -> Array:
        """Return the predictions in the labels' own unit, given scores of shape (rows, 1)."""
        return scores[:, 0].astype(np.float64) * self.scale + self.shift

    @property
    def score_origin_and_unit(self) -> tuple[float, float]:
        return self.shift, self.scale

    def spelled(self, decisions: Array) -> Array:
        decimals = PRINTED_SCALE_DECIMALS - math.floor(math.log10(self.scale))
        if decimals >= sys.float_info.max_10_exp:
            return decisions  # Rounding multiplies by 10 to this power, which would overflow.
        return decisions.round(decimals)

    def values(self, decisions: Array, typed_classes: Array) -> Array:
        return decisions

    @property
    def histogram_edges(self) -> Array:
        """The edges of the ranges that `histogram` counts."""
        return HISTOGRAM_EDGES * self.scale + self.shift

    def histogram(self, decisions: Array) -> Array:
        """Count the rows in each range. The outermost have all that lie beyond."""
        ranges = self.histogram_edges[1:-1].searchsorted(decisions)
        return np.bincount(ranges, minlength=len(HISTOGRAM_EDGES) - 1)


TASKS: dict[str, type[Task]] = {task.name: task for task in (Classification, Regression, Multilabel)}


def find_task(dataset: Dataset, name: TaskName) -> tuple[Task, Array]:
    """Return the task that a dataset's labels pose, and each row's label. The cells must be of its `label_kind`."""
    assert dataset.labels is not None
    try:
        return TASKS[name].fit(dataset.labels.load())
    except InputError as error:
        if dataset.reading is None or dataset.roles is None or dataset.roles.label is None:
            raise
        schema = dataset.reading.schema
        if dataset.roles.label >= schema.width:  # The labels of LIBSVM and of an .npz are in no column.
            raise
        column = quoted_column(schema, dataset.roles.label)
        raise InputError(
            f"{error.args[0]}; the labels were read from {column} (see --label-column)"
        ) from None


def _signs(is_positive: Array) -> Array:
    return np.where(is_positive, np.float32(1), np.float32(-1))


def _is_fraction(label: str) -> bool:
    """Return whether a label is a number that is not whole."""
    if not is_number(label):
        return False
    number, _ = label_key(label)  # The key starts with the label's value, even if that has a decimal comma.
    return number % 1 != 0
