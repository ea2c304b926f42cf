"""The nearest centres in few dimensions, where storing a table of distances would take longer than computing it.

A *group* of points lies across the lanes of two vector registers. The centres pass by it, six at a time, and each lane
keeps its own least and second least distance. So nothing is ever compared across lanes.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from dmtool.engine import Array
from dmtool.kernels.dot_products import quickest_instructions
from dmtool.kernels.jit import f32, summing_kernel
from dmtool.kernels.llvm import (
    ANY_ARRAY,
    FLOAT32,
    INT32,
    INT64,
    ArrayArgument,
    call_intrinsic,
    operation,
    splat,
)

# A batch of this many points is a whole number of groups, however wide the processor's registers are.
BATCH_POINTS = 32
REGISTERS_PER_GROUP = 2
# With this many centres at a time, the running totals take 12 of at least 16 registers.
CENTRES_AT_ONCE = 6


@operation(types.void, ANY_ARRAY, ANY_ARRAY, ANY_ARRAY, ANY_ARRAY, ANY_ARRAY)
def _two_least(
    builder: Any,
    columns: ArrayArgument,
    centres: ArrayArgument,
    norms: ArrayArgument,
    least: ArrayArgument,
    labels: ArrayArgument,
) -> None:
    """Find the two least values of |c|² - 2 x·c for each point x of a batch.

    Args:
        builder: The LLVM builder, which a kernel does not pass.
        columns: Shape (d, BATCH_POINTS), float32. The points, as columns.
        centres: The centres times -2, as float32. Their number is a multiple of `CENTRES_AT_ONCE`.
        norms: |c|² for each centre.
        least: Shape (2, BATCH_POINTS). Receives the least values, and then the second least.
        labels: Receives the centre that gives each least value, as int32.
    """
    lanes = quickest_instructions(columns.context).lanes
    floats_type = ir.VectorType(FLOAT32, lanes)
    centre_count, dimensions = centres.shape

    def variables(value: Any) -> list[Any]:
        return [cgutils.alloca_once_value(builder, value) for _ in range(REGISTERS_PER_GROUP)]

    group_points = INT64(lanes * REGISTERS_PER_GROUP)
    with cgutils.for_range_slice(builder, INT64(0), INT64(BATCH_POINTS), group_points) as (group_start, _):
        starts = [
            builder.add(group_start, INT64(register * lanes)) for register in range(REGISTERS_PER_GROUP)
        ]
        firsts = variables(floats_type(np.inf))
        seconds = variables(floats_type(np.inf))
        nearest = variables(ir.VectorType(INT32, lanes)(0))

        with cgutils.for_range_slice(builder, INT64(0), centre_count, INT64(CENTRES_AT_ONCE)) as (
            first_centre,
            _,
        ):
            numbers = [builder.add(first_centre, INT64(place)) for place in range(CENTRES_AT_ONCE)]
            totals = [variables(splat(builder, norms.load(FLOAT32, number), lanes)) for number in numbers]

            # This is the hot loop.
            with cgutils.for_range(builder, dimensions) as dimension:
                values = [columns.load(floats_type, dimension.index, start) for start in starts]
                for number, centre_totals in zip(numbers, totals, strict=True):
                    factor = splat(builder, centres.load(FLOAT32, number, dimension.index), lanes)
                    for total, value in zip(centre_totals, values, strict=True):
                        operands = (value, factor, builder.load(total))
                        builder.store(
                            call_intrinsic(builder, f"fmuladd.v{lanes}f32", floats_type, *operands), total
                        )

            for number, centre_totals in zip(numbers, totals, strict=True):
                label = splat(builder, builder.trunc(number, INT32), lanes)
                for total, *kept in zip(centre_totals, firsts, seconds, nearest, strict=True):
                    _keep_two_least(builder, builder.load(total), label, *kept)

        for start, first, second, label in zip(starts, firsts, seconds, nearest, strict=True):
            least.store(builder.load(first), 0, start)
            least.store(builder.load(second), 1, start)
            labels.store(builder.load(label), start)


def _keep_two_least(builder: Any, values: Any, label: Any, first: Any, second: Any, nearest: Any) -> None:
    """Emit the code that merges one centre's values into the variables `first`, `second` and `nearest`."""
    old_first = builder.load(first)
    old_second = builder.load(second)
    is_nearer = builder.fcmp_ordered("<", values, old_first)
    builder.store(builder.select(is_nearer, values, old_first), first)
    builder.store(builder.select(is_nearer, label, builder.load(nearest)), nearest)
    loser = builder.select(is_nearer, old_first, values)
    builder.store(builder.select(builder.fcmp_ordered("<", loser, old_second), loser, old_second), second)


def narrow_centres(centres: Array) -> tuple[Array, Array]:
    """Return float32 centres times -2, and their squared lengths as norms. The padding is infinitely far away."""
    padding = -len(centres) % CENTRES_AT_ONCE
    norms = np.einsum("ij,ij->i", centres, centres)
    return np.pad(-2 * centres, ((0, padding), (0, 0))), np.pad(norms, (0, padding), constant_values=np.inf)


@summing_kernel
def nearest_in_few_dimensions(
    rows: Array, origin: Array, centres: Array, norms: Array, rounding: float, underflow: float, labels: Array
) -> None:
    """Find each row's nearest centre, unless float32 leaves two in doubt. Such a row gets the label -1.

    Args:
        rows: An n × d array.
        origin: What is subtracted from each row to make it a point x, as it has been from the centres.
        centres: The centres, from `narrow_centres`.
        norms: Their norms, likewise.
        rounding: A rough squared distance d² errs by at most this share of 3·|x|² + 2·d².
        underflow: It may also err by this amount.
        labels: Receives each row's nearest centre.
    """
    dimensions = rows.shape[1]
    points = np.zeros((BATCH_POINTS, dimensions), np.float32)
    columns = np.zeros((dimensions, BATCH_POINTS), np.float32)
    point_norms = np.empty(BATCH_POINTS, np.float32)
    least = np.empty((2, BATCH_POINTS), np.float32)
    batch_labels = np.empty(BATCH_POINTS, np.int32)
    for start in range(0, len(rows), BATCH_POINTS):
        count = min(BATCH_POINTS, len(rows) - start)
        for place in range(count):
            row = rows[start + place]
            for i in range(dimensions):
                points[place, i] = row[i] - origin[i]
        for place in range(BATCH_POINTS):
            point_norms[place] = f32(0)
        for i in range(dimensions):
            for place in range(BATCH_POINTS):
                columns[i, place] = points[place, i]
            for place in range(BATCH_POINTS):
                point_norms[place] += columns[i, place] * columns[i, place]
        _two_least(columns, centres, norms, least, batch_labels)

        for place in range(count):
            distance = abs(point_norms[place] + least[0, place])
            # Either of the two rough distances may be off.
            margin = 2 * rounding * (3 * point_norms[place] + 2 * distance) + underflow
            labels[start + place] = batch_labels[place] if least[1, place] - least[0, place] > margin else -1
