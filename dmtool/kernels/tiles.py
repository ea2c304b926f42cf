"""Distances between vectors of bytes, six rows by 64 columns at a time, in the processor's own dot products.

x86 multiplies unsigned bytes by signed ones, so a row's codes are raised by `OFFSET`. Without VNNI it is quick only
in 16-bit sums. Those may wrap round, as long as the true sum over each `SEGMENT` of dimensions fits them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from dmtool.kernels.bits import address, spread

TILE_ROWS, PANEL = 6, 64
GROUP = 4  # Dimensions that one instruction multiplies and adds.
SEGMENT = 64
OFFSET = 64
LEVELS = 3

_BYTE, _SHORT, _INT, _WORD, _FLOAT = *map(ir.IntType, (8, 16, 32, 64)), ir.FloatType()


def _call(name: str, builder: Any, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


def _cast(builder: Any, vector: Any, element: Any) -> Any:
    return builder.bitcast(
        vector, ir.VectorType(element, vector.type.count * vector.type.element.width // element.width)
    )


def _add_pairs(builder: Any, shorts: Any) -> Any:
    wide, count = builder.sext(shorts, ir.VectorType(_INT, shorts.type.count)), shorts.type.count // 2
    halves = (ir.VectorType(_INT, count)(list(range(first, 2 * count, 2))) for first in (0, 1))
    return builder.add(*(builder.shuffle_vector(wide, wide, half) for half in halves))


def _vnni(name: str, builder: Any, total: Any, row: Any, columns: Any) -> Any:
    return _call(name, builder, total.type, total, row, columns)


def _sdot(builder: Any, total: Any, *words: Any) -> Any:
    codes = (_cast(builder, vector, _BYTE) for vector in words)
    return _call("aarch64.neon.sdot.v4i32.v16i8", builder, total.type, total, *codes)


def _in_shorts(name: str, builder: Any, total: Any, *words: Any) -> Any:
    return builder.add(total, _call(name, builder, total.type, *(_cast(builder, w, _BYTE) for w in words)))


def _plain(builder: Any, total: Any, *words: Any) -> Any:
    shorts = ir.VectorType(_SHORT, GROUP * total.type.count)
    products = builder.mul(*(builder.sext(_cast(builder, vector, _BYTE), shorts) for vector in words))
    pairs = builder.trunc(_add_pairs(builder, products), ir.VectorType(_SHORT, 2 * total.type.count))
    return builder.add(total, _add_pairs(builder, pairs))


@dataclass(frozen=True)
class Instructions:
    lanes: int  # Columns in a register.
    registers: int  # For each row.
    multiply_add: Callable[..., Any]
    widen: str | None = None  # For sums in 16 bits.


INSTRUCTIONS = {  # By the feature that they need, the quickest first.
    "+avx512vnni": Instructions(16, 4, partial(_vnni, "x86.avx512.vpdpbusd.512")),
    "+avxvnni": Instructions(8, 2, partial(_vnni, "x86.avx512.vpdpbusd.256")),
    "+avx512bw": Instructions(
        16, 4, partial(_in_shorts, "x86.avx512.pmaddubs.w.512"), "x86.avx512.pmaddw.d.512"
    ),
    "+avx2": Instructions(8, 2, partial(_in_shorts, "x86.avx2.pmadd.ub.sw"), "x86.avx2.pmadd.wd"),
    "+dotprod": Instructions(4, 4, _sdot),
    "": Instructions(4, 2, _plain),
}


def _instructions(context: Any) -> Instructions:
    features = ["", *context.codegen().magic_tuple()[2].split(",")]
    return next(found for feature, found in INSTRUCTIONS.items() if feature in features)


class _Arrays:
    """An intrinsic's arguments, as vectors to load and store."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.context, self.builder = context, builder
        self.typed = list(zip(signature.args, arguments, strict=True))

    def shape(self, argument: int) -> Any:
        kind, value = self.typed[argument]
        return cgutils.unpack_tuple(
            self.builder, self.context.make_array(kind)(self.context, self.builder, value).shape
        )

    def at(self, argument: int, kind: Any, *index: Any) -> Any:
        place = _WORD(0)
        for size, own in zip(self.shape(argument), index, strict=True):
            place = self.builder.add(self.builder.mul(place, size), _WORD(own) if type(own) is int else own)
        return address(self.context, self.builder, *self.typed[argument], place, kind, 1)

    def load(self, argument: int, kind: Any, *index: Any) -> Any:
        return self.builder.load(self.at(argument, kind, *index), align=1)


