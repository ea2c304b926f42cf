"""Writes the files that the page loads. Its data are scripts, since a page opened from disk may load nothing else."""

import json
from importlib import resources
from pathlib import Path

from dmtool.engine import batched
from dmtool.jobs.imtrends.page.periods import TOP
from dmtool.jobs.imtrends.page.showcase import Showcase

STATIC_FILES = ("style.css", "ranking.js", "charts.js", "views.js", "app.js")
# The page loads the details of so many pictures at a time. More would mean fewer files, but a slower first view.
PICTURES_PER_FILE = 128


def write_page_files(showcase: Showcase, folder: Path) -> str:
    """Write the page's scripts and data into a folder.

    Returns:
        The page's HTML, which has `{content}` wherever it needs the name of that folder.
    """
    package = resources.files("dmtool.jobs.imtrends.page")
    for name in STATIC_FILES:
        (folder / name).write_bytes((package / name).read_bytes())

    # The index has just enough to rank any period. All else is loaded when it is looked at.
    index = {
        "top": TOP,
        "perFile": PICTURES_PER_FILE,
        "months": [
            {key: month[key] for key in ("name", "images", "clusters", "leftOut")}
            for month in showcase.months
        ],
        "pictures": [{key: picture[key] for key in ("id", "history")} for picture in showcase.pictures],
    }
    _write_data(folder, "index", index)
    for month in showcase.months:
        _write_data(folder, f"month-{month['name']}", month)
    for number, pictures in enumerate(batched(showcase.pictures, PICTURES_PER_FILE)):
        without_histories = [picture | {"history": None} for picture in pictures]
        _write_data(folder, f"pictures-{number}", without_histories)
    return (package / "index.html").read_text("utf-8")


def _write_data(folder: Path, name: str, data: object) -> None:
    """Write a script that hands some data to the page's function `loaded`."""
    compact_json = json.dumps(data, separators=(",", ":"))
    (folder / f"{name}.js").write_text(f'loaded("{name}",{compact_json});\n', "ascii")
