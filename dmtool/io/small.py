"""Side files that are small enough to hold as Python lists."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine import Engine
from dmtool.errors import require
from dmtool.io.batch import Batch, Request
from dmtool.io.scan import Mapper, by_batch, scan, split_inputs
from dmtool.io.schema import NUMBERS, Schema
from dmtool.io.sniff import Expected
from dmtool.io.splits import Split
from dmtool.options import Options


def read_small_table(
    engine: Engine, path: str, options: Options, key: Callable[[Schema], int | None]
) -> tuple[Schema, list[tuple[Any, ...]]]:
    """Rows of floats and strings. The column that `key` chooses is an id or a label, and stays as it is spelled."""
    schemas: list[Schema] = []

    def plan(split: Split) -> Mapper[list[tuple[Any, ...]]] | None:
        schemas.append(schema := split.schema)
        require(
            schema.names == schemas[0].names, f"{schema.source} has other columns than {schemas[0].source}"
        )
        if not schema.width:
            return None
        numbers = [c for c, type in enumerate(schema.types) if type == NUMBERS and c != key(schema)]
        request = Request(numbers, sorted(set(range(schema.width)) - set(numbers)))
        return by_batch(request, partial(_rows, request))

    splits = split_inputs(engine, [path], Expected("rows", options.for_side_file()))
    rows = [row for part in scan(engine, splits, plan, options.skip_bad, "").parts for row in part]
    require(rows, f"{path}: no rows")
    return schemas[0], rows


def _rows(request: Request, batch: Batch) -> list[tuple[Any, ...]]:
    batch.reject(np.nonzero(~np.isfinite(batch.numbers))[0], "a number is missing or infinite")
    batch.drop_bad()
    columns = dict(zip(request.numbers, batch.numbers.T.tolist(), strict=True))
    columns |= {column: batch.texts(column).tolist() for column in request.columns}
    return list(zip(*(columns[column] for column in sorted(columns)), strict=True))
