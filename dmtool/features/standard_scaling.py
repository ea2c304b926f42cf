"""Fits scalers that give each column a mean of 0 and a standard deviation of 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Matrix, Stored, add
from dmtool.features.dataset import Dataset
from dmtool.features.matrices import AnyMatrix, load_rows, row_spans
from dmtool.features.sampling import rows_by_weight, uniform_rows
from dmtool.features.scaler import Scaler
from dmtool.features.transforms import transform

# The sizes of the sample for a rough mean and variance. Its cost does not grow with the input.
SAMPLE_VALUES = 1 << 17
MIN_DENSE_SAMPLE_ROWS = 200
SPARSE_SAMPLE_ROWS = 2000

# A column is constant if rounding could explain its spread. The values themselves may be off by the first share of
# their size. Their variance is a difference of squares about an origin, so the spread may also be off by the second
# share of the mean's distance from that origin.
VALUE_ROUNDING = 1e-13
VARIANCE_ROUNDING = 1e-7

# `standardise_outsized` leaves a column alone if its largest magnitude lies between these. They are rules of thumb,
# which keep shares, flags and small counts as they are.
MIN_PLAIN_SIZE = 0.05
MAX_PLAIN_SIZE = 10


@dataclass(frozen=True)
class ColumnMoments:
    """The weighted mean and standard deviation of each column, over all the rows.

    Attributes:
        mean: Each column's mean.
        spread: Its standard deviation.
        is_constant: Whether rounding could explain that.
        is_flag: Whether it has no other values than 0 and 1.
        total_weight: The weight of all the rows.
    """

    mean: Array
    spread: Array
    is_constant: Array
    is_flag: Array
    total_weight: float

    @classmethod
    def of(
        cls, engine: Engine, dataset: Dataset, width: int, first_index: int, ones: Array | None = None
    ) -> "ColumnMoments":
        """Measure the columns in one pass.

        Args:
            engine: Runs the pass.
            dataset: The rows, with any weights.
            width: The number of columns, which sparse rows do not state.
            first_index: The sparse index of the first column.
            ones: What a 1 has become in each column, if the rows are transformed.
        """
        # Moments about a rough mean lose no precision, even if a column's values are large and close together.
        origin, _ = _sampled_mean_and_variance(dataset, width, first_index)
        ones = np.ones(width) if ones is None else ones
        moments = partial(_moments, dataset.matrix, dataset.weights, origin, ones, first_index)
        tasks = row_spans(dataset.matrix)
        sums, squares, other_weights, total_weight = engine.reduce(moments, add, tasks, "Measuring")

        mean_offset = sums / total_weight
        spread = np.sqrt(np.maximum(squares / total_weight - mean_offset**2, 0))
        is_constant = spread <= VALUE_ROUNDING * np.abs(origin) + VARIANCE_ROUNDING * np.abs(mean_offset)
        return cls(origin + mean_offset, spread, is_constant, other_weights == 0, total_weight)


def standardise(
    engine: Engine, dataset: Dataset, width: int, first_index: int, transforms: Sequence[str] = ()
) -> Scaler:
    """Fit a scaler to the weighted mean and standard deviation of all the rows.

    Of an encoded table only the numbers are scaled, and not its categories or words. Input that came sparse is scaled
    but not shifted, so that its zeros stay zeros. A constant column is not scaled. A column of 0 and 1 keeps those
    values, since a rare 1 would otherwise lie so far out that it made a cluster of its own.

    Args:
        engine: Runs the one pass over the rows.
        dataset: The rows, with any weights.
        width: The number of columns, which sparse rows do not state.
        first_index: The sparse index of the first column.
        transforms: Those that `transform_numbers` has applied to the rows.
    """
    # Dividing a flag by what its 1 has become makes it 0 and 1 again. A number's transforms lie side by side.
    ones_of_number = [transform(np.ones(1), name)[0] for name in transforms] or [1.0]
    number_count = dataset.encoder.number_count * len(ones_of_number) if dataset.encoder else width
    ones = np.ones(width)
    ones[:number_count] = np.resize(ones_of_number, number_count)
    moments = ColumnMoments.of(engine, dataset, width, first_index, ones)

    is_measure = (np.arange(width) < number_count) & ~moments.is_flag
    can_shift = isinstance(dataset.matrix, Matrix) or dataset.encoder is not None
    scale = np.where(moments.is_constant, 1, moments.spread)
    return Scaler(
        width,
        shift=np.where(is_measure & can_shift, moments.mean, 0),
        scale=np.where(is_measure, scale, ones),
        first_index=first_index,
    )


def standardise_outsized(columns: Array) -> Scaler:
    """Fit a scaler that standardises only the columns whose values are far from 1 in size.

    `columns` is a sample with a row for each column. A constant one is divided by its value, and so stays a constant.
    """
    shift = np.zeros(len(columns))
    scale = np.ones(len(columns))
    largest = np.abs(columns).max(axis=1, initial=0)
    is_tiny = (largest > 0) & (largest < MIN_PLAIN_SIZE)
    for column in np.flatnonzero(is_tiny | (largest > MAX_PLAIN_SIZE)):
        values = columns[column]
        if values.min() == values.max():
            scale[column] = largest[column]
        else:
            shift[column] = values.mean()
            scale[column] = values.std()
    return Scaler(len(columns), shift, scale)


def variance_shares(dataset: Dataset, width: int, first_index: int) -> Array:
    """Estimate each column's share of the total variance, from a sample."""
    _, variance = _sampled_mean_and_variance(dataset, width, first_index)
    return variance / (variance.sum() or 1)


