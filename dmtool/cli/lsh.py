"""dmtool lsh"""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from dmtool.cli.options import Paths, with_shared_options
from dmtool.errors import require
from dmtool.jobs.lsh.settings import DEFAULT_NGRAM, TARGET_RECALL, Settings, Unit

if TYPE_CHECKING:
    from dmtool.cli.run import Run
    from dmtool.jobs.lsh.search import Search, Summary
    from dmtool.jobs.lsh.truth import Truth


@dataclass(frozen=True)
class Matching:
    threshold: Annotated[float, Option(metavar="J", help="The least Jaccard similarity of a pair.")] = (
        Settings.threshold
    )
    bands: Annotated[
        int | None, Option(metavar="N", help="Bands a signature. Default: enough to find 99.9% of pairs.")
    ] = None
    rows: Annotated[int | None, Option(metavar="N", help="MinHash values a band.")] = None
    exact: Annotated[bool, Option("--exact", help="Miss no pair, by prefix filtering.")] = False
    transitive: Annotated[bool, Option("--transitive", help="Join chains of pairs into one cluster.")] = False
    ngram: Annotated[
        int | None, Option(metavar="N", help=f"Units a shingle of text. Default: {DEFAULT_NGRAM}.")
    ] = None
    unit: Annotated[Unit | None, Option(help="Default: word.")] = None
    text_field: Annotated[str | None, Option(metavar="NAME", help="Default: text.")] = None
    id_field: Annotated[
        str | None, Option(metavar="NAME", help="Default: id, or else the record's position from 0.")
    ] = None


@with_shared_options
def lsh(
    run: "Run",
    paths: Paths,
    matching: Matching,
    emit: Annotated[
        Literal["pairs", "course", "clusters", "unique"], Option(help="What to print.")
    ] = "pairs",
    against: Annotated[
        list[str] | None, Option(metavar="FILES", help="Match the input only with these.")
    ] = None,
    truth: Annotated[
        str | None, Option(metavar="FILE", help="Known pairs, to score the run against.")
    ] = None,
    format: Annotated[
        Literal["shingles", "text", "lines", "jsonl", "csv", "tsv", "parquet"] | None,
        Option(help="The input's format."),
    ] = None,
) -> None:
    """Find near-duplicates among documents or sets of shingles, or write a corpus without them.

    \b
    Example:
      dmtool lsh corpus.jsonl.gz --emit unique -o clean.jsonl.gz
    """
    from dmtool.formats.compression import format_suffix
    from dmtool.jobs.lsh.search import Cleaning, Search, Summary
    from dmtool.jobs.lsh.truth import Scores, Truth
    from dmtool.jobs.lsh.unique import write_unique

    settings, for_pairs = Settings(**asdict(matching), seed=run.options.seed), emit in ("pairs", "course")
    require(for_pairs or not truth, "--truth needs --emit pairs or course")
    require(not (for_pairs and settings.transitive), "--transitive needs --emit clusters or unique")
    engine = run.start(
        [*paths, *(against or ()), truth],
        [Summary, Scores if truth else None, None if for_pairs else Cleaning],
    )
    search = Search(
        engine,
        run.inputs(paths, format),
        settings,
        run.inputs(against, format) if against else None,
        for_pairs,
    )
    if emit != "unique":
        search.refuse_repeated_ids()
    known = Truth(truth, run.options.encoding, search.corpus.ids) if truth else None
    cleaning = None if for_pairs else search.clean()
    if for_pairs:
        _write_pairs(run, search, emit == "course", known)
    elif emit == "clusters":
        for pairs in search.clusters():
            run.records().write(kept_id=pairs.id_a, member_id=pairs.id_b)
    else:
        kind, suffix = search.summary().format, format_suffix(run.output)
        wanted = (
            "jsonl"
            if run.options.json
            else {".parquet": "parquet", ".jsonl": "jsonl", ".csv": "csv"}.get(suffix)
        )
        is_other = wanted not in (None, kind) and (wanted != "csv" or kind in ("parquet", "jsonl"))
        require(not is_other, f"--emit unique keeps the input's format, which is {kind}, not {wanted}")
        write_unique(search.corpus, search.duplicates[1], run.file())
    if page := run.page():
        from dmtool.report.lsh import draw

        draw(page, search)
    run.finish(search.summary(), cleaning, known and known.scores(), notes=_notes(search.summary()))


def _write_pairs(run: "Run", search: "Search", as_course: bool, known: "Truth | None") -> None:
    from dmtool.jobs.lsh.truth import CourseNumbers

    records, numbers = run.records(), CourseNumbers()
    for pairs in search.pairs():
        if known:
            known.add(zip(pairs.id_a, pairs.id_b, strict=True))
        if as_course:
            a, b = [numbers[name] for name in pairs.id_a], [numbers[name] for name in pairs.id_b]
            records.write(id_a=list(map(min, a, b)), id_b=list(map(max, a, b)))
        else:
            records.write(id_a=pairs.id_a, id_b=pairs.id_b, jaccard=pairs.jaccard.round(6))


def _notes(summary: "Summary") -> list[str]:
    notes = []
    if summary.empty == summary.items > 0:
        notes.append("No item has any shingles. Is --format right?")
    if summary.against_items == 0:
        notes.append("--against has no items, so nothing could match.")
    if round(summary.recall_at_threshold, 3) < TARGET_RECALL:
        notes.append(
            f"This banding finds {summary.recall_at_threshold:.1%} of the pairs at the threshold; "
            f"without --bands and --rows, dmtool finds {TARGET_RECALL:.1%}."
        )
    return notes


app = lsh
