"""The instructions that multiply vectors of bytes, for each kind of processor.

Each `multiply_add(builder, totals, row, columns)` emits one step of many dot products. A lane of `row` or `columns` is
32 bits wide, and holds the bytes of four dimensions. The step multiplies those bytes pair by pair, and adds the
products to the same lane of `totals`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from llvmlite import ir

from dmtool.kernels.llvm import INT8, INT16, INT32, call_intrinsic
from dmtool.kernels.processor import usable_features

GROUP = 4  # A lane holds this many dimensions.


@dataclass(frozen=True)
class Instructions:
    """How one kind of processor multiplies bytes.

    Attributes:
        lanes: How many 32-bit lanes a vector register has. Each lane serves one column.
        registers: How many registers of totals each row of a tile gets.
        multiply_add: Emits one step, as the module's docstring describes.
        widen: None if the totals are 32-bit integers. If each lane holds two 16-bit totals, this names the LLVM
            function that multiplies 16-bit pairs and adds each pair into 32 bits.
    """

    lanes: int
    registers: int
    multiply_add: Callable[..., Any]
    widen: str | None = None


def add_neighbours(builder: Any, shorts: Any) -> Any:
    """Add each pair of neighbouring 16-bit integers, and return the vector of their 32-bit sums."""
    count = shorts.type.count
    widened = builder.sext(shorts, ir.VectorType(INT32, count))
    positions_type = ir.VectorType(INT32, count // 2)
    evens = builder.shuffle_vector(widened, widened, positions_type(list(range(0, count, 2))))
    odds = builder.shuffle_vector(widened, widened, positions_type(list(range(1, count, 2))))
    return builder.add(evens, odds)


def _as_bytes(builder: Any, lanes: Any) -> Any:
    return builder.bitcast(lanes, ir.VectorType(INT8, GROUP * lanes.type.count))


def _with_vnni(name: str, builder: Any, totals: Any, row: Any, columns: Any) -> Any:
    """Use the x86 instruction that does the whole step."""
    return call_intrinsic(builder, name, totals.type, totals, row, columns)


def _with_16_bit_totals(name: str, builder: Any, totals: Any, row: Any, columns: Any) -> Any:
    """Use the older x86 instruction, which adds only pairs of products, into 16 bits."""
    pair_sums = call_intrinsic(
        builder, name, totals.type, _as_bytes(builder, row), _as_bytes(builder, columns)
    )
    return builder.add(totals, pair_sums)


def _with_sdot(builder: Any, totals: Any, row: Any, columns: Any) -> Any:
    """Use the Arm instruction that does the whole step."""
    name = "aarch64.neon.sdot.v4i32.v16i8"
    return call_intrinsic(
        builder, name, totals.type, totals, _as_bytes(builder, row), _as_bytes(builder, columns)
    )


def _portably(builder: Any, totals: Any, row: Any, columns: Any) -> Any:
    """Use plain vector arithmetic, which any processor can do."""
    lanes = totals.type.count
    products_type = ir.VectorType(INT16, GROUP * lanes)
    products = builder.mul(
        builder.sext(_as_bytes(builder, row), products_type),
        builder.sext(_as_bytes(builder, columns), products_type),
    )
    pair_sums = builder.trunc(add_neighbours(builder, products), ir.VectorType(INT16, 2 * lanes))
    return builder.add(totals, add_neighbours(builder, pair_sums))


# The key is the feature that a processor must have, in LLVM's spelling. The quickest come first.
INSTRUCTIONS = {
    "avx512vnni": Instructions(
        lanes=16, registers=4, multiply_add=partial(_with_vnni, "x86.avx512.vpdpbusd.512")
    ),
    "avxvnni": Instructions(
        lanes=8, registers=2, multiply_add=partial(_with_vnni, "x86.avx512.vpdpbusd.256")
    ),
    "avx512bw": Instructions(
        lanes=16,
        registers=4,
        multiply_add=partial(_with_16_bit_totals, "x86.avx512.pmaddubs.w.512"),
        widen="x86.avx512.pmaddw.d.512",
    ),
    "avx2": Instructions(
        lanes=8,
        registers=2,
        multiply_add=partial(_with_16_bit_totals, "x86.avx2.pmadd.ub.sw"),
        widen="x86.avx2.pmadd.wd",
    ),
    "dotprod": Instructions(lanes=4, registers=4, multiply_add=_with_sdot),
    "": Instructions(lanes=4, registers=2, multiply_add=_portably),
}


def quickest_instructions(context: Any) -> Instructions:
    """Return the quickest instructions of the processor that numba is compiling for."""
    features = {"", *usable_features(*context.codegen().magic_tuple())}
    return next(instructions for feature, instructions in INSTRUCTIONS.items() if feature in features)
