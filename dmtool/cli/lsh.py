"""The command `dmtool lsh`."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Option

from dmtool.cli.options import Paths, command, with_wildcards_expanded
from dmtool.errors import require
from dmtool.jobs.lsh.settings import PAIR_OUTPUTS, RECORD_OUTPUTS, Emit, Settings
from dmtool.options import CorpusFormat

if TYPE_CHECKING:
    from dmtool.cli.run import Run
    from dmtool.io import Output, RecordWriter
    from dmtool.store import OutputFolder


@command("header", formats=CorpusFormat)
def lsh(
    run: "Run",
    paths: Paths,
    settings: Settings,
    emit: Annotated[
        Emit,
        Option(
            help="What to write: the pairs, one-to-one links, the clusters, the kept records, or all marked."
        ),
    ] = "pairs",
    against: Annotated[
        list[str] | None,
        Option(
            metavar="FILES",
            callback=with_wildcards_expanded,
            help="Match the input only with the records of these files, and not with itself.",
        ),
    ] = None,
    index: Annotated[
        str | None, Option(metavar="FOLDER", help="Also match the input with the earlier batches saved here.")
    ] = None,
    update: Annotated[bool, Option("--update", help="Add the kept records to --index, or make it.")] = False,
    batch: Annotated[
        str | None,
        Option(metavar="NAME", help="What --index calls this batch. The same name again replaces it."),
    ] = None,
    remove: Annotated[
        bool, Option("--remove", help="Take the input's records out of --index, by their ids.")
    ] = False,
    truth: Annotated[
        str | None, Option(metavar="FILE", help="Known pairs, to score the run against.")
    ] = None,
) -> None:
    """Find near-duplicates among documents, sets of shingles, vectors or pictures, or write a corpus without them.

    \b
    Example:
      dmtool lsh corpus.jsonl.gz --emit unique -o clean.jsonl.gz
    """
    from dmtool.api import lsh as api

    if remove:
        search_flags = {
            "--update": update,
            "--against": against,
            "--truth": truth,
            "--emit": emit != "pairs",
            "--output": run.flags.output,
        }
        for flag, is_given in search_flags.items():
            require(not is_given, f"--remove only changes the index, and cannot be used with {flag}")
        require(index, "--remove needs --index")
        session = run.start(paths, [api.Removal])
        api.remove(paths, str(index), settings, batch=batch, before_commit=run.finish, session=session)
        return

    # These are the kinds of figure that this run will have, so that --require can be checked before the work.
    summaries = [
        api.Summary,
        api.TruthScores if truth else None,
        None if emit in PAIR_OUTPUTS else api.Cleaning,
        api.Trimming if settings.trim else None,
        api.IndexUpdate if update else None,
    ]
    session = run.start(
        [*paths, *(against or ()), truth],
        summaries,
        list_folder=partial(api.files_read, settings),
        has_own_format=emit in RECORD_OUTPUTS,
        may_write_folder=True,
    )
    if index:  # The index may not lie in an output folder, which holds only shards.
        run.refuse_inside_folder(index)
    api.search(
        paths,
        settings,
        emit=emit,
        output=_MainOutput(run),
        against=against or None,
        index=index,
        update=update,
        batch=batch,
        truth=truth,
        # The index is committed only after this, so a run that fails to write, or fails a --require, adds nothing.
        before_commit=run.finish,
        session=session,
    )


@dataclass(frozen=True)
class _MainOutput:
    """The run's main output, as the API's `Destination`."""

    run: "Run"

    @property
    def name(self) -> str:
        return self.run.output

    @property
    def wants_json(self) -> bool:
        return self.run.flags.json

    def writer(self) -> "RecordWriter":
        return self.run.writer()

    def file_or_folder(self) -> "Output | OutputFolder":
        return self.run.folder or self.run.file()


app = lsh
