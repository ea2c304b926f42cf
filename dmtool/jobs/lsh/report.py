"""The report of a run: its charts, and some of its pairs."""

import base64
import textwrap
from html import escape

import numpy as np

from dmtool.features.pictures import MAX_PIXELS
from dmtool.jobs.lsh.banding import Banding
from dmtool.jobs.lsh.containment import ContainmentMatcher
from dmtool.jobs.lsh.formats import holds_shingles
from dmtool.jobs.lsh.highlighting import mark_differences, mark_passage
from dmtool.jobs.lsh.search import Search
from dmtool.jobs.lsh.statistics import SIMILARITY_BINS, ExamplePair, PairStatistics, level_of
from dmtool.jobs.lsh.summary import banding_of
from dmtool.jobs.lsh.trimming.report import show_commonest_cuts
from dmtool.jobs.lsh.trimming.run import TrimmedCorpus
from dmtool.pairs.packing import pack
from dmtool.report import MUTED, Markup, Page
from dmtool.wording import counted

MEASURE_LABELS = {
    "jaccard": "Jaccard similarity",
    "within": "Share within",
    "contains": "Share contained",
    "overlap": "Share of one within the other",
    "cosine": "Cosine similarity",
}
# More labels than this would overlap under a chart, unless they are slanted.
MAX_UNSLANTED_LABELS = 5
# The longer side of a picture, in pixels, and how much of its text stands under it.
THUMBNAIL_SIDE = 320
MAX_CAPTION_CHARACTERS = 200


def draw(page: Page, search: Search, trimmed: TrimmedCorpus | None) -> None:
    """Draw the report of a search whose pairs or duplicates have been read."""
    banding = banding_of(search)
    if banding:
        _draw_s_curve(page, banding, search.settings.least_similarity)
    _draw_similarities(page, search)
    if search.links is None:
        _draw_cluster_sizes(page, search)
    if trimmed:
        show_commonest_cuts(page, search, trimmed)
    _show_examples(page, search)


def _picture_cell(search: Search, item: int) -> Markup:
    """Return an item's thumbnail, which lies in the page itself, above its name and any text."""
    from dmtool.pictures.thumbnails import thumbnail  # A report on texts does not wait for the decoders.

    name, text = search.name_and_text(item)
    data = search.corpus_of(item).picture(item)
    jpeg = thumbnail(data, THUMBNAIL_SIDE, MAX_PIXELS, search.engine.scratch.memory_lock)
    source = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
    caption = escape(textwrap.shorten(text, MAX_CAPTION_CHARACTERS, placeholder="…"))
    return Markup(f'<img src="{source}" alt=""><b>{escape(name)}</b><br>{caption}')


def _draw_s_curve(page: Page, banding: Banding, threshold: float) -> None:
    with page.chart(
        "Chance that a pair is found",
        "The bands find a pair by chance, and more surely the more alike it is.",
        MEASURE_LABELS["jaccard"],
        "chance",
    ) as axes:
        similarities = np.linspace(0, 1, 401)
        label = f"{banding.bands} bands × {banding.rows} rows"
        axes.plot(similarities, banding.recall(similarities), label=label)
        axes.axvline(threshold, color=MUTED, linestyle="--", label=f"threshold {threshold}")
        axes.legend()


def _draw_similarities(page: Page, search: Search) -> None:
    with page.chart(
        "Similarities found",
        "How alike the pairs are. A dip between two heaps often parts the true matches from those of chance.",
        MEASURE_LABELS[search.measure],
        "pairs",
    ) as axes:
        bins = np.arange(int(search.settings.least_similarity * SIMILARITY_BINS), SIMILARITY_BINS + 1)
        axes.bar(bins / SIMILARITY_BINS, search.statistics.histogram[bins], width=0.9 / SIMILARITY_BINS)


def _draw_cluster_sizes(page: Page, search: Search) -> None:
    """Draw a bar for the clusters of 2 items, one for those of 3 to 4, one for 5 to 8, and so on."""
    with page.chart(
        "Cluster sizes",
        "Each bar counts the groups of duplicates of one size.",
        "items in a cluster",
        "clusters",
    ) as axes:
        powers = np.ceil(np.log2(search.cluster_sizes())).astype(int)
        counts = np.bincount(powers, minlength=2)[1:]
        labels = ["2", *(f"{2**power + 1}–{2 ** (power + 1)}" for power in range(1, len(counts)))]
        axes.bar_label(axes.bar(labels, counts))
        axes.tick_params(axis="x", rotation=45 if len(labels) > MAX_UNSLANTED_LABELS else 0)


def _show_examples(page: Page, search: Search) -> None:
    """Show pairs from the most alike to the least, so that the user can see where they turn false."""
    examples = _readable_statistics(search).spread_examples()
    shows_passages = isinstance(search.matcher, ContainmentMatcher)
    rows = []
    for pair in examples:
        if search.compares_pictures:
            cells = [_picture_cell(search, pair.first), _picture_cell(search, pair.second)]
        else:
            cells = _text_cells(search, pair, shows_passage=shows_passages)
        rows.append([_similarity_cell(search, pair.similarity), *cells])

    title = "Some pairs"
    if not search.compares_pictures:
        title += ", with the matched passage marked" if shows_passages else ", with their differences marked"
    caption = (
        "They run from the most alike to the least. Set --threshold above the level at which they turn false. "
        "If even the last are true, try a lower one."
    )
    page.table(title, [MEASURE_LABELS[search.measure], *_names_of_sides(search, examples)], rows, caption)


def _readable_statistics(search: Search) -> PairStatistics:
    """Return the statistics of the pairs whose items can still be read. Most of a streamed side's text is gone."""
    if not isinstance(search.matcher, ContainmentMatcher):
        return search.statistics
    pairs = search.matcher.readable
    if search.links is not None:
        links = search.links
        pairs = pairs[np.isin(pack(pairs.firsts, pairs.seconds), pack(links.firsts, links.seconds))]
    return PairStatistics.of(pairs)


def _names_of_sides(search: Search, examples: list[ExamplePair]) -> list[str]:
    if not search.against:
        return ["One", "The other"]
    # In cleaning, the keeper comes first, and that is the other side's.
    is_input_first = all(pair.first in search.corpus.items for pair in examples)
    return ["The input's", "The other's"] if is_input_first else ["The other's", "The input's"]


def _similarity_cell(search: Search, similarity: float) -> Markup:
    """Return a pair's similarity, above how many pairs a threshold at its whole per cent would leave."""
    level = int(level_of(similarity))
    count = int(search.statistics.histogram[level:].sum())
    remark = f"{counted(count, 'pair')} from&nbsp;{level / SIMILARITY_BINS:g}&nbsp;up"
    return Markup(f"<b>{round(similarity, 3):g}</b><br><small>{remark}</small>")


def _text_cells(search: Search, pair: ExamplePair, *, shows_passage: bool) -> list[Markup]:
    """Return the name and the marked text of each item of a pair."""
    first_name, first_text = search.name_and_text(pair.first)
    second_name, second_text = search.name_and_text(pair.second)
    if not shows_passage:
        is_ordered = not holds_shingles(search.corpus.schema.format)
        first_html, second_html = mark_differences(first_text, second_text, is_ordered=is_ordered)
    elif search.measure == "within" or (search.measure == "overlap" and len(first_text) <= len(second_text)):
        first_html, second_html = mark_passage(first_text, second_text)
    else:
        second_html, first_html = mark_passage(second_text, first_text)
    return [
        Markup(f"<b>{escape(first_name)}</b><br>{first_html}"),
        Markup(f"<b>{escape(second_name)}</b><br>{second_html}"),
    ]
