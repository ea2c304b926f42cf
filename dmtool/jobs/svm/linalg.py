"""Small pieces of linear algebra on rows that may be dense or sparse."""

from typing import Any, TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits

from dmtool.engine import Array
from dmtool.features.sparse_kernels import multiply_into_dense
from dmtool.kernels.jit import read_only

# A NumPy array or a SciPy CSR array. SciPy is slow to import, so its type cannot be named here.
DenseOrSparse: TypeAlias = Any

# A sparse matrix with a larger share of non-zeros is multiplied as a dense one, by BLAS. A rule of thumb.
MAX_SPARSE_DENSITY = 0.05


def is_dense(rows: DenseOrSparse) -> bool:
    """Return whether the rows are a NumPy array."""
    return isinstance(rows, np.ndarray)


def densify_if_faster(rows: DenseOrSparse) -> DenseOrSparse:
    """Return sparse rows as a dense array if few of their values are zero, and any other rows as they are."""
    if not is_dense(rows) and rows.nnz > MAX_SPARSE_DENSITY * rows.shape[0] * rows.shape[1]:
        return rows.toarray()
    return rows


def dense_product(rows: DenseOrSparse, columns: DenseOrSparse) -> Array:
    """Return the matrix product as a dense array."""
    if is_dense(columns):
        return densify_if_faster(rows) @ columns
    assert rows.shape[1] == columns.shape[0]  # The kernel checks no index.
    product = np.zeros((rows.shape[0], columns.shape[1]), np.result_type(rows.dtype, columns.dtype))
    multiply_into_dense(csr_arrays(rows), csr_arrays(columns), product)
    return product


def csr_arrays(features: DenseOrSparse) -> tuple[Array, Any, Array]:
    """Return the `values`, `indices` and `offsets` that the compiled loops take. Dense rows have None for `indices`."""
    if is_dense(features):
        rows, width = features.shape
        return read_only(features.reshape(-1)), None, np.arange(rows + 1) * width
    indices = features.indices.astype(np.int32, copy=False)
    return read_only(features.data), read_only(indices), features.indptr.astype(np.int64)


def squared_norms(rows: DenseOrSparse) -> Array:
    """Return each row's squared length."""
    return (rows * rows).sum(axis=1)


def invert_cholesky_factor(matrix: Array) -> None:
    """Overwrite a positive definite matrix with U⁻¹, where U is upper triangular and the matrix is Uᵀ·U.

    Args:
        matrix: A writable square array of float32 or float64, of which only the upper triangle is read. It must be
            in Fortran order, which lets LAPACK work on it without a copy.

    Raises:
        LinAlgError: If the matrix is not positive definite.
    """
    from scipy.linalg import get_lapack_funcs  # SciPy is slow to import, and linear models do without it.

    assert matrix.flags.f_contiguous
    factorise, invert_triangle = get_lapack_funcs(("potrf", "trtri"), (matrix,))
    # SciPy has a BLAS of its own. If that has loaded only now, the engine's limit on threads missed it, and its
    # sums would depend on the machine's number of cores.
    with threadpool_limits(1):
        _, status = factorise(matrix, lower=False, clean=True, overwrite_a=True)
        if status != 0:
            raise np.linalg.LinAlgError("the kernel matrix is not positive definite")
        invert_triangle(matrix, lower=False, overwrite_c=True)
