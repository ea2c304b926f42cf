"""What a run has to say for itself: its result in a sentence, its figures and its notes."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from dmtool.io import Reading

if TYPE_CHECKING:
    from dmtool.report import Page


@dataclass(frozen=True)
class Outcome:
    """The summary of one call of the API. The command line prints it, and saves it with --summary.

    Attributes:
        sentence: The result in plain words, such as "Found 15 pairs among 300 items."
        figures: The counts, scores and settings, under the keys that --summary and --require use.
        notes: Whatever else the user should know, such as the columns that were left out.
        read_as: How each input was read, by its part in the run, such as "input" or "test".
        draw: Draws the run's charts on a report. It reads the run's scratch files, so it works only while the
            session is open.
    """

    sentence: str
    figures: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    read_as: dict[str, Reading] = field(default_factory=dict, repr=False)
    draw: "Callable[[Page], None] | None" = field(default=None, repr=False, compare=False)

    @classmethod
    def of(
        cls,
        sentence: str,
        *figure_groups: Any,
        notes: Iterable[str] = (),
        read_as: Mapping[str, Reading | None] | None = None,
        draw: "Callable[[Page], None] | None" = None,
    ) -> "Outcome":
        """Gather an outcome. Each group of figures is a dataclass, a dict, or None where it does not apply."""
        figures: dict[str, Any] = {}
        for group in figure_groups:
            if isinstance(group, dict):
                figures |= group
            elif group is not None:
                figures |= dataclasses.asdict(group)
        readings = {part: reading for part, reading in (read_as or {}).items() if reading is not None}
        return cls(sentence, figures, list(notes), readings, draw)

    def __repr__(self) -> str:
        return f"Outcome({self.sentence!r}, notes={self.notes!r})"

    def __getstate__(self) -> dict[str, Any]:
        """Leave out `draw`, which refers to a running engine, so that a result can be pickled."""
        return {**vars(self), "draw": None}
