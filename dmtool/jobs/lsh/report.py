"""The charts of an lsh run, and some of its pairs."""

import difflib
import re
from collections.abc import Iterator
from html import escape

import numpy as np

from dmtool.jobs.lsh.findings import SIMILARITY_BINS, Search
from dmtool.report import MUTED, Markup, Page

_WORDS = re.compile(r"[\u0e00-\u0eff\u2e80-\ua4cf]\s*|[^\s\u0e00-\u0eff\u2e80-\ua4cf]{1,40}\s*")
MOST_WORDS = 2000  # Of a passage.
WINDOW_WORDS, MOST_WINDOWS = 1000, 20
CONTEXT_WORDS = 12
LABELS = {
    "jaccard": "Jaccard similarity",
    "within": "Share within",
    "contains": "Share contained",
    "cosine": "Cosine similarity",
}


def draw(page: Page, search: Search) -> None:
    summary, label = search.summary(), LABELS[search.measure]
    if summary.bands:
        with page.chart(
            "Chance that a pair is found",
            "The bands find a pair by chance, and more surely the more alike it is.",
            label,
            "chance",
        ) as axes:
            similarity, banding = np.linspace(0, 1, 401), search.settings.banding
            axes.plot(
                similarity, banding.recall(similarity), label=f"{banding.bands} bands × {banding.rows} rows"
            )
            axes.axvline(
                summary.threshold, color=MUTED, linestyle="--", label=f"threshold {summary.threshold}"
            )
            axes.legend()
    with page.chart(
        "Similarities found",
        "How alike the pairs are. A heap at the threshold suggests more just under it.",
        label,
        "pairs",
    ) as axes:
        bins = np.arange(int(summary.threshold * SIMILARITY_BINS), SIMILARITY_BINS + 1)
        axes.bar(bins / SIMILARITY_BINS, search.findings.histogram[bins], width=0.9 / SIMILARITY_BINS)
    with page.chart(
        "Cluster sizes",
        "Each bar counts the groups of duplicates of one size.",
        "items in a cluster",
        "clusters",
    ) as axes:
        counts = np.bincount(np.ceil(np.log2(search.cluster_sizes())).astype(int), minlength=2)[1:]
        labels = [f"{2**power + 1}–{2 ** (power + 1)}" if power else "2" for power in range(len(counts))]
        axes.bar_label(axes.bar(labels, counts))
        axes.tick_params(axis="x", rotation=45 * (len(labels) > 5))
    rows = []
    for first, second, value in search.samples():
        names, texts = zip(search.describe(first), search.describe(second), strict=True)
        if search.measure == "jaccard" or summary.unit is None:
            shown = _marked(*texts, is_ordered=summary.format != "shingles")
        else:
            step = 1 if search.measure == "within" else -1
            shown = _with_passage(*texts[::step])[::step]
        cells = (Markup(f"<b>{escape(name)}</b><br>{text}") for name, text in zip(names, shown, strict=True))
        rows.append((round(value, 3), *cells))
    if search.measure == "jaccard" or summary.unit is None:
        page.table("Some pairs, with their differences marked", [label, "One", "The other"], rows)
    else:
        page.table("Some pairs, with the matched passage marked", [label, "The input's", "The other's"], rows)


def _with_passage(part: str, whole: str) -> list[str]:
    """Both texts as HTML, the second cut to the stretch that has most of the first."""
    words = [_WORDS.findall(f"{part} "), _WORDS.findall(f"{whole} ")]
    ending, words[0] = _unread(len(words[0]) - MOST_WORDS), words[0][:MOST_WORDS]
    a, b = ([re.sub(r"\W", "", word.casefold()) for word in side] for side in words)
    width = min(len(a), 3)
    wanted = {tuple(a[at : at + width]) for at in range(len(a))}
    hits = np.cumsum([0, *(tuple(b[at : at + width]) in wanted for at in range(len(b)))])
    densest = int((hits[len(a) :] - hits[: -len(a) or None]).argmax()) if len(b) > len(a) > 0 else 0
    start, stop = max(densest - CONTEXT_WORDS, 0), densest + len(a) + CONTEXT_WORDS
    parts = [""], ["[…] " * (start > 0)]
    for change, *bounds in difflib.SequenceMatcher(None, a, b[start:stop], autojunk=False).get_opcodes():
        for html, own in zip(
            parts, (words[0][slice(*bounds[:2])], words[1][start:stop][slice(*bounds[2:])]), strict=True
        ):
            html.append(f"<mark>{escape(''.join(own))}</mark>" if change == "equal" else escape("".join(own)))
    return ["".join(parts[0]) + ending, "".join(parts[1]) + "[…]" * (stop < len(b))]


def _marked(first: str, second: str, is_ordered: bool) -> list[str]:
    """Both texts as HTML, with long stretches that they share cut short."""
    sides = [_WORDS.findall(f"{text} ") for text in (first, second)]
    a, b = sides if is_ordered else (sorted({f"{word.strip()} " for word in words}) for words in sides)
    parts: tuple[list[str], list[str]] = [], []
    a_end = b_end = 0
    for is_equal, a_start, a_end, b_start, b_end in _differences(
        *([word.strip() for word in side] for side in (a, b))
    ):
        for part, words in zip(parts, (a[a_start:a_end], b[b_start:b_end]), strict=True):
            if is_equal and len(words) > 3 * CONTEXT_WORDS:
                words = [*words[:CONTEXT_WORDS], "[…] ", *words[-CONTEXT_WORDS:]]
            text = escape("".join(words))
            part.append(text if is_equal or not text else f"<mark>{text}</mark>")
    return ["".join(parts[0]) + _unread(len(a) - a_end), "".join(parts[1]) + _unread(len(b) - b_end)]


def _differences(a: list[str], b: list[str]) -> Iterator[tuple[bool, int, int, int, int]]:
    """Whether each stretch is equal, and where it is in both. difflib is slow, so it gets a few windows."""
    i = j = 0
    for _ in range(MOST_WINDOWS):
        same = next(
            (n for n, pair in enumerate(zip(a[i:], b[j:], strict=False)) if pair[0] != pair[1]),
            min(len(a) - i, len(b) - j),
        )
        yield True, i, i + same, j, j + same
        i, j = i + same, j + same
        changes = difflib.SequenceMatcher(
            None, a[i : i + WINDOW_WORDS], b[j : j + WINDOW_WORDS], False
        ).get_opcodes()
        is_last = max(len(a) - i, len(b) - j) <= WINDOW_WORDS
        if not is_last:  # What follows the longest match may match beyond the window.
            matches = [
                (end - start, n) for n, (change, start, end, *_) in enumerate(changes) if change == "equal"
            ]
            changes = changes[: max(matches)[1] + 1] if matches else changes
        yield from ((change == "equal", i + p, i + q, j + r, j + s) for change, p, q, r, s in changes)
        if is_last:
            return
        i, j = i + changes[-1][2], j + changes[-1][4]


def _unread(words: int) -> str:
    return f" <i>[{words:,} more words are not compared here]</i>" * (words > 0)
