"""One run of a command: its session, its output files, its summary and its requirements."""

import logging
import os
import stat
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from dmtool.api import Session, open_session
from dmtool.api.outputs import FolderLister, refuse_occupied_folder
from dmtool.cli.closing import closing_summary, input_names, summary_json
from dmtool.cli.display import open_display
from dmtool.cli.exits import NOT_MET, Stopped, explain_bus_errors
from dmtool.cli.flags import CommonFlags
from dmtool.cli.private_paths import absolute_paths_in, without_absolute_paths
from dmtool.cli.progress_log import ProgressLog
from dmtool.cli.requirements import Requirement, flatten, numeric_keys
from dmtool.engine import Advance
from dmtool.engine.base import no_progress
from dmtool.engine.pool import trust_own_threads
from dmtool.errors import DmtoolWarning, InputError, require
from dmtool.io import Output, Records, RecordWriter, Table
from dmtool.io.folders import members_of, shards_read
from dmtool.io.output import STDOUT, may_hold, refuse_overwriting
from dmtool.io.records import refuse_unwritable_format
from dmtool.io.sources import STDIN, File, is_pipe
from dmtool.kernels.jit import NOTICE_VARIABLE
from dmtool.locations import is_url, is_within
from dmtool.notices import shown_by
from dmtool.options import Options
from dmtool.outcome import Outcome
from dmtool.store import UNNAMED_SHARD, OutputFolder, is_folder_name, open_output_folder
from dmtool.store.shard_files import ShardFile
from dmtool.terminal import harmless

if TYPE_CHECKING:
    from dmtool.cli.progress import ProgressBars

# The command line adds these figures to every summary.
_COMMON_KEYS = ("seed", "workers", "seconds")


