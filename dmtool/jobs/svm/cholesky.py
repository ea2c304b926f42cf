"""The inverse of a large kernel matrix, by a Cholesky factorisation whose tiles are tasks."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Stored, StoredObject

TILE = 256


@dataclass(frozen=True)
class Inverse:
    """W = L⁻¹, where L·Lᵀ is the matrix, so that its inverse is Wᵀ·W. W lies in panels of rows, up to the diagonal."""

    panels: list[Stored]

    @classmethod
    def of(cls, engine: Engine, matrix: Stored) -> "Inverse":
        tiles = [slice(at, min(at + TILE, len(matrix))) for at in range(0, len(matrix), TILE)]
        # Panels of L, transposed so that each tile is one stretch. The tiles on the diagonal are kept inverted.
        lower = [engine.scratch.allocate((tile.stop, tile.stop - tile.start), matrix.dtype) for tile in tiles]
        _factor_tile(matrix, lower[0], tiles[0], (lower[0], tiles[0]))
        for done, column in enumerate(tiles[:-1], 1):
            tasks = list(zip(lower[done:], tiles[done:], strict=True))
            engine.run(partial(_factor_tile, matrix, lower[done - 1], column), tasks)
        panels = [engine.scratch.allocate(panel.shape[::-1], matrix.dtype) for panel in lower]
        engine.run(_invert_panel, [(lower[: row + 1], panels[row]) for row in reversed(range(len(tiles)))])
        for panel in lower:
            panel.discard()
        return cls(panels)

    def times(self, engine: Engine, rows: Array) -> Array:
        """Each row times the matrix's inverse."""
        shared = engine.scratch.store_object(np.ascontiguousarray(rows.T, self.panels[0].dtype))
        # A short panel and a long one make tasks of even work.
        count = len(self.panels)
        tasks = [[self.panels[i] for i in sorted({i, count - 1 - i})] for i in range((count + 1) // 2)]
        product = engine.reduce(partial(_times, shared), np.add, tasks)
        shared.discard()
        return product.T

    def discard(self) -> None:
        for panel in self.panels:
            panel.discard()


def _factor_tile(matrix: Stored, pivot_panel: Stored, column: slice, task: tuple[Stored, slice]) -> None:
    """One tile of L from those to its left. The tile beside the diagonal goes on to the diagonal's own."""
    panel, row = task
    if row != column:
        pivots, left = pivot_panel.load(), panel[: column.start].load()
        rest = matrix[row].load()[:, column].T - pivots[: column.start].T @ left
        panel[column].write(pivots[column].T @ rest)
    if row.start in (0, column.stop):
        left = panel[: row.start].load()
        rest = matrix[row].load()[:, row] - left.T @ left
        panel[row].write(np.tril(np.linalg.inv(np.linalg.cholesky(rest.astype(np.float64)))).T)


def _invert_panel(task: tuple[list[Stored], Stored]) -> None:
    """Solves W·L = I for one panel of rows, from the diagonal leftwards."""
    lower, target = task
    rows = np.eye(len(target), target.shape[1], target.shape[1] - len(target), target.dtype)
    for panel in map(Stored.load, reversed(lower)):
        tile = slice(len(panel) - panel.shape[1], len(panel))
        rows[:, tile] = solved = rows[:, tile] @ panel[tile].T
        rows[:, : tile.start] -= solved @ panel[: tile.start].T
    target.write(rows)


def _times(shared: StoredObject[Array], panels: list[Stored]) -> Array:
    columns = shared.load()
    product = np.zeros(columns.shape, columns.dtype)
    for panel in map(Stored.load, panels):
        product[: panel.shape[1]] += panel.T @ (panel @ columns[: panel.shape[1]])
    return product
