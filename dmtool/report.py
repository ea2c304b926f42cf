"""A report: one self-contained page of figures and charts."""

import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

# The colours of what a chart is about, and of what it is compared with.
ACCENT = "#2563eb"
MUTED = "#64748b"

_CHART_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "dmtool",  # Without it, the ids of the elements differ from run to run.
    "text.parse_math": False,  # Users' labels stay text.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(
        color=[ACCENT, "#ea580c", "#059669", "#9333ea", "#dc2626", "#0891b2", "#ca8a04", MUTED]
    ),
    "legend.frameon": False,
    "font.size": 11,
}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #0f172a; max-width: 60rem; margin: 2rem auto;
  padding: 0 1rem; background: #fff; overflow-wrap: anywhere }
h1 { font-size: 1.5rem; line-height: 1.25; margin: .2rem 0 .6rem } h2 { font-size: 1.1rem; margin: 0 }
h1 span { display: inline-block; font-size: 1.1rem; font-weight: 500; line-height: 1.4; margin-top: .4rem }
header p, figcaption, caption { color: #475569; margin: 0; text-align: left }
main { display: grid; gap: 2rem; grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr));
  margin: 2rem 0 }
figure { margin: 0 } svg { width: 100%; height: auto } section { grid-column: 1 / -1; overflow-x: auto }
table { border-collapse: collapse; width: 100% } mark { background: #fde68a }
td, th { border-bottom: 1px solid #e2e8f0; padding: .3rem .5rem; text-align: left; vertical-align: top }
td:has(img) { width: 45% }
td img { display: block; width: 100%; max-width: 14rem; max-height: 14rem; object-fit: contain; object-position: left }
th, small, .number, .label { overflow-wrap: normal } .label { font: .9em monospace, monospace }
@media (max-width: 30rem) { td, th { padding: .3rem .25rem; font-size: .8rem } }
dl { display: grid; grid-template-columns: repeat(auto-fill, minmax(9rem, 1fr)); gap: .6rem }
.cards { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(min(17rem, 100%), 1fr));
  margin-top: .6rem }
section > p, article small, article ul { color: #475569 } section > p { margin: 0 }
article { border: 1px solid #e2e8f0; border-top: .4rem solid; border-radius: .4rem; padding: .5rem .8rem }
article h3 { font-size: 1rem; margin: 0 } article small { font-weight: 400; margin-left: .4rem }
article p { font-weight: 600; margin: .3rem 0 } article ul { font-size: .85rem; margin: .5rem 0; padding-left: 1rem }
article table { font-size: .85rem } article td + td { white-space: nowrap }
dt { color: #475569; font-size: .85rem } dd { margin: 0; font-weight: 600 }
"""
# A chart is as wide as a phone's screen, so that its text is not shrunk there.
CHART_INCHES = 4.4
# A logarithmic axis that spans a smaller factor may have no power of ten on it, so its minor ticks get labels.
NARROW_LOG_FACTOR = 8


class Markup(str):
    """Text that is already safe HTML."""


@dataclass(frozen=True)
class Card:
    """One of several things that a report sets side by side. All its parts are plain text, and any may be empty.

    Attributes:
        title: Its name.
        subtitle: A few words beside the name.
        colour: That of its edge, by which charts refer to it.
        lead: A line in bold.
        header: The headings of a small table.
        rows: The rows of that table.
        examples: The items of a list at its foot.
    """

    title: str
    subtitle: str
    colour: str
    lead: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    examples: Sequence[str]


class Page:
    """A report that is being drawn. Its charts and tables appear in the order in which they are added."""

    def __init__(self, title: str) -> None:
        self._title = escape(title)
        self._sections: list[str] = []

    @contextmanager
    def chart(
        self, title: str, caption: str, x_label: str, y_label: str, height: float = 3.2
    ) -> Iterator[Axes]:
        """Yield Matplotlib's axes to draw on, and add the chart after the block. Its `height` is in inches."""
        with matplotlib.rc_context(_CHART_STYLE), warnings.catch_warnings():
            # The browser draws the text with its own fonts, so it is no matter that Matplotlib's lacks Chinese.
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            figure = Figure(figsize=(CHART_INCHES, height), layout="constrained")
            axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
            yield axes
            _label_log_axes_plainly(axes)
            svg = io.StringIO()
            # The metadata is left out, since its date would make each report differ.
            figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
        _, _, svg_after_tag_name = svg.getvalue().partition("<svg")
        self._sections.append(
            f"<figure><h2>{escape(title)}</h2><figcaption>{escape(caption)}</figcaption>"
            f'<svg role="img" aria-label="{escape(title)}"{svg_after_tag_name}</figure>'
        )

    def table(
        self, title: str, header: Sequence[str], rows: Sequence[Sequence[Any]], caption: str = ""
    ) -> None:
        """Add a table. Its cells are escaped, unless they are `Markup`."""
        self._sections.append(
            f"<section><h2>{escape(title)}</h2><table><caption>{escape(caption)}</caption>"
            f"{_table_rows(header, rows)}</table></section>"
        )

    def cards(self, title: str, caption: str, cards: Sequence[Card]) -> None:
        """Add a grid of cards, which is one column on a phone."""
        self._sections.append(
            f"<section><h2>{escape(title)}</h2><p>{escape(caption)}</p>"
            f"<div class=cards>{''.join(map(_card, cards))}</div></section>"
        )

    def html(self, result: str, inputs: str, notes: Sequence[str], figures: Mapping[str, Any]) -> str:
        """Return the whole page, headed by the run's `result`, the names of its `inputs` and its `notes`."""
        shown = {key: value for key, value in figures.items() if value is not None}
        cells = "".join(
            f"<div><dt>{escape(key)}</dt><dd>{_as_html(value)}</dd></div>" for key, value in shown.items()
        )
        subtitle = f"{self._title}, on {escape(inputs)}" if inputs else self._title
        note_items = "".join(f"<li>{escape(note)}</li>" for note in notes)
        note_list = f"<ul>{note_items}</ul>" if notes else ""
        return (
            '<!doctype html><html lang="en"><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<title>{self._title}</title><style>{_STYLE}</style>"
            f"<header><h1>{_headline(result)}</h1><p>{subtitle}</p>"
            f"{note_list}</header><main>{''.join(self._sections)}</main>"
            f"<details><summary>All figures and settings</summary><dl>{cells}</dl></details></html>\n"
        )


def _headline(result: str) -> str:
    """Set all but the first sentence smaller, so that a long result does not fill a phone's screen."""
    first, *rest = re.split(r"(?<=\.) (?=[A-Z])", result, maxsplit=1)
    return escape(first) + "".join(f" <span>{escape(sentences)}</span>" for sentences in rest)


def _label_log_axes_plainly(axes: Axes) -> None:
    """Label logarithmic axes with plain numbers, since their usual labels are LaTeX, which is switched off."""
    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() == "log":
            low, high = sorted(axis.get_view_interval())
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("{x:g}" if high < NARROW_LOG_FACTOR * low else "")


def _card(card: Card) -> str:
    parts = [f"<h3>{escape(card.title)} <small>{escape(card.subtitle)}</small></h3>"]
    if card.lead:
        parts.append(f"<p>{escape(card.lead)}</p>")
    if card.rows:
        parts.append(f"<table>{_table_rows(card.header, card.rows)}</table>")
    if card.examples:
        items = "".join(f"<li>{escape(example)}</li>" for example in card.examples)
        parts.append(f"<ul>{items}</ul>")
    return f'<article style="border-top-color: {escape(card.colour)}">{"".join(parts)}</article>'


def _table_rows(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    head = "".join(f"<th>{escape(name)}</th>" for name in header)
    body = "".join(f"<tr>{''.join(map(_table_cell, row))}</tr>" for row in rows)
    return f"<tr>{head}</tr>{body}"


def _table_cell(value: Any) -> str:
    if isinstance(value, str):
        return f"<td>{_as_html(value)}</td>"
    return f"<td class=number>{_as_html(value)}</td>"


def _as_html(value: Any) -> str:
    if isinstance(value, Markup):
        return value
    if isinstance(value, float):
        return f"{value:.6g}"
    if value is None:
        return "–"
    if type(value) is int:  # A truth value is an instance of int too.
        return f"{value:,}"
    return escape(str(value))
