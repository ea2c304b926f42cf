"""The charts of an lsh run."""

import numpy as np

from dmtool.jobs.lsh.search import SIMILARITY_BINS, Search
from dmtool.report.page import MUTED, Page


def draw(page: Page, search: Search) -> None:
    threshold, banding = search.settings.threshold, search.settings.banding()
    with page.chart("Chance that a pair is found", "Jaccard similarity", "chance") as axes:
        similarity = np.linspace(0, 1, 401)
        axes.plot(
            similarity, banding.recall(similarity), label=f"{banding.bands} bands × {banding.rows} rows"
        )
        axes.axvline(threshold, color=MUTED, linestyle="--", label=f"threshold {threshold}")
        axes.legend()
    with page.chart("Similarities found", "Jaccard similarity", "pairs") as axes:
        bins = np.arange(int(threshold * SIMILARITY_BINS), SIMILARITY_BINS + 1)
        axes.bar(bins / SIMILARITY_BINS, search.histogram[bins], width=0.9 / SIMILARITY_BINS)
