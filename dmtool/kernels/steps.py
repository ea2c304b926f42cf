"""Spares the steps inside a kernel a compilation of their own. It extends numba's internals.

numba optimises each function that a kernel calls and makes machine code of it, and then does both again inside the
kernel. Only the second time counts.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.types.misc import unliteral


@contextmanager
def steps_left_to_the_kernel() -> Iterator[None]:
    codegen = cpu_target.target_context.codegen()
    before, codegen._library_class = codegen._library_class, _Library
    try:
        yield
    finally:
        codegen._library_class = before


def ignore_constants(step: Any) -> None:
    """Else each constant argument would get its own copy of the step, which LLVM makes anyway."""
    template = step.get_call_template
    step.get_call_template = lambda arguments, keywords: template(list(map(unliteral, arguments)), keywords)


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        functions = [function for function in self._final_module.functions if not function.is_declaration]
        if any(function.name.startswith("_ZN7cpython") for function in functions):  # Python calls this one.
            super()._optimize_final_module()
            return
        for function in functions:
            function.linkage = "linkonce_odr"
        self._shared_module = self._final_module.clone()  # What callers link in.
        for function in functions:
            function.linkage = "available_externally"
