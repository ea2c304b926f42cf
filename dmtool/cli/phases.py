"""How far a phase of the work has come, in the words that both the bars and the log use."""

import time
from dataclasses import dataclass, field


@dataclass
class Phase:
    """A named part of a run that is under way.

    Attributes:
        name: What it does, such as "Reading".
        total: How many steps it has, if that is known. A step is a task, or a pass of a solver.
        done: How many of them have ended.
        records: How many records those have read, in a phase that counts them.
        start: When it started, by `time.monotonic`.
    """

    name: str
    total: int | None
    done: int = 0
    records: int = 0
    start: float = field(default_factory=time.monotonic)

    def advance(self, records: int = 0) -> None:
        self.done += 1
        self.records += records

    def describe(self, now: float) -> str:
        """Return the counts, the rate and the time left, as far as they are known."""
        seconds = max(now - self.start, 1e-3)
        if not self.done:
            return f"{clock_time(seconds)} so far"

        parts = [f"{self.done:,} of {self.total:,} steps" if self.total else f"step {self.done:,}"]
        if self.records:
            parts.append(f"{self.records:,} records")
        rate = (self.records or self.done) / seconds
        parts.append(f"{rate:,.0f} a second" if rate >= 10 else f"{rate:.2g} a second")
        if self.total:
            parts.append(f"{clock_time(seconds * (self.total - self.done) / self.done)} left")
        return ", ".join(parts)


def clock_time(seconds: float) -> str:
    """Spell a duration as 4:05, or as 1:04:05."""
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"
