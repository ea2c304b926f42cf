"""What the command line says when a run ends: the closing summary on standard error, and the file of --summary."""

import json
import os
import textwrap
from collections.abc import Sequence
from typing import Any

from dmtool.cli.requirements import flatten
from dmtool.errors import without_secrets
from dmtool.io.sources import STDIN, STDIN_NAME
from dmtool.outcome import Outcome
from dmtool.wording import listed

FIGURES_WIDTH = 100
MAX_LISTED_INPUTS = 4

# How a sentence names an input whose key in `read_as` would not read well.
_INPUT_DESCRIPTIONS = {"against": "other collection", "test": "test rows"}


def closing_summary(outcome: Outcome) -> str:
    """Return the result in a sentence, then the notes, how each input was read, and last the figures."""
    readings = [
        reading.sentence(_INPUT_DESCRIPTIONS.get(key, key)) for key, reading in outcome.read_as.items()
    ]
    return "\n".join([outcome.sentence, *outcome.notes, *readings, _figure_lines(flatten(outcome.figures))])


def summary_json(outcome: Outcome) -> str:
    """Return the content of the file that --summary names."""
    summary = {
        **outcome.figures,
        "result": outcome.sentence,
        "notes": outcome.notes,
        "read_as": {key: reading.details() for key, reading in outcome.read_as.items()},
    }
    return f"{json.dumps(summary, indent=2)}\n"


def input_names(inputs: Sequence[str]) -> str:
    """List the inputs for a report. Their folders and any secrets are left out, since a report may be passed on."""
    names = [
        STDIN_NAME if path == STDIN else os.path.basename(without_secrets(path).rstrip("/"))
        for path in inputs
    ]
    return listed(names, MAX_LISTED_INPUTS)


def _figure_lines(figures: dict[str, Any]) -> str:
    """Spell the figures as `key=value`, without those that are unknown and the nested counts that are zero."""
    pairs = []
    for key, value in figures.items():
        is_nested = "." in key
        if value is None or (is_nested and not value):
            continue
        pairs.append(f"{key}={value:.6g}" if isinstance(value, float) else f"{key}={value}")
    return textwrap.fill("  ".join(pairs), FIGURES_WIDTH, break_on_hyphens=False)
