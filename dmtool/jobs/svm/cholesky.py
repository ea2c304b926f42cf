"""Cholesky's factorisation by tiles. LAPACK's own threads would make the result depend on their number."""

from functools import partial

from dmtool.engine.base import Map
from dmtool.storage import Array

TILE = 768


class Cholesky:
    def __init__(self, matrix: Array, map: Map) -> None:
        """Overwrites the lower half with L, where L·Lᵀ is the matrix. Tiles on the diagonal are kept inverted."""
        from scipy.linalg import cholesky, get_lapack_funcs

        self._lower, self._tiles = matrix, [slice(at, at + TILE) for at in range(0, len(matrix), TILE)]
        invert = get_lapack_funcs("trtri", (matrix,))
        for done, own in enumerate(self._tiles, 1):
            matrix[own, own] = invert(cholesky(matrix[own, own], lower=True, check_finite=False), lower=True)[
                0
            ]
            below = self._tiles[done:]
            list(map(partial(self._divide, own), below))
            list(
                map(
                    partial(self._subtract, own), [(a, b) for a in below for b in below if b.start <= a.start]
                )
            )

    def solve(self, rows: Array, map: Map) -> Array:
        """Each row times the matrix's inverse."""
        rows = rows.astype(self._lower.dtype)
        for factor, tiles in ((self._lower.T, self._tiles), (self._lower, self._tiles[::-1])):
            for done, own in enumerate(tiles, 1):
                rows[:, own] = solved = rows[:, own] @ factor[own, own]
                parts = map(solved.__matmul__, [factor[own, other] for other in tiles[done:]])
                for other, part in zip(tiles[done:], parts, strict=True):
                    rows[:, other] -= part
        return rows

    def _divide(self, column: slice, row: slice) -> None:
        self._lower[row, column] = self._lower[row, column] @ self._lower[column, column].T

    def _subtract(self, column: slice, tile: tuple[slice, slice]) -> None:
        self._lower[tile] -= self._lower[tile[0], column] @ self._lower[tile[1], column].T
