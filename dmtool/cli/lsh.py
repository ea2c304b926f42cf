"""dmtool lsh"""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from dmtool.cli.options import Paths, command
from dmtool.errors import require
from dmtool.jobs.lsh.settings import Emit, Settings
from dmtool.options import CorpusFormat

if TYPE_CHECKING:
    from dmtool.cli.run import Run


@command(formats=CorpusFormat)
def lsh(
    run: "Run",
    paths: Paths,
    settings: Settings,
    emit: Annotated[Emit, Option(help="What to print.")] = "pairs",
    against: Annotated[
        list[str] | None, Option(metavar="FILES", help="Match the input only with these.")
    ] = None,
    truth: Annotated[
        str | None, Option(metavar="FILE", help="Known pairs, to score the run against.")
    ] = None,
) -> None:
    """Find near-duplicates among documents or sets of shingles, or write a corpus without them.

    \b
    Example:
      dmtool lsh corpus.jsonl.gz --emit unique -o clean.jsonl.gz
    """
    from dmtool.api import lsh as api

    for_pairs = emit in ("pairs", "course")
    require(for_pairs or not truth, "--truth needs --emit pairs or course")
    require(not (for_pairs and settings.transitive), "--transitive needs --emit clusters or unique")
    summaries = api.Summary, api.Scores if truth else None, None if for_pairs else api.Cleaning
    session = run.start([*paths, *(against or ()), truth], summaries)
    search = api.search_in(session, paths, settings, against or None, emit)
    known = api.Truth(truth, run.options.encoding, search.corpus.names.ids.load()) if truth else None
    cleaning = None if for_pairs else search.clean()
    if for_pairs:
        api.write_pairs(search, run.writer(), emit == "course", known)
    elif emit == "clusters":
        run.write(search.clusters())
    else:
        api.write_unique(search, run.file(), run.flags.json, run.options.encoding)
    if page := run.page():
        from dmtool.jobs.lsh.report import draw

        draw(page, search)
    run.finish(
        search.summary(), cleaning, known and known.scores(), notes=search.notes(), read_as=search.readings()
    )


app = lsh
