"""Word and vector operations that numba lacks, as portable LLVM code: x86-64 and Arm both compile it."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from dmtool.kernels.jit import inlined, u64

PADDING = 64  # Spare bytes that a text buffer needs at its end, since the loads below read ahead.

_WORD = ir.IntType(64)
_LANES = ir.VectorType(ir.IntType(8), 64)


def address(
    context: Any, builder: Any, array_type: Any, array: Any, at: Any, value_type: Any, size: int
) -> Any:
    data = context.make_array(array_type)(context, builder, array)
    if numba.config.BOUNDSCHECK:
        for index in (at, builder.add(at, _WORD(size - 1))):
            cgutils.do_boundscheck(context, builder, index, data.nitems)
    return builder.bitcast(builder.gep(data.data, [at]), value_type.as_pointer())


def _load(context: Any, builder: Any, signature: Any, arguments: Any, value_type: Any, size: int) -> Any:
    return builder.load(
        address(context, builder, signature.args[0], arguments[0], arguments[1], value_type, size), align=1
    )


def spread(builder: Any, value: Any, count: int = 64) -> Any:
    """A vector of copies."""
    first = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), count)(None))


def _copy_block(_: Any, data: Any, at: Any, target: Any, to: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = address(context, builder, target, arguments[2], arguments[3], _LANES, 64)
        builder.store(_load(context, builder, signature, arguments, _LANES, 64), place, align=1)

    return types.void(data, types.int64, target, types.int64), generate


def _load_word(_: Any, data: Any, at: Any) -> Any:
    return types.uint64(data, types.int64), lambda *call: _load(*call, _WORD, 8)  # type: ignore[call-arg]


def _byte_mask(comparison: str) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _load(context, builder, signature, arguments, _LANES, 64)
        return builder.bitcast(builder.icmp_unsigned(comparison, lanes, spread(builder, arguments[2])), _WORD)

    return intrinsic(lambda _, data, at, byte: (types.uint64(data, types.int64, types.uint8), generate))


def _bit_count(count: Callable[[Any, Any], Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return count(builder, arguments[0])

    return intrinsic(lambda _, word: (types.int64(types.uint64), generate))


def _multiply_high(_: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(word, wide) for word in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), _WORD)

    return types.uint64(types.uint64, types.uint64), generate


def _prefetch(_: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        byte, number = ir.IntType(8), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte.as_pointer(), number, number, number])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        place = address(context, builder, array, arguments[0], arguments[1], byte, 1)
        builder.call(hint, [place, number(0), number(3), number(1)])  # To be read, and soon, as data.

    return types.void(array, types.int64), generate


def _least_products(_: Any, values: Any, count: Any, factors: Any, least: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        number = ir.IntType(32)
        vector = ir.VectorType(number, 64)
        factors_at, least_at = (
            address(context, builder, signature.args[i], arguments[i], arguments[4], vector, 64)
            for i in (2, 3)
        )
        multipliers = builder.load(factors_at, align=4)
        lowest = cgutils.alloca_once_value(builder, builder.load(least_at, align=4))
        with cgutils.for_range(builder, arguments[1]) as loop:
            value = builder.load(address(context, builder, values, arguments[0], loop.index, number, 1))
            products, before = builder.mul(multipliers, spread(builder, value)), builder.load(lowest)
            builder.store(
                builder.select(builder.icmp_unsigned("<", products, before), products, before), lowest
            )
        builder.store(builder.load(lowest), least_at, align=4)

    return types.void(values, types.int64, factors, least, types.int64), generate


# (values, count, factors, least, at), all uint32: lowers least[i] to factors[i] × each value, for 64 i from `at`.
least_products = intrinsic(_least_products)
prefetch = intrinsic(_prefetch)  # (array, at): starts to bring that element into the cache.
multiply_high = intrinsic(_multiply_high)  # (a, b): the upper word of their 128-bit product.
load_word = intrinsic(_load_word)  # (data, at): eight bytes, the first one lowest.
copy_block = intrinsic(_copy_block)  # (data, at, target, to): copies 64 bytes.
mask_equal = _byte_mask("==")  # (data, at, byte): bit i says that data[at + i] == byte, for 64 bytes.
mask_at_most = _byte_mask("<=")
trailing_zeros = _bit_count(lambda builder, word: builder.cttz(word, ir.IntType(1)(0)))
leading_zeros = _bit_count(lambda builder, word: builder.ctlz(word, ir.IntType(1)(0)))
popcount = _bit_count(lambda builder, word: builder.ctpop(word))


@inlined
def low_bits(count: int) -> Any:
    """A mask of 1 to 64 bits."""
    return ~u64(0) >> u64(64 - count)


@inlined
def without_lowest_bit(word: Any) -> Any:
    return word & (word - u64(1))
