"""A report: one self-contained page of figures and charts."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

ACCENT, MUTED = "#2563eb", "#64748b"

_CHART_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "dmtool",  # Else the element ids are random.
    "text.parse_math": False,  # Users' labels stay text.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(
        color=[ACCENT, "#ea580c", "#059669", "#9333ea", "#dc2626", "#0891b2", "#ca8a04", MUTED]
    ),
    "legend.frameon": False,
}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #0f172a; max-width: 56rem; margin: 2rem auto;
  padding: 0 1rem; background: #fff }
dl { display: grid; grid-template-columns: repeat(auto-fill, minmax(10rem, 1fr)); gap: .6rem }
dl div { background: #f1f5f9; border-radius: .4rem; padding: .5rem .8rem; overflow-wrap: anywhere }
dt { color: #475569; font-size: .85rem } dd { margin: 0; font-size: 1.15rem; font-weight: 600 }
h2 { margin-top: 2rem; font-size: 1.15rem } svg { max-width: 100%; height: auto }
table { border-collapse: collapse; width: 100% } mark { background: #fde68a } th { white-space: nowrap }
td, th { border-bottom: 1px solid #e2e8f0; padding: .3rem .6rem; text-align: left; vertical-align: top;
  overflow-wrap: anywhere }
"""


class Markup(str):
    """Text that is already safe HTML."""


class Page:
    def __init__(self, title: str) -> None:
        self._title = escape(title)
        self._sections: list[str] = []

    @contextmanager
    def chart(self, title: str, x_label: str, y_label: str, height: float = 3.6) -> Iterator[Axes]:
        with matplotlib.rc_context(_CHART_STYLE):
            figure = Figure(figsize=(8.5, height), layout="constrained")
            yield figure.add_subplot(xlabel=x_label, ylabel=y_label)
            svg = io.StringIO()
            figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
        _, tag, drawing = svg.getvalue().partition("<svg")
        self._sections.append(f"<h2>{escape(title)}</h2>{tag}{drawing}")

    def table(self, title: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        head = "".join(f"<th>{escape(name)}</th>" for name in header)
        body = "".join(f"<tr>{''.join(f'<td>{_cell(value)}</td>' for value in row)}</tr>" for row in rows)
        self._sections.append(f"<h2>{escape(title)}</h2><table><tr>{head}</tr>{body}</table>")

    def html(self, figures: Mapping[str, Any]) -> str:
        shown = {key: value for key, value in figures.items() if value is not None}
        cells = "".join(
            f"<div><dt>{escape(key)}</dt><dd>{_cell(value)}</dd></div>" for key, value in shown.items()
        )
        return (
            '<!doctype html><html lang="en"><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<title>{self._title}</title><style>{_STYLE}</style>"
            f"<h1>{self._title}</h1><dl>{cells}</dl>{''.join(self._sections)}</html>\n"
        )


def _cell(value: Any) -> str:
    if isinstance(value, Markup):
        return value
    if isinstance(value, float):
        return f"{value:.6g}"
    return "–" if value is None else f"{value:,}" if type(value) is int else escape(str(value))
