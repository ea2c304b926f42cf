"""One run of a command: its engine, its output files, its summary and its requirements."""

import dataclasses
import json
import logging
import os
import stat
import sys
import textwrap
import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING, Any, BinaryIO

from dmtool.cli.exits import NOT_MET, Stopped
from dmtool.cli.options import Shared
from dmtool.cli.requirements import Requirement, flatten, numeric_keys
from dmtool.engine.base import Advance, Engine, no_progress
from dmtool.engine.start import start_engine
from dmtool.errors import require, require_valid
from dmtool.formats.compression import format_suffix
from dmtool.formats.folder import TrendFolder
from dmtool.formats.inputs import STDIN, Inputs
from dmtool.formats.output import STDOUT, Output, refuse_overwriting
from dmtool.formats.records import RecordWriter
from dmtool.formats.source import reading
from dmtool.kernels.jit import NOTICE_VARIABLE
from dmtool.locations import is_url, size_of

if TYPE_CHECKING:
    from dmtool.cli.progress import Bars
    from dmtool.report.page import Page


class Run(ExitStack):
    """A command calls `start`, does its work and calls `finish`. Only then do its files appear."""

    def __init__(self, title: str, options: Shared) -> None:
        super().__init__()
        self.title = title
        self._page: Page | None = None
        require_valid(options)
        self.options = options
        self.output = STDOUT if options.output is None else options.output
        self._outputs: dict[str, Output] = {}
        self._folder: TrendFolder | None = None
        self._bars: Bars | None = None
        self._started = time.perf_counter()

    def inputs(self, paths: Sequence[str], format: str | None = None, **table: Any) -> Inputs:
        return Inputs(tuple(paths), format, self.options.encoding, self.options.skip_bad, **table)

    def start(
        self, reads: Iterable[str | None], summaries: Iterable[type | None], writes: Iterable[str | None] = ()
    ) -> Engine:
        """Refuses all that can be refused before the work: unknown keys, missing inputs, bad outputs."""
        options = self.options
        keys = [key for summary in summaries if summary for key in numeric_keys(summary)]
        keys += ["seed", "workers", "seconds"]
        self._requirements = [Requirement(text, keys) for text in options.require or []]

        inputs = [path for path in reads if path is not None]
        require(inputs.count(STDIN) <= 1, "standard input can be read only once")
        for path in inputs:
            if is_url(path):
                with reading(path):
                    size_of(path)
            else:
                require(path == STDIN or os.path.exists(path), f"{path}: no such file")
        outputs = [
            name for name in (self.output, options.summary, options.report, *writes) if name is not None
        ]
        refuse_overwriting(inputs, outputs)
        for name in dict.fromkeys(outputs):
            self._outputs[name] = Output(name)
            self.callback(self._outputs[name].discard)

        if sys.stderr.isatty() and not options.quiet and not (STDIN in inputs and sys.stdin.isatty()):
            from dmtool.cli.progress import Bars

            self._bars = Bars(self.title)
            self.callback(self._close_bars)
        if options.scheduler:
            logging.disable()  # What Dask would log becomes one message.
        self.engine = self.enter_context(
            start_engine(options.workers, options.scratch, self._progress, options.scheduler, inputs)
        )
        if not options.quiet:
            os.environ[NOTICE_VARIABLE] = os.path.join(self.engine.scratch.folder, "compiling")
        return self.engine

    def start_folder(self, reads: Iterable[str], summaries: Iterable[type | None]) -> TrendFolder:
        """As `start`, for a command whose -o is a folder."""
        require(self.output != STDOUT, "name the output folder with -o")
        require(not is_url(self.output), f"cannot write {self.output}: outputs must be local")
        name, self.output = self.output, STDOUT
        self.start(reads, summaries)
        self._folder = TrendFolder(name)
        self.callback(self._folder.discard)
        return self._folder

    def file(self, name: str | None = None) -> BinaryIO:
        """An output that `start` was told of; by default the main one."""
        if (name or self.output) == STDOUT and not stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
            self._close_bars()  # They would garble records that reach the terminal, even through a pipe.
        return self._outputs[name or self.output].file

    def text_file(self, name: str | None = None) -> BinaryIO:
        is_binary = format_suffix(name or self.output) in (".npy", ".npz", ".parquet", ".xlsx")
        require(not is_binary, f"{name or self.output}: this output is text, so name it .tsv, .txt or .jsonl")
        return self.file(name)

    def records(self, name: str | None = None) -> RecordWriter:
        return RecordWriter(self.text_file(name), self.options.json)

    def page(self) -> "Page | None":
        """The report to draw on, if one is wanted."""
        if self.options.report is not None and self._page is None:
            logging.getLogger("matplotlib").setLevel(logging.ERROR)  # It remarks on a missing home folder.
            from dmtool.report.page import Page

            self._page = Page(self.title)
        return self._page

    def finish(self, *summaries: Any, notes: Iterable[str | None] = ()) -> None:
        """Each part of the summary is a dataclass, a dict or None."""
        summary: dict[str, Any] = {}
        for part in filter(None, summaries):
            summary |= part if isinstance(part, dict) else dataclasses.asdict(part)
        summary["seed"] = self.options.seed
        if page := self.page():
            self.file(self.options.report).write(page.html(flatten(summary)).encode())
        summary |= {"workers": self.engine.workers, "seconds": round(time.perf_counter() - self._started, 3)}
        if self.options.summary is not None:
            self.file(self.options.summary).write(f"{json.dumps(summary, indent=2)}\n".encode())
        for output in self._outputs.values():
            output.finish()
        if self._folder:
            self._folder.commit()
        for output in self._outputs.values():
            output.commit()

        self._close_bars()
        figures = flatten(summary)
        if not self.options.quiet:
            print(_closing_summary(figures), *filter(None, notes), sep="\n", file=sys.stderr)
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


def _closing_summary(figures: dict[str, Any]) -> str:
    shown = {
        key: f"{v:.6g}" if isinstance(v, float) else v
        for key, v in figures.items()
        if v is not None and (v or "." not in key)
    }
    return textwrap.fill(
        "  ".join(f"{key}={value}" for key, value in shown.items()), 100, break_on_hyphens=False
    )
