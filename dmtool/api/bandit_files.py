"""How the functions of `bandit` read their logs and articles, and lock the policies that they save."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from dmtool.api.inputs import Path, Paths, is_frame, numbers, paths_in, table_input
from dmtool.api.session import FORM_OPTIONS, Session
from dmtool.errors import require
from dmtool.io import Input, Output
from dmtool.jobs.bandit.logs.articles import ArticlesFile, read_articles
from dmtool.jobs.bandit.logs.in_memory import Events, as_columns
from dmtool.jobs.bandit.logs.log import Log
from dmtool.jobs.bandit.logs.read import LogLayout, read_log
from dmtool.store import in_turn

# A file to write is given by its path, or as an open output, which its owner then puts in place.
Destination = Path | Output

# The other jobs take these as options, so a caller may give either the option or the field.
_FIELD_OF_OPTION = {
    "columns": "features",
    "categorical": "categorical",
    "id_column": "id_column",
    "time_column": "time",
}

# These are the options that `log_in` acts on.
LOG_OPTIONS = (*FORM_OPTIONS, *_FIELD_OF_OPTION)


def articles_in(session: Session, path: Path | None) -> ArticlesFile | None:
    return None if path is None else read_articles(session.engine, os.fspath(path), session.options)


def log_in(session: Session, log: Paths | Events, layout: LogLayout) -> Log:
    """Read a log in any of the forms that the API takes. The options may name some of its columns."""
    options = session.options
    fields = layout.fields
    for option, field in _FIELD_OF_OPTION.items():
        if value := getattr(options, option):
            require(not getattr(fields, field), f"give `Options.{option}` or `Fields.{field}`, not both")
            fields = replace(fields, **{field: value})

    inputs: Input
    if isinstance(log, Events):
        inputs = table_input(as_columns(log, numbers))
    else:
        inputs = records_input(log, "expected paths, a data frame or Events")
    return read_log(session.engine, inputs, options, replace(layout, fields=fields))


def records_input(records: Any, refusal: str) -> Input:
    """Return the input for paths or a data frame, and refuse anything else with this message."""
    require(paths_in(records) or is_frame(records), refusal)
    return paths_in(records) or table_input(records)


@contextmanager
def locked(destination: Destination) -> Iterator[None]:
    """Hold the lock of the policy file at a path.

    An open output is not locked here. Its file appears only after the call, so its owner must hold the lock.
    """
    if isinstance(destination, Output):
        yield
    else:
        with in_turn(os.fspath(destination)):
            yield
