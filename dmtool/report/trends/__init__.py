"""The page of trends. Its data are script files, since a page opened from disk may load nothing else."""

import json
from dataclasses import asdict, dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from dmtool.engine.base import Engine
from dmtool.formats.folder import TrendFolder
from dmtool.jobs.imtrends.clusters import find_trends
from dmtool.jobs.imtrends.hashing import Crawl
from dmtool.jobs.imtrends.settings import Grouping
from dmtool.jobs.imtrends.showcase import TOP, Showcase, showcase
from dmtool.jobs.imtrends.store import write_tables

PICTURES_PER_FILE = 128


@dataclass(frozen=True)
class Published:
    clusters: int
    missing_thumbnails: int


def publish(engine: Engine, crawl: Crawl, settings: Grouping, folder: TrendFolder) -> Published:
    """Groups the crawl, and makes the folder's tables and page ready for its `commit`."""
    trends = find_trends(engine, crawl.images, settings)
    with engine.progress("Writing", None):
        write_tables(trends, folder.staging)
    shown = showcase(engine, trends, crawl, folder.staging)
    months = {month["name"]: month["images"] for month in shown.months}
    figures = {"images": crawl.counts.images, "clusters": trends.clusters, "months": months}
    folder.seal(_write_page(shown, folder.staging), asdict(settings.used()) | figures)
    return Published(trends.clusters, shown.missing_thumbnails)


def _write_page(shown: Showcase, folder: Path) -> str:
    """Writes all that the page loads, and gives the page itself."""
    own = files(__name__)
    for name in ("style.css", "charts.js", "app.js"):
        (folder / name).write_bytes((own / name).read_bytes())
    pictures = shown.pictures
    index = {
        "top": TOP,
        "perFile": PICTURES_PER_FILE,
        "months": [{key: month[key] for key in ("name", "images", "clusters")} for month in shown.months],
        "pictures": [{key: picture[key] for key in ("id", "history")} for picture in pictures],
    }
    _write_data(folder, "index", index)
    for month in shown.months:
        _write_data(folder, f"month-{month['name']}", month)
    for number, start in enumerate(range(0, len(pictures), PICTURES_PER_FILE)):
        _write_data(
            folder,
            f"pictures-{number}",
            [picture | {"history": None} for picture in pictures[start : start + PICTURES_PER_FILE]],
        )
    return (own / "index.html").read_text("utf-8")


def _write_data(folder: Path, name: str, data: Any) -> None:
    (folder / f"{name}.js").write_text(
        f'loaded("{name}",{json.dumps(data, separators=(",", ":"))});\n', "ascii"
    )
