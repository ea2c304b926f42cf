"""An articles file: an id and then features, as numbers or categories."""

from dmtool.errors import InputError, require
from dmtool.formats.columns import ROW_NUMBERS, Header
from dmtool.formats.inputs import Inputs
from dmtool.formats.logs.fields import USUAL_NAMES
from dmtool.formats.small import read_small_table
from dmtool.storage import Scratch


def read_articles(inputs: Inputs, scratch: Scratch) -> dict[str, dict[str, float]]:
    table = read_small_table(inputs, scratch)
    header: Header = table.header
    free = [
        c
        for c in range(header.width)
        if c not in header.blank and not (header.names and ROW_NUMBERS.fullmatch(header.names[c]))
    ]
    require(len(free) > 1, f"{header.source}: expected an id and features on each line")
    id = next(iter(header.named("id", *USUAL_NAMES["action"])), free[0])
    names = {column: str(place) for place, column in enumerate((c for c in free if c != id), 1)}
    articles: dict[str, dict[str, float]] = {}
    for row, name in enumerate(table.texts(id)):
        values = {column: table.columns[column][row] for column in names}
        own = dict(
            (f"{names[c]}={v}", 1.0) if isinstance(v, str) else (names[c], v) for c, v in values.items()
        )
        if articles.setdefault(name, own) != own:
            raise InputError(
                f"{header.source}: the article {name!r} is listed twice, with different features"
            )
    return articles
