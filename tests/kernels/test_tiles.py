"""Distances between vectors of bytes, beside NumPy, with each set of instructions that this processor has."""

import os
import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest

from dmtool.kernels import dot_products, tiles
from dmtool.kernels.codes import ERROR, SCALE, Codes, Panels, Visits, least_by_lane
from tests.support import ROOT

HOST = [name for name, is_enabled in llvm.get_host_cpu_features().items() if is_enabled]


def check_lanes():
    """Check 17 rows against three panels. Vectors of equal values have the largest sums that a segment allows."""
    rng = np.random.default_rng(0)
    for width in (1, 13, 64, 203):
        rows, columns = (rng.normal(size=(count, width)).astype(np.float32) for count in (17, 150))
        rows[:3], columns[:3] = np.float32([[1], [-1], [0]]), np.float32([[2], [-3], [0]])
        codes = Codes.of(rows)
        panels = Panels.of(columns)
        least = np.full((17, 192), 0xFFFFFFFF, np.uint32)
        least_by_lane(codes, panels, Visits.of_all(17, 3), 2, least)

        # With three panels, every distance is kept. Its low two bits say which panel it belongs to.
        distances = np.empty((17, 192), np.float32)
        np.put_along_axis(distances, (least & 3) * 64 + np.arange(192) % 64, least.view(np.float32), 1)

        rounded_rows = (codes.words.view(np.int8) - tiles.OFFSET) * codes.facts[:, SCALE, None].astype(float)
        column_codes = panels.words.swapaxes(1, 2).copy().view(np.int8).reshape(192, -1)[:150]
        rounded_columns = column_codes * panels.facts[:, SCALE].reshape(-1, 1)[:150].astype(float) / -2
        expected = np.square(rounded_rows[:, None] - rounded_columns).sum(axis=2)
        assert distances[:, :150] == pytest.approx(expected, abs=1e-5 * width)
        assert codes.facts[:, ERROR] == pytest.approx(
            np.linalg.norm(rounded_rows[:, :width] - rows, axis=1), abs=1e-5
        )
        assert (codes.facts[:, ERROR] <= 0.03 * np.linalg.norm(rows, axis=1)).all()


def test_distances_are_those_of_the_rounded_vectors():
    check_lanes()


@pytest.mark.parametrize("feature", [name for name in dot_products.INSTRUCTIONS if name in ("", *HOST)][1:])
@pytest.mark.slow
def test_so_are_those_of_the_slower_instructions_that_this_processor_has(feature, tmp_path):
    code = (
        "from dmtool.kernels import dot_products; from tests.kernels.test_tiles import check_lanes;"
        f"dot_products.INSTRUCTIONS = {{'': dot_products.INSTRUCTIONS[{feature!r}]}}; check_lanes()"
    )
    env = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_BOUNDSCHECK": "0"}
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=env).returncode == 0
