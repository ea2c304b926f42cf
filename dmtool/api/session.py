"""A session: the workers and the scratch folder that one or more calls of the API run on."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields
from typing import Any

from dmtool.api.doubts import warn
from dmtool.api.inputs import is_small_in_memory, paths_in
from dmtool.api.notebook import NotebookProgress, is_in_notebook
from dmtool.engine import Engine
from dmtool.engine.base import Progress, no_progress
from dmtool.engine.start import start_engine
from dmtool.errors import require
from dmtool.options import Options

# A call on a little data in memory starts workers only once its tasks have taken this long, as starting them can.
INLINE_SECONDS = 0.5

# The options that say where to run. They are settled when a session opens.
_ENGINE_OPTIONS = ("workers", "scheduler", "scratch")
# Every call takes these, which hold wherever it meets a text, a bad record or a folder.
_FILE_OPTIONS = ("encoding", "skip_bad", "include")

# A call takes any other option only if it says so. These describe a file's form, and a table of features.
FORM_OPTIONS = ("format", "header", "decimal")
TABLE_OPTIONS = (
    *FORM_OPTIONS,
    "columns",
    "id_column",
    "label_column",
    "text_column",
    "picture_column",
    "embed",
    "embed_cache",
    "categorical",
)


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
    if progress is no_progress and is_in_notebook():
        progress = NotebookProgress()
    with start_engine(options.workers, options.scratch, progress, options.scheduler, paths) as engine:
        engine.show_notice = warn
        yield Session(engine, options)


@contextmanager
def session_for(
    session: Session | None, options: Options, *inputs: Any, takes: Collection[str] = ()
) -> Iterator[Session]:
    """Yield the session for one call of the API: the caller's, or else a new one that ends with the block.

    The yielded session has the options that the call must read its input with. `takes` names those that the call acts
    on, beyond the ones that every call does. Any other is refused, so that none is ignored in silence.
    """
    require(
        isinstance(options, Options), f"expected Options, not {options!r}; name the arguments that follow it"
    )
    refuse_other_options(session.options if session and options == Options() else options, takes)
    with ExitStack() as stack:
        if session is None:
            session = stack.enter_context(open_session(options, *inputs))
            if options.workers is None and inputs and all(map(is_small_in_memory, inputs)):
                session.engine.inline_seconds = INLINE_SECONDS
        require(session.engine.is_open, "the session has ended; make the call inside its `with` block")
        for name in _ENGINE_OPTIONS:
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
        yield session if options == Options() else Session(session.engine, options)
        for check in session.engine.checks:
            check()


def refuse_other_options(options: Options, takes: Collection[str] = ()) -> None:
    """Refuse any option that is set, but is neither among `takes` nor one that every call takes."""
    for field in fields(Options):
        is_taken = field.name in (*_ENGINE_OPTIONS, *_FILE_OPTIONS, *takes)
        require(
            is_taken or getattr(options, field.name) == field.default,
            f"the option `{field.name}` would have no effect here; leave it out",
        )
