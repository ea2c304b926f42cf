"""A session: the workers and the scratch folder that one or more calls of the API run on."""

import math
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from dmtool.api.doubts import warn
from dmtool.api.inputs import paths_in, size_in_memory
from dmtool.api.notebook import NotebookProgress, is_in_notebook
from dmtool.engine import Engine
from dmtool.engine.base import Progress, no_progress
from dmtool.engine.start import start_engine, start_in_memory
from dmtool.errors import require
from dmtool.locations import is_within
from dmtool.options import DEFAULT_OPTIONS, ENGINE_OPTIONS, FEATURE_OPTIONS, FILE_OPTIONS, Options

if TYPE_CHECKING:  # Few runs have one.
    from dmtool.engine.checkpoint import Checkpoint

# A call on up to this many rows in memory runs inline for this long, and only then starts workers.
MAX_SMALL_ROWS = 200_000
INLINE_SECONDS = 0.5

# Up to these sizes, a call that allows it keeps its scratch in memory too, and so never has workers.
MAX_TINY_ROWS = 5_000
MAX_TINY_CELLS = 1 << 18

# Every call takes ENGINE_OPTIONS and FILE_OPTIONS, and any other option only if it says so. These describe a
# file's form, and a table of features.
FORM_OPTIONS = ("format", "header", "decimal")
TABLE_OPTIONS = (*FORM_OPTIONS, *FEATURE_OPTIONS, "label_column", "text_column")


@dataclass(frozen=True)
class Session:
    """A running engine, and the options that calls on it use unless they give their own."""

    engine: Engine
    options: Options


@contextmanager
def open_session(
    options: Options = Options(), *inputs: Any, progress: Progress = no_progress
) -> Iterator[Session]:
    """Start the workers and the scratch folder, for any number of calls. Pass the session to each as `session=`.

    Args:
        options: Where to run, and how the calls read their input unless they give options of their own.
        *inputs: Paths that a cluster's workers must be able to see. They are checked before any work starts.
        progress: Is told of each phase of the work, and of each task that ends.

    >>> from dmtool.api import kmeans
    >>> with open_session(Options(workers=1)) as session:
    ...     [kmeans.fit([[0], [2]], kmeans.Settings(k=k), session=session).cost for k in (1, 2)]
    [1.0, 0.0]
    """
    paths = [path for given in inputs for path in paths_in(given)]
    progress = _default_progress() if progress is no_progress else progress
    checkpoint = None if options.checkpoint is None else _open_checkpoint(options.checkpoint, paths)
    shared_paths = [*paths, checkpoint.folder] if checkpoint else paths
    with start_engine(options.workers, options.scratch, progress, options.scheduler, shared_paths) as engine:
        engine.show_notice = warn
        engine.checkpoint = checkpoint
        yield Session(engine, options)
    if checkpoint:
        checkpoint.clear()


def _open_checkpoint(folder: str, inputs: Sequence[str]) -> "Checkpoint":
    from dmtool.engine.checkpoint import Checkpoint

    for path in inputs:
        require(
            not is_within(folder, path),
            f"--checkpoint {folder} lies in the input {path}, and would be read with it; name a folder elsewhere",
        )
    return Checkpoint.open(os.fspath(folder))


def _default_progress() -> Progress:
    return NotebookProgress() if is_in_notebook() else no_progress


@contextmanager
def _session_of_one_call(options: Options, inputs: Sequence[Any], has_light_rows: bool) -> Iterator[Session]:
    """Start a session that suits the size of the inputs, unless the options say where to run."""
    sizes = [size_in_memory(given) for given in inputs]
    rows = max((size.rows for size in sizes), default=math.inf)
    cells = sum(size.cells for size in sizes)
    has_engine_options = (
        options.workers not in (None, 1) or options.scheduler or options.scratch or options.checkpoint
    )
    has_light_rows = has_light_rows and not (options.embed or options.picture_column)

    if has_light_rows and not has_engine_options and rows <= MAX_TINY_ROWS and cells <= MAX_TINY_CELLS:
        with start_in_memory(_default_progress()) as engine:
            engine.show_notice = warn
            yield Session(engine, options)
    else:
        with open_session(options, *inputs) as session:
            if options.workers is None and rows <= MAX_SMALL_ROWS:
                session.engine.inline_seconds = INLINE_SECONDS
            yield session


@contextmanager
def session_for(
    session: Session | None,
    options: Options,
    *inputs: Any,
    takes: Collection[str] = (),
    has_light_rows: bool = False,
) -> Iterator[Session]:
    """Yield the session for one call of the API: the caller's, or else a new one that ends with the block.

    The yielded session has the options that the call must read its input with. `takes` names those that the call acts
    on, beyond the ones that every call does. Any other is refused, so that none is ignored in silence.
    `has_light_rows` says that a row takes little work, so that a few thousand of them need no workers and no files.
    """
    require(
        isinstance(options, Options), f"expected Options, not {options!r}; name the arguments that follow it"
    )
    has_own_options = options != DEFAULT_OPTIONS
    refuse_other_options(session.options if session and not has_own_options else options, takes)
    with ExitStack() as stack:
        if session is None:
            session = stack.enter_context(_session_of_one_call(options, inputs, has_light_rows))
        require(session.engine.is_open, "the session has ended; make the call inside its `with` block")
        for name in ENGINE_OPTIONS:
            require(
                getattr(options, name) in (None, getattr(session.options, name)),
                f"--{name} is settled when the session opens; give it to open_session",
            )

        # An input must not change during a call, so readers add checks for that to the engine. Those of the previous
        # call are dropped here. Those of this call are run after it, but are kept, since its result may still read
        # the input. So the last call's checks run once more when the session ends.
        session.engine.checks.clear()
        if isinstance(session.engine.progress, NotebookProgress):
            stack.enter_context(session.engine.progress.call())
        yield Session(session.engine, options) if has_own_options else session
        for check in session.engine.checks:
            check()


def refuse_other_options(options: Options, takes: Collection[str] = ()) -> None:
    """Refuse any option that is set, but is neither among `takes` nor one that every call takes."""
    for field in fields(Options):
        is_taken = field.name in (*ENGINE_OPTIONS, *FILE_OPTIONS, *takes)
        require(
            is_taken or getattr(options, field.name) == field.default,
            f"the option `{field.name}` would have no effect here; leave it out",
        )
