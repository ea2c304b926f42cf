"""The loops that cluster rows by their codes alone. `kernels/codes.py` says how rows are rounded to codes."""

import numpy as np

from dmtool.clustering.kernels import MAX_SIZE_RATIO_IF_ALONE
from dmtool.engine import Array
from dmtool.kernels.codes import SCALE, Codes, Panels
from dmtool.kernels.jit import f32, i64, kernel, summing_kernel, u32
from dmtool.kernels.tiles import OFFSET, PANEL, TILE_ROWS, fill_tile

UNASSIGNED = -1

# A price and its centre's lane in the panel are packed into one uint32, so that an integer minimum finds both. The
# sign is dropped, since a rough distance may be slightly negative.
_PRICE_BITS = 0x7FFFFFFF & ~(PANEL - 1)


@kernel
def cheapest_centres(
    codes: Codes,
    rows: Array,
    centres: Panels,
    joining: Array,
    staying: Array,
    labels: Array,
    choices: Array,
    prices: Array,
) -> None:
    """Find the centre with the lowest price for some rows. A price is a rough squared distance times a factor.

    Args:
        codes: All the rows.
        rows: The numbers of the rows to price, followed by `TILE_ROWS` spare ones.
        centres: The centres.
        joining: Shape (panels, 64). Each centre's factor for a row of another cluster.
        staying: Each centre's factor for a row of its own.
        labels: The cluster of every row, or UNASSIGNED.
        choices: Receives the cheapest centre of each row that is priced.
        prices: Infinite at first. Receives that centre's price.
    """
    row_words, row_facts = codes
    panel_words, panel_sums, panel_facts = centres
    tile = np.empty((TILE_ROWS, PANEL), np.float32)
    for first in range(0, len(choices), TILE_ROWS):
        for panel in range(len(panel_words)):
            fill_tile(row_words, row_facts, rows, first, panel_words, panel_sums, panel_facts, panel, tile)
            for place in range(min(TILE_ROWS, len(choices) - first)):
                label = labels[rows[first + place]]
                own_lane = np.int32(label - panel * PANEL)
                own_factor = staying[max(label, 0)]
                least = u32(0xFFFFFFFF)
                for lane in range(PANEL):
                    other_factor = joining[panel, lane]
                    factor = own_factor if np.int32(lane) == own_lane else other_factor
                    bits = f32(tile[place, lane] * factor).view(np.uint32)
                    least = min(least, u32(u32(bits & u32(_PRICE_BITS)) | u32(lane)))
                price = u32(least & u32(_PRICE_BITS)).view(np.float32)
                if price < prices[first + place]:
                    prices[first + place] = price
                    choices[first + place] = panel * PANEL + i64(least & u32(PANEL - 1))


@summing_kernel
def move_rows(
    code_bytes: Array,
    facts: Array,
    weights: Array,
    rows: Array,
    choices: Array,
    labels: Array,
    sums: Array,
    sizes: Array,
) -> int:
    """Move some rows to their chosen clusters, unless they are alone in their own, and return how many moved.

    Args:
        code_bytes: `Codes.words` of all the rows, as bytes.
        facts: `Codes.facts` of all the rows.
        weights: The weights of all the rows.
        rows: The numbers of the rows to move.
        choices: The cluster for each of those.
        labels: The cluster of every row, or UNASSIGNED. It is updated.
        sums: The k × d weighted sums of the rounded rows, which are updated.
        sizes: Each cluster's total weight, which is updated.
    """
    moved = 0
    for place in range(len(choices)):
        row = rows[place]
        old = labels[row]
        new = choices[place]
        weight = weights[row]
        if old == new or (old != UNASSIGNED and sizes[old] <= weight * MAX_SIZE_RATIO_IF_ALONE):
            continue
        labels[row] = new
        moved += 1
        row_codes = code_bytes[row]
        for cluster, change in ((new, weight), (old, -weight)):
            if cluster != UNASSIGNED:
                sizes[cluster] += change
                step = f32(change * facts[row, SCALE])
                total = sums[cluster]
                for i in range(len(total)):
                    total[i] += step * (f32(row_codes[i]) - f32(OFFSET))
    return moved
