"""One run of a command: its engine, its output files, its summary and its requirements."""

import dataclasses
import json
import logging
import os
import stat
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING, Any

from dmtool.api import Session, open_session
from dmtool.cli.exits import NOT_MET, Stopped, explain_bus_errors
from dmtool.cli.flags import CommonFlags
from dmtool.cli.requirements import Requirement, flatten, numeric_keys
from dmtool.engine import Advance
from dmtool.engine.base import no_progress
from dmtool.errors import require, without_secrets
from dmtool.io import Output, Reading, Records, RecordWriter, Table
from dmtool.io.folders import members_of, shards_read
from dmtool.io.output import STDOUT, refuse_overwriting
from dmtool.io.records import refuse_unwritable_format
from dmtool.io.sources import STDIN, STDIN_NAME, File
from dmtool.kernels.jit import NOTICE_VARIABLE
from dmtool.locations import is_url, local_path
from dmtool.options import Options
from dmtool.outcome import Outcome
from dmtool.store import UNNAMED_SHARD, OutputFolder, is_folder_name

if TYPE_CHECKING:
    from dmtool.cli.progress import Bars
    from dmtool.report import Page

KINDS = {"against": "other collection", "test": "test rows"}  # Of input, as a sentence names them.


class Run(ExitStack):
    """A command calls `start`, does its work and calls `finish`. Only then do its files appear."""

    def __init__(self, title: str, flags: CommonFlags, options: Options) -> None:
        super().__init__()
        self.title = title
        self._page: Page | None = None
        self.flags, self.options = flags, options
        self.output = STDOUT if flags.output is None else flags.output
        self._outputs: dict[str, Output] = {}
        self.folder: OutputFolder | None = None  # The main output, if its name ends in a slash.
        self._writers: dict[str, RecordWriter] = {}
        self.before_commit: Callable[[], None] = lambda: None
        self._bars: Bars | None = None
        self._started = time.perf_counter()

    def start(
        self,
        reads: Iterable[str | None],
        summaries: Iterable[type | None],
        writes: Iterable[str | None] = (),
        files_read: Callable[[str, Options], Iterable[str]] = shards_read,
        is_saved: bool = False,
        may_write_folder: bool = False,
    ) -> Session:
        """Refuses all that can be refused before the work: unknown keys, missing inputs, bad outputs.

        `files_read` lists those of an input folder. `is_saved` says that the main output has a format of its own.
        """
        flags = self.flags
        keys = [key for summary in summaries if summary for key in numeric_keys(summary)]
        keys += ["seed", "workers", "seconds"]
        self._requirements = [Requirement(text, keys) for text in flags.require or []]

        inputs = [path for path in reads if path is not None]
        self._inputs = _listed(inputs)
        require(inputs.count(STDIN) <= 1, "standard input can be read only once")
        for path in inputs:
            if not (is_url(path) and members_of(path) is not None):
                File.at(path)
        outputs = [name for name in (self.output, flags.summary, flags.report, *writes) if name is not None]
        is_bare_folder = may_write_folder and os.path.isdir(self.output) and not is_folder_name(self.output)
        require(
            not is_bare_folder, f"{self.output} is a folder; to write shards there, give -o {self.output}/"
        )
        if may_write_folder and is_folder_name(self.output):
            self._open_folder(inputs, outputs[1:])
            outputs = outputs[1:]
        for name in filter(None, [None if is_saved else self.output, *writes]):
            refuse_unwritable_format(name)
        folders = [path for path in inputs if any(_may_hold(path, name) for name in outputs)]
        refuse_overwriting(
            [*inputs, *(file for path in folders for file in files_read(path, self.options))], outputs
        )
        for name in dict.fromkeys(outputs):
            self._outputs[name] = Output(name)
            self.callback(self._outputs[name].discard)
        if STDOUT in self._outputs and not stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
            # Bars would garble records that reach the terminal, even through a pipe.
            self._outputs[STDOUT].before_writing = self._close_bars

        if sys.stderr.isatty() and not flags.quiet and not (STDIN in inputs and sys.stdin.isatty()):
            from dmtool.cli.progress import Bars

            self._bars = Bars(self.title)
            self.callback(self._close_bars)
        if self.options.scheduler:
            logging.disable()  # What Dask would log becomes one message.
        self.session = self.enter_context(open_session(self.options, inputs, progress=self._progress))
        self.engine = self.session.engine
        explain_bus_errors(self.engine.check_inputs)
        if not flags.quiet:
            os.environ[NOTICE_VARIABLE] = os.path.join(self.engine.scratch.folder, "compiling")
        return self.session

    def _open_folder(self, inputs: list[str], other_outputs: list[str]) -> None:
        self.folder = folder = OutputFolder(self.output)
        self.callback(folder.discard)
        for name in other_outputs:
            self.refuse_inside_folder(name)
        if existing := folder.existing_files():
            files = [file for path in inputs for file in (members_of(path) or {path: File.at(path)}).values()]
            refuse_overwriting([file.location for file in files], existing)
            folder.expect({os.path.basename(file.name) for file in files})

    def refuse_inside_folder(self, name: str) -> None:
        is_inside = self.folder and _is_inside(os.path.join(name, "any"), self.output)
        require(not is_inside, f"cannot write {name}: {self.output} holds only shards")

    def file(self, name: str | None = None) -> Output:
        """An output that `start` was told of; by default the main one."""
        if (name := name or self.output) not in self._outputs and self.folder:
            self._outputs[name] = Output(
                self.folder.path_of(f"{UNNAMED_SHARD}00000.{'jsonl' if self.flags.json else 'tsv'}"),
                is_hidden=True,
            )
            self.callback(self._outputs[name].discard)
        return self._outputs[name]

    def writer(self, name: str | None = None) -> RecordWriter:
        if (name := name or self.output) not in self._writers:
            self._writers[name] = RecordWriter(self.file(name), self.flags.json)
        return self._writers[name]

    def write(self, records: Records | Table, name: str | None = None) -> None:
        if isinstance(records, Records):
            self.writer(name).write_records(self.engine, records)
        else:
            self.writer(name).write(records)

    def page(self) -> "Page | None":
        """The report to draw on, if one is wanted."""
        if self.flags.report is not None and self._page is None:
            logging.getLogger("matplotlib").setLevel(logging.ERROR)  # It remarks on a missing home folder.
            from dmtool.report import Page

            self._page = Page(self.title)
        return self._page

    def finish(self, outcome: Outcome) -> None:
        """Write the report and the summary, put every output in place, and check the requirements."""
        if outcome.draw and (page := self.page()):
            outcome.draw(page)
        self.old_finish(outcome.sentence, outcome.figures, notes=outcome.notes, read_as=outcome.read_as)

    def old_finish(
        self,
        result: str,
        *summaries: Any,
        notes: Iterable[str | None] = (),
        read_as: Mapping[str, Reading | None] | None = None,
    ) -> None:
        """The result is a sentence. Each part of the summary is a dataclass, a dict or None."""
        summary: dict[str, Any] = {}
        for part in filter(None, summaries):
            summary |= part if isinstance(part, dict) else dataclasses.asdict(part)
        summary["seed"] = self.flags.seed
        remarks = list(filter(None, notes))
        if page := self.page():
            self.file(self.flags.report).write(
                page.html(result, self._inputs, remarks, flatten(summary)).encode()
            )
        summary |= {"workers": self.engine.workers, "seconds": round(time.perf_counter() - self._started, 3)}
        readings = {kind: found for kind, found in (read_as or {}).items() if found}
        if self.flags.summary is not None:
            saved = summary | {
                "result": result,
                "notes": remarks,
                "read_as": {kind: found.details() for kind, found in readings.items()},
            }
            self.file(self.flags.summary).write(f"{json.dumps(saved, indent=2)}\n".encode())
        self.engine.check_inputs()
        for writer in self._writers.values():
            writer.close()
        outputs: list[Output | OutputFolder] = [*self._outputs.values(), *filter(None, [self.folder])]
        for output in outputs:
            output.finish()
        self.before_commit()
        for output in outputs:
            output.commit()

        self._close_bars()
        figures = flatten(summary)
        if not self.flags.quiet:
            lines = [found.sentence(KINDS.get(kind, kind)) for kind, found in readings.items()]
            print(result, *remarks, *lines, _closing_summary(figures), sep="\n", file=sys.stderr)
        failures = [failure for each in self._requirements if (failure := each.failure(figures))]
        if failures:
            print(*(f"dmtool: {failure}" for failure in failures), sep="\n", file=sys.stderr)
            raise Stopped(NOT_MET)

    def _progress(self, phase: str, total: int | None) -> AbstractContextManager[Advance]:
        return self._bars.phase(phase, total) if self._bars else no_progress(phase, total)

    def _close_bars(self) -> None:
        if self._bars:
            self._bars.close()
            self._bars = None


def _listed(inputs: list[str]) -> str:
    """By their names alone, since a report may be passed on."""
    names = [
        STDIN_NAME if path == STDIN else os.path.basename(without_secrets(path).rstrip("/"))
        for path in inputs
    ]
    return ", ".join(names[:4]) + f" and {len(names) - 4:,} more" * (len(names) > 4)


def _may_hold(folder: str, name: str) -> bool:
    """Whether a folder or a wildcard has to be listed, to tell if it has this file."""
    is_above = local_path(folder) if is_url(folder) else _is_inside(name, folder)
    return bool(is_above) and os.path.isfile(name)


def _is_inside(name: str, folder: str) -> bool:
    return os.path.realpath(name).startswith(os.path.realpath(folder) + os.sep)


def _closing_summary(figures: dict[str, Any]) -> str:
    shown = {
        key: f"{v:.6g}" if isinstance(v, float) else v
        for key, v in figures.items()
        if v is not None and (v or "." not in key)
    }
    return textwrap.fill(
        "  ".join(f"{key}={value}" for key, value in shown.items()), 100, break_on_hyphens=False
    )
