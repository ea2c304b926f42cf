"""Compiled loops that work on sparse rows a row at a time, where NumPy would need an index for each value."""

from dmtool.engine import Array
from dmtool.kernels.bits import prefetch
from dmtool.kernels.jit import kernel, u64

# Shuffled rows lie far apart in memory, so the run this far ahead is prefetched. A rule of thumb.
PREFETCH_RUNS_AHEAD = 8


@kernel
def copy_runs(source: Array, source_starts: Array, sizes: Array, target_starts: Array, target: Array) -> None:
    """Copy runs of these sizes from their starts in the source to their starts in the target."""
    for run in range(len(sizes)):
        prefetch(source, source_starts[min(run + PREFETCH_RUNS_AHEAD, len(sizes) - 1)])
        source_start = u64(source_starts[run])
        target_start = u64(target_starts[run])
        for step in range(u64(sizes[run])):
            target[target_start + step] = source[source_start + step]


@kernel
def spell_out(values: Array, indices: Array, offsets: Array, dense: Array) -> None:
    """Write sparse rows, whose indices count from 1, into a matrix of zeros. An index beyond it is left out."""
    for row in range(len(dense)):
        for position in range(u64(offsets[row]), u64(offsets[row + 1])):
            if 1 <= indices[position] <= dense.shape[1]:
                dense[row, u64(indices[position] - 1)] = values[position]


@kernel
def multiply_into_dense(
    left: tuple[Array, Array, Array], right: tuple[Array, Array, Array], product: Array
) -> None:
    """Add the product of two sparse matrices to a dense one. SciPy would first build it as a sparse matrix.

    Each matrix is its values, indices and offsets. Within a row of `right`, the indices must ascend.
    """
    left_values, left_indices, left_offsets = left
    right_values, right_indices, right_offsets = right
    for row in range(len(product)):
        sums = product[row]
        for position in range(u64(left_offsets[row]), u64(left_offsets[row + 1])):
            value = left_values[position]
            start = u64(right_offsets[left_indices[position]])
            size = u64(right_offsets[left_indices[position] + 1]) - start
            # A table's column of numbers gives a row without zeros, whose loop needs no indices and so vectorises.
            if size == u64(len(sums)):
                for step in range(size):
                    sums[step] += value * right_values[start + step]
            else:
                for step in range(size):
                    sums[u64(right_indices[start + step])] += value * right_values[start + step]


@kernel
def append_to_rows(
    values: Array,
    indices: Array,
    offsets: Array,
    first_column: int,
    joined_values: Array,
    joined_indices: Array,
    filled: Array,
) -> None:
    """Copy each row of a block to the place in the joined arrays that `filled` gives, and move that place on."""
    for row in range(len(filled)):
        start = u64(offsets[row])
        target = u64(filled[row])
        size = offsets[row + 1] - offsets[row]
        for step in range(u64(size)):
            joined_values[target + step] = values[start + step]
            joined_indices[target + step] = indices[start + step] + first_column
        filled[row] += size
