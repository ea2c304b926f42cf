"""The product of two sparse matrices as a dense one, beside SciPy's."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from dmtool.jobs.svm.linalg import dense_product


@pytest.mark.parametrize("row_count", [0, 1, 40])
def test_the_product_is_scipys(row_count):
    rng = np.random.default_rng(0)
    left = rng.standard_normal((row_count, 30), np.float32) * (rng.random((row_count, 30)) < 0.2)
    # The rows of the right factor range from empty to full, as a table's categories and numbers make them.
    densities = np.linspace(0, 1, 30)[:, None]
    right = rng.standard_normal((30, 70), np.float32) * (rng.random((30, 70)) < densities)

    product = dense_product(csr_array(left), csr_array(right))
    assert product.dtype == np.float32
    np.testing.assert_allclose(product, (csr_array(left) @ csr_array(right)).toarray(), atol=1e-5)