def _sampled_mean_and_variance(dataset: Dataset, width: int, first_index: int) -> tuple[Array, Array]:
    rows = dataset.matrix.take(_sample_by_weight(dataset, width))
    if isinstance(rows, np.ndarray):
        return rows.mean(axis=0, dtype=float), rows.var(axis=0, dtype=float)

    columns = rows.indices - first_index
    mean = np.bincount(columns, rows.values, width) / len(rows)
    listed_squares = np.bincount(columns, (rows.values - mean[columns]) ** 2, width)
    zero_counts = len(rows) - np.bincount(columns, minlength=width)
    return mean, (listed_squares + zero_counts * mean**2) / len(rows)


def _sample_by_weight(dataset: Dataset, width: int) -> Array:
    """Return row numbers, each drawn in proportion to its row's weight."""
    if isinstance(dataset.matrix, Matrix):
        size = max(SAMPLE_VALUES // width, MIN_DENSE_SAMPLE_ROWS)
    else:
        size = SPARSE_SAMPLE_ROWS
    if dataset.weights is None:
        return uniform_rows(len(dataset.matrix), size, np.random.default_rng(0))
    return rows_by_weight(dataset.weights.load(), np.full(size, 0.5))


def _moments(
    matrix: AnyMatrix, all_weights: Stored | None, origin: Array, ones: Array, first_index: int, span: slice
) -> tuple[Array, Array, Array, float]:
    """Sum a block's rows by their weights.

    Returns:
        For each column, the sums of the offsets from `origin` and of their squares, and the weight of the values that
        are neither 0 nor among the `ones`. Then the weight of all the rows.
    """
    rows = load_rows(matrix, span)
    weights = np.ones(len(rows)) if all_weights is None else all_weights[span].load()
    total_weight = weights.sum()
    if isinstance(rows, np.ndarray):
        offsets = rows - origin
        return weights @ offsets, weights @ offsets**2, weights @ ((rows != 0) & (rows != ones)), total_weight

    columns = rows.indices - first_index
    value_weights = weights[rows.row_of_each_value()]

    def sum_by_column(values: Array | int) -> Array:
        return np.bincount(columns, value_weights * values, len(origin))

    # The zeros that are not listed lie at the offset -origin. Where all rows are listed, rounding must leave none.
    is_always_listed = np.bincount(columns, minlength=len(origin)) == len(rows)
    zero_weights = np.where(is_always_listed, 0, total_weight - sum_by_column(1))
    offsets = rows.values - origin[columns]
    return (
        sum_by_column(offsets) - zero_weights * origin,
        sum_by_column(offsets**2) + zero_weights * origin**2,
        sum_by_column((rows.values != 0) & (rows.values != ones[columns])),
        total_weight,
    )
