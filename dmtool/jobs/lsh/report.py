"""The charts of an lsh run, and some of its pairs."""

import difflib
import re
from html import escape

import numpy as np

from dmtool.jobs.lsh.run import SIMILARITY_BINS, Search
from dmtool.report import MUTED, Markup, Page

_WORDS = re.compile(r"[\u0e00-\u0eff\u2e80-\ua4cf]\s*|[^\s\u0e00-\u0eff\u2e80-\ua4cf]{1,40}\s*")
MOST_WORDS = 2000
CONTEXT_WORDS = 12


def draw(page: Page, search: Search) -> None:
    settings, banding = search.settings, search.settings.banding()
    if not settings.exact:
        with page.chart("Chance that a pair is found", "Jaccard similarity", "chance") as axes:
            similarity = np.linspace(0, 1, 401)
            axes.plot(
                similarity, banding.recall(similarity), label=f"{banding.bands} bands × {banding.rows} rows"
            )
            axes.axvline(
                settings.threshold, color=MUTED, linestyle="--", label=f"threshold {settings.threshold}"
            )
            axes.legend()
    with page.chart("Similarities found", "Jaccard similarity", "pairs") as axes:
        bins = np.arange(int(settings.threshold * SIMILARITY_BINS), SIMILARITY_BINS + 1)
        axes.bar(bins / SIMILARITY_BINS, search.findings.histogram[bins], width=0.9 / SIMILARITY_BINS)
    with page.chart("Cluster sizes", "items", "clusters") as axes:
        counts = np.bincount(np.ceil(np.log2(search.cluster_sizes())).astype(int), minlength=2)[1:]
        labels = [f"{2**power + 1}–{2 ** (power + 1)}" if power else "2" for power in range(len(counts))]
        axes.bar_label(axes.bar(labels, counts))
        axes.tick_params(axis="x", rotation=45 * (len(labels) > 8))
    rows = []
    for first, second, jaccard in search.findings.samples:
        (name_a, text_a), (name_b, text_b) = search.describe(first), search.describe(second)
        a, b = _marked(text_a, text_b, is_ordered=search.summary().unit is not None)
        rows.append(
            (
                round(jaccard, 3),
                Markup(f"<b>{escape(name_a)}</b><br>{a}"),
                Markup(f"<b>{escape(name_b)}</b><br>{b}"),
            )
        )
    page.table("Some pairs, with their differences marked", ["Jaccard", "One", "The other"], rows)


def _marked(first: str, second: str, is_ordered: bool) -> list[str]:
    """Both texts as HTML, with long stretches that they share cut short."""
    sides = [_WORDS.findall(f"{text[: 40 * MOST_WORDS]} ")[:MOST_WORDS] for text in (first, second)]
    a, b = sides if is_ordered else (sorted(set(words)) for words in sides)
    parts: tuple[list[str], list[str]] = [], []
    for change, a_start, a_end, b_start, b_end in difflib.SequenceMatcher(None, a, b).get_opcodes():
        for part, words in zip(parts, (a[a_start:a_end], b[b_start:b_end]), strict=True):
            if change == "equal" and len(words) > 3 * CONTEXT_WORDS:
                words = [*words[:CONTEXT_WORDS], "[…] ", *words[-CONTEXT_WORDS:]]
            text = escape("".join(words))
            part.append(text if change == "equal" or not text else f"<mark>{text}</mark>")
    return ["".join(part) for part in parts]
