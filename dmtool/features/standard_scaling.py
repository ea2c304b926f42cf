"""Fits scalers that give each column a mean of 0 and a standard deviation of 1."""

from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Matrix, Stored, add
from dmtool.features.dataset import Dataset
from dmtool.features.matrices import AnyMatrix, load_rows, row_spans
from dmtool.features.sampling import uniform_rows
from dmtool.features.scaler import Scaler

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


def standardise(engine: Engine, dataset: Dataset, width: int, first_index: int) -> Scaler:
    """Fit a scaler to the weighted mean and standard deviation of all the rows.

    Of an encoded table only the numbers are scaled, and not its flags, categories or words. Input that came sparse
    is scaled but not shifted, so that its zeros stay zeros. A constant column is not scaled.

    Args:
        engine: Runs the one pass over the rows.
        dataset: The rows, with any weights.
        width: The number of columns, which sparse rows do not state.
        first_index: The sparse index of the first column.
    """
    is_scaled = np.ones(width, bool)
    if dataset.encoder:
        is_scaled[dataset.encoder.number_count :] = False
    can_shift = isinstance(dataset.matrix, Matrix) or dataset.encoder is not None
    is_shifted = is_scaled & can_shift

    # Moments about a rough mean lose no precision, even if a column's values are large and close together.
    rough_mean, _ = _sampled_mean_and_variance(dataset, width, first_index)
    origin = np.where(is_shifted, rough_mean, 0)
    moments = partial(_moments, dataset.matrix, dataset.weights, origin, first_index)
    sums, squares, total_weight = engine.reduce(moments, add, row_spans(dataset.matrix), "Scaling")

    mean_offset = sums / total_weight
    spread = np.sqrt(np.maximum(squares / total_weight - mean_offset**2, 0))
    is_constant = spread <= VALUE_ROUNDING * np.abs(origin) + VARIANCE_ROUNDING * np.abs(mean_offset)
    return Scaler(
        width,
        shift=np.where(is_shifted, origin + mean_offset, 0),
        scale=np.where(is_scaled & ~is_constant, spread, 1),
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

    running_totals = dataset.weights.load().cumsum()
    return running_totals.searchsorted((np.arange(size) + 0.5) / size * running_totals[-1])


def _moments(
    matrix: AnyMatrix, all_weights: Stored | None, origin: Array, first_index: int, span: slice
) -> tuple[Array, Array, float]:
    """Return the weighted sums of the rows' offsets from `origin` and of their squares, and the total weight."""
    rows = load_rows(matrix, span)
    weights = np.ones(len(rows)) if all_weights is None else all_weights[span].load()
    if isinstance(rows, np.ndarray):
        offsets = rows - origin
        return weights @ offsets, weights @ offsets**2, weights.sum()

    # A zero that is not listed adds nothing, since only columns that every row lists have an origin other than 0.
    columns = rows.indices - first_index
    offsets = rows.values - origin[columns]
    value_weights = weights[rows.row_of_each_value()]
    sums = np.bincount(columns, value_weights * offsets, len(origin))
    squares = np.bincount(columns, value_weights * offsets**2, len(origin))
    return sums, squares, weights.sum()
