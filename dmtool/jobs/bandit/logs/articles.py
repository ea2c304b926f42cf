"""An articles file: an id and then features, as numbers or categories."""

from dmtool.engine import Engine
from dmtool.errors import InputError, require
from dmtool.io import Schema
from dmtool.io.schema import ROW_NUMBERS
from dmtool.io.small import read_small_table
from dmtool.jobs.bandit.logs.fields import USUAL_NAMES
from dmtool.jobs.bandit.logs.tables import arm_name
from dmtool.options import Options


def read_articles(engine: Engine, path: str, options: Options) -> dict[str, dict[str, float]]:
    schema, rows = read_small_table(engine, path, options, lambda schema: _columns(schema)[0])
    id, *features = _columns(schema)
    articles: dict[str, dict[str, float]] = {}
    for row in rows:
        values = enumerate((row[column] for column in features), 1)
        described = dict(
            (f"{place}={v}", 1.0) if isinstance(v, str) else (str(place), v) for place, v in values
        )
        if articles.setdefault(arm_name(row[id]), described) != described:
            raise InputError(
                f"{schema.source}: the article {row[id]!r} is listed twice, with different features"
            )
    return articles


def _columns(schema: Schema) -> list[int]:
    """The id's, and then the features'."""
    numbering = {column for column, name in enumerate(schema.names or ()) if ROW_NUMBERS.fullmatch(name)}
    free = sorted(set(range(schema.width)) - schema.blank - numbering)
    require(len(free) > 1, f"{schema.source}: expected an id and features on each line")
    id = next(iter(schema.named("id", *USUAL_NAMES["action"])), free[0])
    return [id, *(column for column in free if column != id)]
