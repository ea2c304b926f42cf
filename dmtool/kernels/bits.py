"""Operations on 64-bit words and on blocks of 64 bytes, which numba lacks.

They name no instruction set, so x86-64 and Arm both compile them. Kernels call them without the `builder`.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from dmtool.kernels.jit import inlined, u64
from dmtool.kernels.llvm import ANY_ARRAY, INT8, INT32, INT64, ArrayArgument, call_intrinsic, operation, splat

BLOCK = 64  # Text is scanned this many bytes at a time, so that a word has one bit for each byte.
PADDING = BLOCK  # A buffer of text needs this many spare bytes at its end, because whole blocks are loaded.

_BLOCK_TYPE = ir.VectorType(INT8, BLOCK)
_PRODUCT_LANES = 64  # `least_products` handles this many factors in one call.
_ZERO_IS_DEFINED = ir.IntType(1)(0)  # With this flag, LLVM counts 64 zeros in the word 0.


@operation(types.uint64, ANY_ARRAY, types.int64)
def load_word(builder: Any, data: ArrayArgument, at: Any) -> Any:
    """Return the eight bytes from `data[at]` as one word, in which the first byte is the lowest."""
    return builder.load(data.pointer(INT64, at, extent=8), align=1)


def _load_block(builder: Any, data: ArrayArgument, at: Any) -> Any:
    return builder.load(data.pointer(_BLOCK_TYPE, at, extent=BLOCK), align=1)


@operation(types.void, ANY_ARRAY, types.int64, ANY_ARRAY, types.int64)
def copy_block(builder: Any, data: ArrayArgument, at: Any, target: ArrayArgument, to: Any) -> None:
    """Copy the 64 bytes from `data[at]` to `target[to]`."""
    destination = target.pointer(_BLOCK_TYPE, to, extent=BLOCK)
    builder.store(_load_block(builder, data, at), destination, align=1)


def _compare_block(builder: Any, comparison: str, data: ArrayArgument, at: Any, byte: Any) -> Any:
    matches = builder.icmp_unsigned(comparison, _load_block(builder, data, at), splat(builder, byte, BLOCK))
    return builder.bitcast(matches, INT64)


@operation(types.uint64, ANY_ARRAY, types.int64, types.uint8)
def mask_equal(builder: Any, data: ArrayArgument, at: Any, byte: Any) -> Any:
    """Return the word whose bit i says whether `data[at + i] == byte`."""
    return _compare_block(builder, "==", data, at, byte)


@operation(types.uint64, ANY_ARRAY, types.int64, types.uint8)
def mask_at_most(builder: Any, data: ArrayArgument, at: Any, byte: Any) -> Any:
    """Return the word whose bit i says whether `data[at + i] <= byte`."""
    return _compare_block(builder, "<=", data, at, byte)


@operation(types.int64, types.uint64)
def trailing_zeros(builder: Any, word: Any) -> Any:
    """Return the position of the lowest set bit, or 64 if there is none."""
    return builder.cttz(word, _ZERO_IS_DEFINED)


@operation(types.int64, types.uint64)
def leading_zeros(builder: Any, word: Any) -> Any:
    """Return how many bits lie above the highest set one, or 64 if there is none."""
    return builder.ctlz(word, _ZERO_IS_DEFINED)


@operation(types.int64, types.uint64)
def popcount(builder: Any, word: Any) -> Any:
    """Return how many bits are set."""
    return builder.ctpop(word)


@operation(types.uint64, types.uint64, types.uint64)
def multiply_high(builder: Any, a: Any, b: Any) -> Any:
    """Return the upper word of the 128-bit product of two words."""
    int128 = ir.IntType(128)
    product = builder.mul(builder.zext(a, int128), builder.zext(b, int128))
    return builder.trunc(builder.lshr(product, int128(64)), INT64)


@operation(types.void, ANY_ARRAY, types.int64)
def prefetch(builder: Any, array: ArrayArgument, at: Any) -> None:
    """Start to bring `array[at]` into the processor's cache."""
    for_reading = INT32(0)
    into_nearest_cache = INT32(3)
    as_data = INT32(1)
    address = array.pointer(INT8, at)
    call_intrinsic(builder, "prefetch.p0", ir.VoidType(), address, for_reading, into_nearest_cache, as_data)


@operation(types.void, ANY_ARRAY, types.int64, ANY_ARRAY, ANY_ARRAY, types.int64)
def least_products(
    builder: Any, values: ArrayArgument, count: Any, factors: ArrayArgument, least: ArrayArgument, at: Any
) -> None:
    """Lower `least[i]` to the smallest product of `factors[i]` with any of `values[:count]`, for 64 i from `at`.

    This is MinHash's inner loop. The arrays are uint32, and products wrap round. The 64 minima stay in registers
    throughout.
    """
    vector_type = ir.VectorType(INT32, _PRODUCT_LANES)
    factors_pointer = factors.pointer(vector_type, at, extent=_PRODUCT_LANES)
    least_pointer = least.pointer(vector_type, at, extent=_PRODUCT_LANES)
    multipliers = builder.load(factors_pointer, align=4)
    minima = cgutils.alloca_once_value(builder, builder.load(least_pointer, align=4))
    with cgutils.for_range(builder, count) as loop:
        value = builder.load(values.pointer(INT32, loop.index))
        products = builder.mul(multipliers, splat(builder, value, _PRODUCT_LANES))
        previous = builder.load(minima)
        is_lower = builder.icmp_unsigned("<", products, previous)
        builder.store(builder.select(is_lower, products, previous), minima)
    builder.store(builder.load(minima), least_pointer, align=4)


@inlined
def low_bits(count: int) -> Any:
    """Return the word whose lowest `count` bits are set. The count must be from 1 to 64."""
    return ~u64(0) >> u64(64 - count)


@inlined
def without_lowest_bit(word: Any) -> Any:
    """Return the word with its lowest set bit cleared."""
    return word & (word - u64(1))
