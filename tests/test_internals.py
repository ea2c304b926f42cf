"""dmtool sets or overrides these private names. Were one renamed, that would do nothing, and raise nothing."""

import multiprocessing.pool

import numba
import pytest
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target

from dmtool.kernels.jit import PROVEN_RELEASES


def test_the_pool_still_has_what_is_overridden():
    assert {"Process", "_get_sentinels"} <= set(vars(multiprocessing.pool.Pool))


@pytest.mark.skipif(numba.version_info.short not in PROVEN_RELEASES, reason="numba's public cache is in use")
def test_numba_still_has_what_is_replaced():
    codegen = cpu_target.target_context.codegen()
    assert {"_cache", "compile", "get_call_template"} <= set(dir(numba.njit(lambda: 0)))
    assert {"_cache_file", "load_overload", "save_overload"} <= set(
        dir(FunctionCache(test_the_pool_still_has_what_is_overridden))
    )
    assert "_library_class" in dir(codegen)
    assert {"_shared_module", "_optimize_final_module"} <= set(dir(codegen.create_library("empty")))
