"""dmtool lsh"""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Option

from dmtool.cli.options import Paths, command
from dmtool.errors import require
from dmtool.jobs.lsh.settings import PAIRS, RECORDS, Emit, Settings
from dmtool.options import CorpusFormat
from dmtool.wording import counted

if TYPE_CHECKING:
    from dmtool.cli.run import Run


@command(formats=CorpusFormat)
def lsh(
    run: "Run",
    paths: Paths,
    settings: Settings,
    emit: Annotated[
        Emit, Option(help="What to write: the pairs, the clusters, the kept records, or all records marked.")
    ] = "pairs",
    against: Annotated[
        list[str] | None,
        Option(
            metavar="FILES", help="Match the input only with the records of these files, and not with itself."
        ),
    ] = None,
    index: Annotated[
        str | None, Option(metavar="FOLDER", help="Also match the input with the earlier batches saved here.")
    ] = None,
    update: Annotated[bool, Option("--update", help="Add the kept records to --index, or make it.")] = False,
    truth: Annotated[
        str | None, Option(metavar="FILE", help="Known pairs, to score the run against.")
    ] = None,
) -> None:
    """Find near-duplicates among documents, sets of shingles or vectors, or write a corpus without them.

    \b
    Example:
      dmtool lsh corpus.jsonl.gz --emit unique -o clean.jsonl.gz
    """
    from dmtool.api import lsh as api
    from dmtool.io.compression import format_suffix

    for_pairs = emit in PAIRS
    require(for_pairs or not truth, "--truth needs --emit pairs or course")
    require(index or not update, "--update needs --index")
    settings.check_use(emit, bool(against), bool(index))
    summaries = (
        api.Summary,
        api.Scores if truth else None,
        None if for_pairs else api.Cleaning,
        api.Update if update else None,
    )
    reads, files_read = [*paths, *(against or ()), truth], partial(api.files_read, settings)
    session = run.start(
        reads, summaries, files_read=files_read, is_saved=emit in RECORDS, may_write_folder=True
    )
    known = api.Truth(truth, run.options.encoding) if truth else None
    if index:
        run.refuse_inside_folder(index)
    saved = run.enter_context(api.Index(index, settings, update)) if index else None
    written_as = ("jsonl" if run.flags.json else format_suffix(run.output)[1:]) if emit in RECORDS else ""
    search = api.search_in(session, paths, settings, against or None, emit, saved, written_as)
    cleaning = None if for_pairs else search.clean()
    if for_pairs:
        api.write_pairs(search, run.writer(), emit == "course", known)
    elif emit == "clusters":
        run.write(search.clusters())
    elif emit == "marked" and search.corpus.format == "npy":
        run.write(search.marks())
    else:
        api.write_corpus(search, run.folder or run.file(), paths, emit == "marked", run.options.encoding)
    added = search.update_index(keeps_duplicates=for_pairs)
    if page := run.page():
        from dmtool.jobs.lsh.report import draw

        draw(page, search)
    summary = search.summary()
    result = f"Found {counted(summary.pairs, 'pair')} among {counted(summary.items, 'item')}"
    if cleaning:
        result = f"Kept {cleaning.kept:,} of {counted(summary.items, 'item')}"
    if others := summary.against_items or summary.indexed_items:
        result += f", matched with {others:,} {'other' if against else 'earlier'} {'one' if others == 1 else 'ones'}"
    run.old_finish(
        f"{result}.",
        summary,
        cleaning,
        added,
        known and known.scores(),
        notes=search.notes(),
        read_as=search.readings(),
    )
    if (
        saved is not None
    ):  # Last, so that a run that stops before its output is whole, or fails a gate, adds nothing.
        saved.commit()


app = lsh
