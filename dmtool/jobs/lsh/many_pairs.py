"""Tells the user, while there is still time to stop, that a run will write a flood of pairs.

A group of n copies has n(n − 1) / 2 pairs, so 20,000 equal records give 200 million.
"""

from functools import partial

from dmtool.engine import Engine
from dmtool.jobs.lsh.matchers import PairSource

# So many pairs take gigabytes, and are seldom what the user wanted.
MANY_PAIRS = 100_000_000
CLUSTERS_ADVICE = "Each copy is paired with every other one; --emit clusters lists each copy only once."

# With fewer tasks than this there can hardly be so many pairs, since a task has a few hundred thousand at most.
MIN_TASKS_TO_SAMPLE = 256
# This many tasks are run ahead to count their pairs, which adds a few per cent to the work at most.
SAMPLED_TASKS = 8


def warn_if_many(engine: Engine, expected_pairs: float) -> None:
    """Give the notice if this many pairs are a flood. The user gets it only once, however often this is called."""
    if expected_pairs >= MANY_PAIRS:
        engine.notify(f"This run is on course to write {MANY_PAIRS:,} pairs or more. {CLUSTERS_ADVICE}")


def warn_if_tasks_give_many(engine: Engine, source: PairSource, tasks: list[slice]) -> None:
    """Estimate the number of a source's pairs from some evenly spaced tasks, and give the notice if it is due."""
    if len(tasks) < MIN_TASKS_TO_SAMPLE:
        return
    step = len(tasks) // SAMPLED_TASKS
    sample = tasks[step // 2 :: step]
    sampled_pairs = sum(engine.map(partial(_count_pairs, source), sample))
    warn_if_many(engine, sampled_pairs * len(tasks) / len(sample))


def _count_pairs(source: PairSource, task: slice) -> int:
    return len(source.similar_pairs(task))
