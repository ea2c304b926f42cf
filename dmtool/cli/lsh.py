"""dmtool lsh"""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from dmtool.cli.options import Paths, with_shared_options
from dmtool.jobs.lsh.settings import TARGET_RECALL, Settings

if TYPE_CHECKING:
    from dmtool.cli.run import Run


@with_shared_options
def lsh(
    run: "Run",
    paths: Paths,
    threshold: Annotated[
        float, Option(metavar="J", help="The least Jaccard similarity of a pair.")
    ] = Settings.threshold,
    bands: Annotated[
        int | None, Option(metavar="N", help="Bands a signature. Default: enough to find 99.9% of pairs.")
    ] = None,
    rows: Annotated[int | None, Option(metavar="N", help="MinHash values a band.")] = None,
    emit: Annotated[Literal["pairs", "course"], Option(help="What to print.")] = "pairs",
    truth: Annotated[
        str | None, Option(metavar="FILE", help="Known pairs, to score the run against.")
    ] = None,
    format: Annotated[Literal["shingles"] | None, Option(help="The input's format.")] = None,
) -> None:
    """Find near-duplicates by MinHash, banding and an exact Jaccard check.

    \b
    Example:
      dmtool lsh videos.txt --threshold 0.9 -o pairs.tsv
    """
    from dmtool.jobs.lsh.search import Search, Summary
    from dmtool.jobs.lsh.truth import CourseNumbers, Scores, Truth

    settings = Settings(threshold, bands, rows, run.options.seed)
    inputs = run.inputs(paths, format)
    engine = run.start([*paths, truth], [Summary, Scores if truth else None])
    search = Search(engine, inputs, settings)
    known = Truth(truth, inputs.encoding, search.corpus.ids) if truth else None
    records, numbers = run.records(), CourseNumbers()
    for pairs in search.pairs():
        if known:
            known.add(zip(pairs.id_a, pairs.id_b, strict=True))
        if emit == "course":
            a, b = [numbers[name] for name in pairs.id_a], [numbers[name] for name in pairs.id_b]
            records.write(id_a=list(map(min, a, b)), id_b=list(map(max, a, b)))
        else:
            records.write(id_a=pairs.id_a, id_b=pairs.id_b, jaccard=pairs.jaccard.round(6))
    summary = search.summary()
    notes = []
    if summary.empty == summary.items > 0:
        notes.append("No item has any shingles. Is each line an id, white space and then shingles?")
    if round(summary.recall_at_threshold, 3) < TARGET_RECALL:
        notes.append(
            f"This banding finds {summary.recall_at_threshold:.1%} of the pairs at the threshold; "
            f"without --bands and --rows, dmtool finds {TARGET_RECALL:.1%}."
        )
    if page := run.page():
        from dmtool.report.lsh import draw

        draw(page, search)
    run.finish(summary, known and known.scores(), notes=notes)