class Run(ExitStack):
    """One run of a command, which holds its session and its outputs.

    A command calls `start`, makes one call of the API, writes its result, and calls `finish`. The output files
    appear only in `finish`. If the run ends in any other way, they are discarded.

    Attributes:
        title: The command's name, such as `dmtool svm train`.
        flags: The flags that every command has.
        options: Where to run and how to read.
        output: The name of the main output, which is standard output unless -o is given.
        folder: The main output, if its name ends in a slash and the command can write shards.
        before_commit: Is called once all the outputs are complete, just before they appear.
        is_output_gated: Whether the main output appears only if every requirement is met. This is for an output that
            a server may take up at once.
        gated_folder: The folder that `before_commit` updates, if that must happen only if every requirement is met.
        session: The session, once `start` has opened it.
        engine: That session's engine.
    """

    def __init__(self, title: str, flags: CommonFlags, options: Options) -> None:
        super().__init__()
        self.title = title
        self.flags = flags
        self.options = options
        self.output = STDOUT if flags.output is None else flags.output
        self.folder: OutputFolder | None = None
        self.before_commit: Callable[[], None] = lambda: None
        self.is_output_gated = False
        self.gated_folder: str | None = None
        self._inputs: list[str] = []
        self._requirements: list[Requirement] = []
        self._files: dict[str, Output] = {}
        self._unnamed_shard: ShardFile | None = None
        self._writers: dict[str, RecordWriter] = {}
        self._display: ProgressBars | ProgressLog | None = None
        self._start_time = time.perf_counter()
        self.enter_context(shown_by(self._show_notice))

    def start(
        self,
        reads: Iterable[str | None],
        summaries: Iterable[type | None],
        writes: Iterable[str | None] = (),
        list_folder: FolderLister = shards_read,
        has_own_format: bool = False,
        may_write_folder: bool = False,
    ) -> Session:
        """Refuse all that can be refused before the work, open the outputs, and start the session.

        Any None among the first three arguments stands for an option that was not given, and is ignored.

        Args:
            reads: The paths of all the inputs.
            summaries: The dataclasses of the figures that the run will have. --require may name their fields.
            writes: The names of the outputs of records, beside the main one.
            list_folder: Lists the files that the job reads in an input folder, so that none is overwritten.
            has_own_format: Whether the main output has a format of its own, as a model does, and is not records.
            may_write_folder: Whether the main output may be a folder of shards.
        """
        keys = [key for summary in summaries if summary for key in numeric_keys(summary)]
        self._requirements = [Requirement(text, [*keys, *_COMMON_KEYS]) for text in self.flags.require or []]
        self._inputs = [path for path in reads if path is not None]
        _require_inputs(self._inputs)

        record_outputs = [name for name in writes if name is not None]
        file_names = [name for name in (self.flags.summary, self.flags.report) if name is not None]
        file_names += record_outputs
        if may_write_folder and is_folder_name(self.output):
            self._open_folder(file_names)
        else:
            require(
                not (may_write_folder and os.path.isdir(self.output)),
                f"{self.output} is a folder; to write shards there, give -o {self.output}/",
            )
            file_names.insert(0, self.output)
        for name in record_outputs if has_own_format else [self.output, *record_outputs]:
            refuse_unwritable_format(name)
        self._open_files(file_names, list_folder)

        self._start_progress()
        return self._start_session()

    def refuse_inside_folder(self, name: str) -> None:
        """Refuse an output that would lie in the folder of shards, or be that folder."""
        if self.folder and is_within(name, self.output):
            raise InputError(f"cannot write {name}: {self.output} holds only shards")

    def file(self, name: str | None = None) -> Output:
        """Return an output that `start` was told of, by default the main one.

        If that is a folder, the result is a shard in it, for records that no input file gives a name to.
        """
        name = name or self.output
        if name not in self._files and self.folder:
            suffix = "jsonl" if self.flags.json else "tsv"
            location = self.folder.location_of(f"{UNNAMED_SHARD}00000.{suffix}")
            self._unnamed_shard = ShardFile.at(location, self.engine.scratch)
            draft = Output(self._unnamed_shard.draft, is_shard=True)
            draft.name = location  # A note must name the shard, and not a file in scratch.
            self._add_file(name, draft)
        return self._files[name]

    def writer(self, name: str | None = None) -> RecordWriter:
        """Return the writer of records to an output, by default the main one."""
        name = name or self.output
        if name not in self._writers:
            self._writers[name] = RecordWriter(self.file(name), self.flags.json)
        return self._writers[name]

    def write(self, records: Records | Table, name: str | None = None) -> None:
        """Write records to an output, by default the main one."""
        if isinstance(records, Records):
            self.writer(name).write_records(self.engine, records)
        else:
            self.writer(name).write(records)

    def finish(self, outcome: Outcome) -> None:
        """Write the report and the summary, put every output in place, and check the requirements."""
        writing_notes = [note for writer in self._writers.values() for note in writer.notes]
        outcome = replace(outcome, notes=[*outcome.notes, *writing_notes])
        outcome = replace(outcome, figures=outcome.figures | {"seed": self.flags.seed})
        if self.flags.report is not None:
            self._write_report(outcome)

        # These two come after the report, which must be the same on every run.
        seconds = round(time.perf_counter() - self._start_time, 3)
        outcome = replace(
            outcome, figures=outcome.figures | {"workers": self.engine.workers, "seconds": seconds}
        )
        if self.flags.summary is not None:
            self.file(self.flags.summary).write(summary_json(outcome).encode())

        figures = flatten(outcome.figures)
        failures = [
            failure for requirement in self._requirements if (failure := requirement.failure(figures))
        ]
        if failures and self.is_output_gated and self.output != STDOUT:
            del self._files[self.output]  # It is discarded when the run ends.
            failures.append(f"{self.output} is left as it was")
        if failures and self.gated_folder:
            self.before_commit = lambda: None
            failures.append(f"{self.gated_folder} is left as it was")

        self._commit_outputs()
        # A session clears its checkpoint only if it ends without an exception. An unmet requirement raises one
        # below, although the work is done.
        if self.engine.checkpoint:
            self.engine.checkpoint.clear()
        self._close_display()
        if not self.flags.quiet:
            print(harmless(closing_summary(outcome)), file=sys.stderr)
        for failure in failures:
            print(harmless(f"dmtool: {failure}"), file=sys.stderr)
        if failures:
            raise Stopped(NOT_MET)

    def _open_folder(self, other_outputs: Sequence[str]) -> None:
        """Open the main output as a folder of shards, and refuse early one that holds other files."""
        self.folder = open_output_folder(self.output)
        self.callback(self.folder.discard)
        for name in filter(None, [*other_outputs, self.options.checkpoint]):
            self.refuse_inside_folder(name)
        refuse_occupied_folder(self.folder, self._inputs)

    def _open_files(self, names: Sequence[str], list_folder: FolderLister) -> None:
        """Open these outputs, unless one would replace an input or a file in an input folder."""
        input_files = list(self._inputs)
        for path in self._inputs:
            if any(may_hold(path, name) for name in names):
                input_files += list_folder(path, self.options)
        refuse_overwriting(input_files, names)
        for name in dict.fromkeys(names):
            self._add_file(name, Output(name, scratch=self.options.scratch))

    def _add_file(self, name: str, output: Output) -> None:
        self._files[name] = output
        self.callback(output.discard)

    def _start_progress(self) -> None:
        """Show the progress, unless the run is quiet or the user is typing the input at the terminal."""
        is_input_typed = STDIN in self._inputs and sys.stdin.isatty()
        if self.flags.quiet or is_input_typed:
            return
        self.callback(self._close_display)
        self._display = open_display(self.title, may_be_idle=any(map(is_pipe, self._inputs)))
        has_bars = not isinstance(self._display, ProgressLog)
        if has_bars and STDOUT in self._files and not stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
            # Bars would garble records that reach the terminal, even through a pipe.
            self._files[STDOUT].before_writing = self._close_display

    def _start_session(self) -> Session:
        trust_own_threads()
        # The closing summary has the notes that the API raises as warnings.
        self.enter_context(warnings.catch_warnings(action="ignore", category=DmtoolWarning))
        if self.options.scheduler:
            logging.disable()  # Dask logs a failure at length, and the engine reports it in one message.
        self.session = self.enter_context(open_session(self.options, self._inputs, progress=self._progress))
        self.engine = self.session.engine
        self.engine.show_notice = self._show_notice
        explain_bus_errors(self.engine.check_inputs)
        if not self.flags.quiet:
            # The first process that has to compile a kernel creates this file, and tells the user.
            os.environ[NOTICE_VARIABLE] = os.path.join(self.engine.scratch.folder, "compiling")
        return self.session

    def _write_report(self, outcome: Outcome) -> None:
        logging.getLogger("matplotlib").setLevel(logging.ERROR)  # It remarks on a missing home folder.
        from dmtool.report import Page  # Matplotlib is slow to import.

        page = Page(self.title)
        if outcome.draw:
            outcome.draw(page)
        html = page.html(outcome.sentence, input_names(self._inputs), outcome.notes, flatten(outcome.figures))
        named_paths = [*self._inputs, self.output, *absolute_paths_in(sys.argv[1:])]
        self.file(self.flags.report).write(without_absolute_paths(html, named_paths).encode())

    def _commit_outputs(self) -> None:
        """Complete every output before any appears, so that a failure leaves none."""
        self.engine.check_inputs()
        for writer in self._writers.values():
            writer.close()
        # An upload is the likeliest step to fail, so uploads go first. A folder is last, since it may say "success".
        outputs: list[Output | OutputFolder] = [
            *sorted(self._files.values(), key=lambda file: not file.is_remote)
        ]
        if self.folder:
            outputs.append(self.folder)
        for output in outputs:
            output.finish()
        self.before_commit()
        if self._unnamed_shard:
            self._unnamed_shard.complete()
        for output in outputs:
            output.commit()

    def _progress(self, phase: str, total: int | None) -> AbstractContextManager[Advance]:
        return self._display.phase(phase, total) if self._display else no_progress(phase, total)

    def _show_notice(self, message: str) -> None:
        if self._display:
            self._display.print_above(f"dmtool: {message}")
        elif not self.flags.quiet:
            print(f"dmtool: {message}", file=sys.stderr)

    def _close_display(self) -> None:
        if self._display:
            self._display.close()
            self._display = None


def _require_inputs(inputs: Sequence[str]) -> None:
    """Refuse an input that is not there."""
    require(inputs.count(STDIN) <= 1, "standard input can be read only once")
    for path in inputs:
        is_remote_folder = is_url(path) and members_of(path) is not None
        if not is_remote_folder:
            File.at(path)
