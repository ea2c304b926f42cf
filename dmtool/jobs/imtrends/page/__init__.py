"""The page of trends. Its data are script files, since a page opened from disk may load nothing else."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Any

from dmtool.jobs.imtrends.periods import TOP
from dmtool.jobs.imtrends.showcase import Showcase

PICTURES_PER_FILE = 128


def write_page(shown: Showcase, folder: Path) -> str:
    """Writes all that the page loads, and gives the page itself."""
    package = files(__name__)
    for name in ("style.css", "ranking.js", "charts.js", "views.js", "app.js"):
        (folder / name).write_bytes((package / name).read_bytes())
    pictures = shown.pictures
    index = {
        "top": TOP,
        "perFile": PICTURES_PER_FILE,
        "months": [
            {key: month[key] for key in ("name", "images", "clusters", "leftOut")} for month in shown.months
        ],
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
    return (package / "index.html").read_text("utf-8")


def _write_data(folder: Path, name: str, data: Any) -> None:
    (folder / f"{name}.js").write_text(
        f'loaded("{name}",{json.dumps(data, separators=(",", ":"))});\n', "ascii"
    )
