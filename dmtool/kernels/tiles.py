"""Squared distances between vectors of bytes, computed a tile at a time, as fast matrix products are.

A tile is the table of distances from six row vectors to one panel, which is 64 column vectors. codes.py rounds
vectors to bytes, and lays them out as these operations need them. Kernels call the operations without the `builder`.
"""

from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from dmtool.kernels.dot_products import GROUP, Instructions, add_neighbours, quickest_instructions
from dmtool.kernels.llvm import (
    ANY_ARRAY,
    FLOAT32,
    INT16,
    INT32,
    INT64,
    ArrayArgument,
    call_intrinsic,
    operation,
    splat,
)

# A tile has this many rows. Their running totals take 24 of 32 vector registers, or 12 of 16, which leaves a few
# for the operands.
TILE_ROWS = 6

# A panel has this many columns, so that a mask of them is one word. A column's place in its panel is called its lane.
# `Instructions.lanes` counts only those that fit one register.
PANEL = 64

# x86 multiplies unsigned bytes by signed ones. So the codes of a row are raised by this, which is taken out afterwards.
OFFSET = 64

# Older x86 processors are quick only with 16-bit totals. Those are emptied after each segment of this many dimensions.
# They may wrap round meanwhile, as long as the true dot product over a segment fits 16 bits.
SEGMENT = 64

LEVELS = 3  # `keep_least` keeps this many distances for each lane.

# The first two facts about a vector are the length of one step of its codes, and its squared length after rounding.
SCALE = 0
NORM = 1


@operation(
    types.void,
    ANY_ARRAY,
    ANY_ARRAY,
    ANY_ARRAY,
    types.int64,
    ANY_ARRAY,
    ANY_ARRAY,
    ANY_ARRAY,
    types.int64,
    ANY_ARRAY,
)
def fill_tile(
    builder: Any,
    row_words: ArrayArgument,
    row_facts: ArrayArgument,
    rows: ArrayArgument,
    first: Any,
    panel_words: ArrayArgument,
    panel_sums: ArrayArgument,
    panel_facts: ArrayArgument,
    panel: Any,
    tile: ArrayArgument,
) -> None:
    """Compute the squared distances from six rows to the columns of one panel.

    Args:
        builder: The LLVM builder, which a kernel does not pass.
        row_words: `Codes.words` of the rows.
        row_facts: `Codes.facts` of the rows.
        rows: Row numbers, as int64. The tile is made of `rows[first : first + TILE_ROWS]`, which must all exist.
        first: Where the tile's rows start in `rows`.
        panel_words: `Panels.words` of the columns.
        panel_sums: `Panels.sums` of the columns.
        panel_facts: `Panels.facts` of the columns.
        panel: The panel's number.
        tile: Shape (TILE_ROWS, PANEL), float32. Receives the distances.
    """
    instructions = quickest_instructions(tile.context)
    lanes = instructions.lanes
    floats_type = ir.VectorType(FLOAT32, lanes)
    tile_rows = [rows.load(INT64, builder.add(first, INT64(place))) for place in range(TILE_ROWS)]

    # A strip is as many of the panel's columns as the registers can hold totals for.
    strip_width = INT64(lanes * instructions.registers)
    with cgutils.for_range_slice(builder, INT64(0), INT64(PANEL), strip_width) as (strip_start, _):
        columns = [
            builder.add(strip_start, INT64(register * lanes)) for register in range(instructions.registers)
        ]
        strip = _Strip(builder, instructions, row_words, tile_rows, panel_words, panel_sums, panel, columns)
        totals = strip.dot_products()

        # The distance is |x|² + |c|² - 2 x·c. The columns' scales already include the factor -2.
        for place, row in enumerate(tile_rows):
            row_scale = splat(builder, row_facts.load(FLOAT32, row, SCALE), lanes)
            row_norm = splat(builder, row_facts.load(FLOAT32, row, NORM), lanes)
            for total, column in zip(totals[place], columns, strict=True):
                column_scales = panel_facts.load(floats_type, panel, SCALE, column)
                column_norms = panel_facts.load(floats_type, panel, NORM, column)
                code_products = builder.sitofp(builder.load(total), floats_type)
                products = builder.fmul(code_products, builder.fmul(row_scale, column_scales))
                tile.store(builder.fadd(products, builder.fadd(row_norm, column_norms)), place, column)


_Totals = list[list[Any]]  # For each row of a tile and each of its registers, this has a variable of LLVM's.


