"""The nearest centres by distances between vectors that are rounded to bytes.

A vector's *error* is its distance from its rounded form, and its *growth* is what rounding adds to its squared length.
A rounded distance then has two bounds on how far off it is:

- By the triangle inequality, it is off by at most the two vectors' errors. This suits near centres.
- By the Cauchy-Schwarz inequality, the two vectors' product is off by at most each one's error times the other's
  length. This suits far centres.

Both are widened by the share `SLACK`, which covers float32's own rounding.

`kernels/codes.py` lays the centres out in panels of 64 lanes. For each point and lane it keeps the three least
distances over all panels, as *keys*: a float32's bits, with the panel's number in place of the lowest ones.
"""

from typing import NamedTuple

import numpy as np

from dmtool.clustering.distances import UNDERFLOW, Nearest, nearest_columns
from dmtool.engine import Array
from dmtool.kernels.codes import ERROR, SLACK, Codes, Panels, Visits, least_by_lane, settle_contenders
from dmtool.kernels.distances import distances_to_labelled_centres
from dmtool.kernels.jit import read_only
from dmtool.kernels.tiles import LEVELS, PANEL

# The order of a point's candidates is of no use once its error is this share of the distance to the last one.
MAX_ERROR_SHARE = 0.25

# In choosing among a point's 3 × 64 keys, `nearest_columns` ignores this many of their lowest bits.
COLUMN_BITS = 8

# This key is larger than that of any distance.
NO_KEY = 0xFFFFFFFF


class _RoughSearch(NamedTuple):
    """What the rounded distances show for n points.

    Attributes:
        facts: The scale, norm, error and growth of each rounded point, as in `Codes`.
        lane_keys: The three least keys in each lane: first every lane's least, and last every lane's third.
        candidates: The nearest few centres.
        candidate_keys: The keys of those centres.
    """

    facts: Array
    lane_keys: Array
    candidates: Array
    candidate_keys: Array


class ByteTable:
    """Finds the nearest of some fixed float32 centres, for those points where rounding leaves no doubt."""

    def __init__(self, centres: Array) -> None:
        self._panels = Panels.of(centres)
        self._panel_bits = (len(self._panels.words) - 1).bit_length()

        # Each rounded centre has four facts, which `kernels/codes.py` defines: its scale, norm, error and growth.
        facts = self._panels.facts.swapaxes(0, 1).reshape(4, -1)
        _, norms, errors, growths = facts[:, : len(centres)].astype(float)
        self._max_error = errors.max()
        self._max_growth = growths.max()
        self._max_length = (np.sqrt(norms) + errors).max()
        # One centre that lies far out has a large error. A bound relative to the length stays tight for the others.
        relative_errors = errors / np.sqrt(norms + 1e-37)  # A centre may have the norm 0.
        self._max_relative_error = min(relative_errors.max(), 1 - 1e-9)  # 1 less this is a divisor.

    def candidates(self, points: Array, count: int, probes: Array | None) -> tuple[Array, Array]:
        """Return each point's nearest few centres, and whether rounding has made that list doubtful."""
        search = self._search(points, count, probes)
        last_distances = np.sqrt(search.candidate_keys[:, -1].view(np.float32))
        return search.candidates, search.facts[:, ERROR] > MAX_ERROR_SHARE * last_distances

    def find_nearest(self, points: Array, rows: Array, centre_rows: Array, result: Nearest) -> None:
        """Fill `result` for the points, exactly by their original `rows`. A point in doubt gets the label -1."""
        rows = read_only(rows)
        centre_rows = read_only(centre_rows)
        count = result.candidates.shape[1]
        search = self._search(points, max(count, 1))
        result.labels[:] = search.candidates[:, 0]
        result.candidates[:] = search.candidates[:, :count]
        result.distances[:] = distances_to_labelled_centres(rows, centre_rows, result.labels)

        settle_contenders(
            rows,
            centre_rows,
            search.facts,
            self._panels.facts,
            search.lane_keys,
            self._panel_bits,
            self._contender_limits(search.facts, result.distances),
            result.labels,
            result.distances,
        )
        if result.lower_bounds.size:
            result.lower_bounds[:] = self._lower_bounds(search)

    def _search(self, points: Array, count: int, probes: Array | None = None) -> _RoughSearch:
        codes = Codes.of(points)
        panels = len(self._panels.words)
        visits = Visits.of_all(len(points), panels) if probes is None else Visits.of_probes(probes, panels)
        lane_keys = np.full((len(points), LEVELS * PANEL), NO_KEY, np.uint32)
        least_by_lane(codes, self._panels, visits, self._panel_bits, lane_keys)

        columns = nearest_columns(lane_keys, count)
        keys = np.take_along_axis(lane_keys, columns, axis=1)
        panel_mask = (1 << self._panel_bits) - 1
        candidates = (keys & panel_mask).view(np.int32) * PANEL + columns % PANEL
        return _RoughSearch(codes.facts, lane_keys, candidates, keys)

    def _contender_limits(self, facts: Array, distances: Array) -> Array:
        """Return the largest rounded square that a centre can have, if it is truly within the squared `distances`."""
        _, norms, errors, growths = facts.T.astype(float)
        lengths = np.sqrt(norms)

        # Such a centre lies within this reach of the rounded point, before it is rounded itself.
        reach = np.sqrt(distances) + errors
        # A centre's error is at most a share of its length, and that length is at most the point's plus the rounded
        # distance r. So r ≤ reach + share·(length + r), which is solved here for r.
        relative_reach = (reach + self._max_relative_error * lengths) / (1 - self._max_relative_error)
        by_triangle = np.minimum(reach + self._max_error, relative_reach) ** 2
        by_product = distances + self._product_margins(lengths, errors, growths)
        return (1 + SLACK) * np.minimum(by_triangle, by_product) + _float32_rounding(norms)

    def _lower_bounds(self, search: _RoughSearch) -> Array:
        """Return the least that each candidate's true distance can be. The last bound covers all other centres too."""
        _, norms, errors, growths = search.facts.T.astype(float)
        lengths = np.sqrt(norms)

        # A lane may hide more centres behind its third key, so the last bound must not exceed that key.
        keys = search.candidate_keys.copy()
        keys[:, -1] = np.minimum(keys[:, -1], search.lane_keys[:, -PANEL:].min(axis=1))
        unreliable_bits = max(self._panel_bits, COLUMN_BITS)
        truncated = (keys.T >> unreliable_bits << unreliable_bits).view(np.float32)
        squares = np.maximum(truncated * (1 - SLACK) - _float32_rounding(norms), 0)

        rough = np.sqrt(squares)
        centre_errors = np.minimum(self._max_error, self._max_relative_error * (rough + lengths))
        by_triangle = rough - errors - centre_errors
        by_product = np.sqrt(np.maximum(squares - self._product_margins(lengths, errors, growths), 0))
        return np.maximum(by_triangle, by_product).T

    def _product_margins(self, lengths: Array, errors: Array, growths: Array) -> Array:
        """Return how far each point's rounded squares can be off, by the Cauchy-Schwarz inequality."""
        return growths + self._max_growth + 2 * (errors * self._max_length + lengths * self._max_error)


def _float32_rounding(norms: Array) -> Array:
    """Return how far float32's own arithmetic can put off the squares of points with these squared lengths."""
    return SLACK * norms + UNDERFLOW