def _fill_tile(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    CODES, FACTS, ROWS, FIRST, PANELS, SUMS, PANEL_FACTS, PLACE, TILE = range(9)
    arrays, use, panel = (
        _Arrays(context, builder, signature, arguments),
        _instructions(context),
        arguments[PLACE],
    )
    words, floats = ir.VectorType(_INT, use.lanes), ir.VectorType(_FLOAT, use.lanes)
    shorts = ir.VectorType(_SHORT, 2 * use.lanes)
    groups, segments = arrays.shape(PANELS)[1], arrays.shape(SUMS)[1]
    rows = [arrays.load(ROWS, _WORD, builder.add(arguments[FIRST], _WORD(row))) for row in range(TILE_ROWS)]

    def variables(values: list[Any]) -> list[list[Any]]:
        return [[cgutils.alloca_once_value(builder, value) for value in values] for _ in rows]

    def multiply(sums: list[list[Any]], start: Any, stop: Any) -> None:
        with cgutils.for_range(builder, stop, start) as group:
            others = [arrays.load(PANELS, words, panel, group.index, column) for column in columns]
            for row, own in zip(rows, sums, strict=True):
                codes = spread(builder, arrays.load(CODES, _INT, row, group.index), use.lanes)
                for total, other in zip(own, others, strict=True):
                    builder.store(use.multiply_add(builder, builder.load(total), codes, other), total)

    def increase(total: Any, more: Any) -> None:
        builder.store(builder.add(builder.load(total), more), total)

    with cgutils.for_range_slice(builder, *map(_WORD, (0, PANEL, use.lanes * use.registers))) as (first, _):
        columns = [builder.add(first, _WORD(register * use.lanes)) for register in range(use.registers)]
        totals = variables([words(None)] * use.registers)
        with cgutils.for_range(builder, segments) as segment:
            code_sums = [arrays.load(SUMS, shorts, panel, segment.index, column) for column in columns]
            if use.widen:
                partials = variables([builder.mul(own, shorts(-OFFSET)) for own in code_sums])
                start = builder.mul(segment.index, _WORD(SEGMENT // GROUP))
                stop = builder.add(start, _WORD(SEGMENT // GROUP))
                multiply(partials, start, _call("smin.i64", builder, _WORD, stop, groups))
                for total, part in zip(chain(*totals), chain(*partials), strict=True):
                    increase(total, _call(use.widen, builder, words, builder.load(part), shorts(1)))
            else:
                for total, own in zip(chain(*totals), code_sums * TILE_ROWS, strict=True):
                    increase(total, builder.mul(_add_pairs(builder, own), words(-OFFSET)))
        if not use.widen:
            multiply(totals, _WORD(0), groups)
        for place, row in enumerate(rows):
            scale, norm = (spread(builder, arrays.load(FACTS, _FLOAT, row, i), use.lanes) for i in (0, 1))
            for total, column in zip(totals[place], columns, strict=True):
                scales, norms = (arrays.load(PANEL_FACTS, floats, panel, i, column) for i in (0, 1))
                product = builder.fmul(
                    builder.sitofp(builder.load(total), floats), builder.fmul(scale, scales)
                )
                distance = builder.fadd(product, builder.fadd(norm, norms))
                builder.store(distance, arrays.at(TILE, floats, place, column), align=1)


def _keep_least(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    arrays, keys = _Arrays(context, builder, signature, arguments), ir.VectorType(_INT, PANEL)
    _, place, kept_bits, tag, _, row = arguments
    new = builder.and_(arrays.load(0, keys, place, 0), spread(builder, kept_bits, PANEL))
    new = builder.or_(new, spread(builder, tag, PANEL))
    for level in range(LEVELS):
        at = arrays.at(4, keys, row, level * PANEL)
        old = builder.load(at, align=1)
        builder.store(_call(f"umin.v{PANEL}i32", builder, keys, old, new), at, align=1)
        new = _call(f"umax.v{PANEL}i32", builder, keys, old, new)


def _mask_below(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    values = _Arrays(context, builder, signature, arguments).load(
        0, ir.VectorType(_FLOAT, PANEL), arguments[1], 0
    )
    return builder.bitcast(builder.fcmp_ordered("<=", values, spread(builder, arguments[2], PANEL)), _WORD)


def _typed_fill_tile(
    _: Any,
    codes: Any,
    facts: Any,
    rows: Any,
    first: Any,
    panels: Any,
    sums: Any,
    panel_facts: Any,
    panel: Any,
    tile: Any,
) -> Any:
    """The squared distances from rows[first : first + 6] to a panel. `codes.py` has the layouts."""
    return types.void(
        codes, facts, rows, types.int64, panels, sums, panel_facts, types.int64, tile
    ), _fill_tile


def _typed_keep_least(_: Any, tile: Any, place: Any, kept_bits: Any, tag: Any, least: Any, row: Any) -> Any:
    """Sorts a tile's row into least[row], which has each lane's three smallest. A tag replaces their low bits."""
    return types.void(tile, types.int64, types.uint32, types.uint32, least, types.int64), _keep_least


def _typed_mask_below(_: Any, tile: Any, place: Any, limit: Any) -> Any:
    """Bit i says that tile[place, i] <= limit."""
    return types.uint64(tile, types.int64, types.float32), _mask_below


fill_tile, keep_least, mask_below = map(intrinsic, (_typed_fill_tile, _typed_keep_least, _typed_mask_below))
