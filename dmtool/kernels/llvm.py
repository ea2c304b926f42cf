"""Tools for writing an operation directly in LLVM's intermediate representation, where numba lacks it."""

import functools
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

INT8 = ir.IntType(8)
INT16 = ir.IntType(16)
INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
FLOAT32 = ir.FloatType()

ANY_ARRAY = object()  # In the signature of an operation, this stands for a contiguous array of any type.


class ArrayArgument:
    """A contiguous array that a kernel has passed to an operation. Its methods emit the code that accesses it."""

    def __init__(self, context: Any, builder: Any, array_type: Any, value: Any) -> None:
        self.context = context
        self._builder = builder
        self._array = context.make_array(array_type)(context, builder, value)

    @property
    def shape(self) -> list[Any]:
        """The length of each axis."""
        return cgutils.unpack_tuple(self._builder, self._array.shape)

    def pointer(self, value_type: Any, at: Any, extent: int = 1) -> Any:
        """Return a pointer to a value of any type that starts at one of the array's elements.

        Args:
            value_type: The LLVM type of the value, such as a vector.
            at: The element's index in the flattened array.
            extent: How many elements must lie inside the array, when numba's bounds checks are on.
        """
        builder = self._builder
        if numba.config.BOUNDSCHECK:
            last = builder.add(at, INT64(extent - 1))
            for index in (at, last):
                cgutils.do_boundscheck(self.context, builder, index, self._array.nitems)
        return builder.bitcast(builder.gep(self._array.data, [at]), value_type.as_pointer())

    def load(self, value_type: Any, *index: Any) -> Any:
        """Load the value that starts at the element with this index, which has an entry for each axis."""
        return self._builder.load(self.pointer(value_type, self._flat_index(index)), align=1)

    def store(self, value: Any, *index: Any) -> None:
        """Store a value from the element with this index onwards."""
        self._builder.store(value, self.pointer(value.type, self._flat_index(index)), align=1)

    def _flat_index(self, index: tuple[Any, ...]) -> Any:
        flat = INT64(0)
        for length, position in zip(self.shape, index, strict=True):
            if isinstance(position, int):
                position = INT64(position)
            flat = self._builder.add(self._builder.mul(flat, length), position)
        return flat


def operation(result_type: Any, *parameter_types: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn a function that emits LLVM code into an operation that kernels can call.

    The function takes an LLVM builder, and then the operation's arguments: arrays as `ArrayArgument`s, and numbers
    as LLVM values. A kernel calls the operation without the builder.

    Args:
        result_type: numba's type of the result.
        parameter_types: numba's type of each parameter, or `ANY_ARRAY`.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = [
                ArrayArgument(context, builder, kind, value) if isinstance(kind, types.Array) else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            return emit(builder, *arguments)

        @functools.wraps(emit)  # numba reads the names of the parameters after the first.
        def choose_signature(_typing_context: Any, *given_types: Any) -> Any:
            chosen_types = [
                given if declared is ANY_ARRAY else declared
                for declared, given in zip(parameter_types, given_types, strict=True)
            ]
            return result_type(*chosen_types), generate

        return intrinsic(choose_signature)

    return decorate


def splat(builder: Any, value: Any, lanes: int) -> Any:
    """Return a vector that has a copy of the value in each lane."""
    undefined = ir.VectorType(value.type, lanes)(ir.Undefined)
    in_first_lane = builder.insert_element(undefined, value, INT32(0))
    first_lane_everywhere = ir.VectorType(INT32, lanes)(None)
    return builder.shuffle_vector(in_first_lane, in_first_lane, first_lane_everywhere)


def call_intrinsic(builder: Any, name: str, result_type: Any, *arguments: Any) -> Any:
    """Call one of LLVM's built-in functions, whose name is given without its prefix "llvm."."""
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}")
    return builder.call(function, arguments)