@dataclass(frozen=True)
class _Strip:
    """Emits the dot products of a tile's rows with some of a panel's columns.

    Loops in Python are unrolled in the emitted code. Those of `cgutils` are loops at run time.
    """

    builder: Any
    instructions: Instructions
    row_words: ArrayArgument
    rows: list[Any]
    panel_words: ArrayArgument
    panel_sums: ArrayArgument
    panel: Any
    columns: list[Any]  # This has the first column of each register.

    @property
    def _words_type(self) -> Any:
        return ir.VectorType(INT32, self.instructions.lanes)

    @property
    def _shorts_type(self) -> Any:
        return ir.VectorType(INT16, 2 * self.instructions.lanes)

    def dot_products(self) -> _Totals:
        """Return the 32-bit dot products of the codes, from which the rows' `OFFSET` has been taken out."""
        totals = self._new_totals([self._words_type(None)] * len(self.columns))
        if self.instructions.widen:
            self._sum_in_16_bits(totals, self.instructions.widen)
        else:
            self._sum_in_32_bits(totals)
        return totals

    def _sum_in_32_bits(self, totals: _Totals) -> None:
        builder = self.builder
        segments = self.panel_sums.shape[1]
        groups = self.panel_words.shape[1]
        with cgutils.for_range(builder, segments) as segment:
            code_sums = self._code_sums(segment.index)
            for row_totals in totals:
                for total, sums in zip(row_totals, code_sums, strict=True):
                    self._increase(
                        total, builder.mul(add_neighbours(builder, sums), self._words_type(-OFFSET))
                    )
        self._multiply(totals, INT64(0), groups)

    def _sum_in_16_bits(self, totals: _Totals, widen: str) -> None:
        builder = self.builder
        segments = self.panel_sums.shape[1]
        groups = self.panel_words.shape[1]
        groups_per_segment = INT64(SEGMENT // GROUP)
        ones = self._shorts_type(1)
        with cgutils.for_range(builder, segments) as segment:
            corrections = [
                builder.mul(sums, self._shorts_type(-OFFSET)) for sums in self._code_sums(segment.index)
            ]
            short_totals = self._new_totals(corrections)
            start = builder.mul(segment.index, groups_per_segment)
            stop = call_intrinsic(builder, "smin.i64", INT64, builder.add(start, groups_per_segment), groups)
            self._multiply(short_totals, start, stop)
            for row_totals, row_short_totals in zip(totals, short_totals, strict=True):
                for total, short_total in zip(row_totals, row_short_totals, strict=True):
                    widened = call_intrinsic(
                        builder, widen, self._words_type, builder.load(short_total), ones
                    )
                    self._increase(total, widened)

    def _multiply(self, totals: _Totals, first_group: Any, stop_group: Any) -> None:
        """Add to the totals the products over a range of groups of dimensions. This is the hot loop."""
        builder = self.builder
        with cgutils.for_range(builder, stop_group, first_group) as group:
            column_codes = [
                self.panel_words.load(self._words_type, self.panel, group.index, column)
                for column in self.columns
            ]
            for row, row_totals in zip(self.rows, totals, strict=True):
                row_codes = splat(
                    builder, self.row_words.load(INT32, row, group.index), self.instructions.lanes
                )
                for total, codes in zip(row_totals, column_codes, strict=True):
                    increased = self.instructions.multiply_add(builder, builder.load(total), row_codes, codes)
                    builder.store(increased, total)

    def _code_sums(self, segment: Any) -> list[Any]:
        """Load the sums of the columns' codes over a segment. Times `OFFSET`, they are what the offset adds."""
        return [
            self.panel_sums.load(self._shorts_type, self.panel, segment, column) for column in self.columns
        ]

    def _new_totals(self, initial_values: list[Any]) -> _Totals:
        return [
            [cgutils.alloca_once_value(self.builder, value) for value in initial_values] for _ in self.rows
        ]

    def _increase(self, total: Any, amount: Any) -> None:
        self.builder.store(self.builder.add(self.builder.load(total), amount), total)


@operation(types.void, ANY_ARRAY, types.int64, types.uint32, types.uint32, ANY_ARRAY, types.int64)
def keep_least(
    builder: Any, tile: ArrayArgument, place: Any, kept_bits: Any, tag: Any, least: ArrayArgument, row: Any
) -> None:
    """Merge the distances in `tile[place]` into `least[row]`, which keeps the smallest few for each lane.

    Distances are kept as keys. A key is a distance's bits under the mask `kept_bits`, with `tag` in the lowest ones.
    `least[row, level * PANEL + lane]` is the lane's smallest key at level 0, its second at level 1, and so on.
    """
    keys_type = ir.VectorType(INT32, PANEL)
    keys = builder.and_(tile.load(keys_type, place, 0), splat(builder, kept_bits, PANEL))
    keys = builder.or_(keys, splat(builder, tag, PANEL))
    for level in range(LEVELS):  # At each level the smaller key stays, and the larger one moves on.
        held = least.load(keys_type, row, level * PANEL)
        least.store(call_intrinsic(builder, f"umin.v{PANEL}i32", keys_type, held, keys), row, level * PANEL)
        keys = call_intrinsic(builder, f"umax.v{PANEL}i32", keys_type, held, keys)


@operation(types.uint64, ANY_ARRAY, types.int64, types.float32)
def mask_within(builder: Any, tile: ArrayArgument, place: Any, limit: Any) -> Any:
    """Return the word whose bit i says whether `tile[place, i] <= limit`."""
    distances = tile.load(ir.VectorType(FLOAT32, PANEL), place, 0)
    is_within = builder.fcmp_ordered("<=", distances, splat(builder, limit, PANEL))
    return builder.bitcast(is_within, INT64)
