"""The charts of an imtrends run. Its real page is in page/."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np

from dmtool.jobs.imtrends.dates import month_name
from dmtool.jobs.imtrends.run import Crawl
from dmtool.jobs.imtrends.table import IMAGE
from dmtool.report import ACCENT, Page


def by_month(page: Page, title: str, counts: Mapping[str, int]) -> None:
    with page.chart(title, "A month is that in which an image was last modified.", "year", "images") as axes:
        years = [int(name[:4]) + (int(name[5:]) - 1) / 12 for name in counts]
        axes.bar(years, list(counts.values()), width=1 / 15, align="edge", edgecolor=ACCENT, linewidth=0.6)
        axes.ticklabel_format(axis="x", useOffset=False)
        axes.locator_params(integer=True, min_n_ticks=1)


def draw(page: Page, crawl: Crawl) -> None:
    rows, reasons = crawl.images.rows.load(), asdict(crawl.counts.dropped)
    months, counts = np.unique(rows["month"][rows["state"] == IMAGE], return_counts=True)
    by_month(
        page, "Images per month", dict(zip(map(month_name, months.tolist()), counts.tolist(), strict=True))
    )
    with page.chart(
        "Images dropped", "What might have been an image and is not counted.", "images", "reason"
    ) as axes:
        axes.barh(list(reasons), list(reasons.values()))
        axes.invert_yaxis()
