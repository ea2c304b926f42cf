"""The charts of an imtrends run. Its real page is in trends/."""

from collections.abc import Mapping

from dmtool.report.page import Page


def by_month(page: Page, title: str, counts: Mapping[str, int]) -> None:
    with page.chart(title, "month", "images") as axes:
        axes.plot(
            [int(name[:4]) + (int(name[5:]) - 1) / 12 for name in counts], list(counts.values()), marker="."
        )
        axes.ticklabel_format(axis="x", useOffset=False)
        axes.set_ylim(0)


def dropped(page: Page, reasons: Mapping[str, int]) -> None:
    with page.chart("Images dropped", "images", "") as axes:
        axes.barh(list(reasons), list(reasons.values()))
        axes.invert_yaxis()
