"""dmtool sets or overrides these private names. Were one renamed, that would do nothing, and raise nothing."""

import multiprocessing.pool

import numba
import pytest
from numba.core.caching import NullCache

from dmtool.kernels.jit import PROVEN_RELEASES


def test_the_pool_still_has_what_is_overridden():
    assert {"Process", "_get_sentinels"} <= set(vars(multiprocessing.pool.Pool))


@pytest.mark.skipif(numba.version_info.short not in PROVEN_RELEASES, reason="numba's public cache is in use")
def test_numba_still_has_what_is_replaced():
    assert {"_cache", "compile", "_compilation_chain_init_hook"} <= set(dir(numba.njit(lambda: 0)))
    assert {"load_overload", "save_overload"} <= set(vars(NullCache))
