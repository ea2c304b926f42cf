"""A user's policy, which is a Python file with the functions set_articles, recommend and update."""

import ast
import itertools
import os
import random
import runpy
import sys
import traceback
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any, NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.errors import InputError, require
from dmtool.io.sources import read_file
from dmtool.jobs.bandit.kernels.events import NO_ARM
from dmtool.jobs.bandit.logs.log import ArmFeatures, LogChunk
from dmtool.jobs.bandit.policy_schema import PolicySchema

# The file's `update` gets this in place of a reward where there is nothing to learn.
NO_REWARD = -1

# Features that are all named by indices up to this one are put at those places in the list that the file gets. With a
# larger index, that list would be mostly zeros.
MAX_FEATURE_INDEX = 4096

# The file knows an arm by an int if all the arms' names are whole numbers, and else by its name.
ArmId = int | str


class _GeneratorStates(NamedTuple):
    """The states of the global random generators."""

    python: Any
    numpy: Any


class PythonPolicy:
    """A running copy of a user's file.

    Attributes:
        events_seen: The number of events that it has met.
    """

    def __init__(
        self,
        path: str,
        seed: int,
        schema: PolicySchema,
        arm_features: ArmFeatures,
        withheld: Collection[str] = (),
    ) -> None:
        """Run the file, and call its `set_articles`.

        Args:
            path: The file.
            seed: Seeds the global random generators while the file runs, and the rejection sampling.
            schema: The names of the log's arms and features.
            arm_features: The arms' features.
            withheld: The arms that the file may pick although they have been taken out of a pool.
        """
        self.events_seen = 0
        self._path = path
        self._withheld = set(withheld)
        # This draws for the rejection sampling. The 1 keeps it apart from any `default_rng(seed)` in the file.
        self._rng = np.random.default_rng([seed, 1])
        self._generator_states = _GeneratorStates(
            python=random.Random(seed).getstate(), numpy=np.random.RandomState(seed % 2**32).get_state()
        )
        self._ids = _arm_ids(schema.arms)
        self._arm_of_id = {arm_id: arm for arm, arm_id in enumerate(self._ids)}
        self._feature_places = _feature_places(schema.features)
        self._width = max(schema.width or 0, int(self._feature_places.max(initial=-1)) + 1)

        with self._running():
            self._functions = runpy.run_path(path)
            # The course's interface misspells the name, and so do the files that were written for it.
            self._functions.setdefault("recommend", self._functions.get("reccomend"))
            for name in ("set_articles", "recommend", "update"):
                require(callable(self._functions.get(name)), f"{path} has no function {name}")
            arm_table = schema.arm_table(schema.arms, arm_features)
            self._functions["set_articles"](dict(zip(self._ids, arm_table.tolist(), strict=True)))

    def play(self, chunk: LogChunk, order: Array, acceptances: Array) -> Array:
        """Return the arm chosen at each event of `order`, or NO_ARM where the shown arm is withheld.

        `acceptances` has, for each of the chunk's events, the probability that the file is told the reward of a match.
        """
        events = chunk.events
        pool_ids = [self._ids[arm] for arm in chunk.pools.arms.tolist()]
        pools = [pool_ids[start:end] for start, end in itertools.pairwise(events.pool_offsets.tolist())]
        places = self._feature_places[chunk.log_features[events.features]].tolist()
        values = events.values.tolist()
        # In a log without timestamps, the file gets each event's number as its time.
        times = np.where(np.isnan(events.times), chunk.first_event + np.arange(len(chunk)), events.times)
        rewards = np.where(self._rng.random(len(chunk)) < acceptances, events.rewards, NO_REWARD)

        # Only an event whose shown arm is withheld has an acceptance of 0.
        is_played = acceptances[order] > 0
        played = order[is_played]
        starts = events.feature_offsets[:-1]
        ends = events.feature_offsets[1:]
        columns = [
            column[played].tolist()
            for column in (times, events.pool_codes, chunk.shown, rewards, starts, ends)
        ]
        recommend = self._functions["recommend"]
        update = self._functions["update"]

        choices = []
        with self._running():
            for time, pool, shown, reward, start, end in zip(*columns, strict=True):
                context = [0.0] * self._width
                for at in range(start, end):
                    context[places[at]] += values[at]
                choice = recommend(_int_if_whole(time), context, pools[pool].copy())
                if choice not in pools[pool] and str(choice) not in self._withheld:
                    raise InputError(
                        f"{self._path}: recommend gave {choice!r:.40}, which is not among its choices"
                    )
                arm = self._arm_of_id.get(choice, NO_ARM)
                choices.append(arm)
                update(_int_if_whole(reward) if arm == shown else NO_REWARD)

        self.events_seen += len(order)
        chosen = np.full(len(order), NO_ARM, np.int32)
        chosen[is_played] = choices
        return chosen

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Set the process up for the file's code, and put it back afterwards.

        The file can import from its folder, and has random generators that only it draws from. What it prints goes to
        standard error, so that it stays out of the results. Any exception becomes an InputError that names its line.
        """
        outer_states = _swap_generator_states(self._generator_states)
        outer_path = sys.path.copy()
        sys.path.append(os.path.dirname(os.path.abspath(self._path)))
        try:
            with redirect_stdout(sys.stderr):
                yield
        except (InputError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            place = self._path
            for frame in traceback.extract_tb(error.__traceback__):
                if frame.filename == self._path:
                    place = f"{self._path}, line {frame.lineno}"
            raise InputError(f"{place}: {type(error).__name__}: {error}") from None
        finally:
            self._generator_states = _swap_generator_states(outer_states)
            sys.path[:] = outer_path


def file_learns(path: str) -> bool:
    """Return whether a policy file can learn, which it cannot if its `update` is empty. The file is not run.

    Raises:
        InputError: If the file is not valid Python.
    """
    _, source = read_file(path)
    try:
        module = ast.parse(source, path)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {type(error).__name__}: {error.msg}") from None
    updates = [node for node in module.body if isinstance(node, ast.FunctionDef) and node.name == "update"]
    if not updates:  # It is imported or assigned, and so may do anything.
        return True
    return not all(map(_is_empty, updates))


def _is_empty(function: ast.FunctionDef) -> bool:
    """Return whether a function's body has nothing but `pass`, `return` and constants, such as a docstring."""
    nodes = (node for statement in function.body for node in ast.walk(statement))
    return all(isinstance(node, ast.Pass | ast.Return | ast.Expr | ast.Constant) for node in nodes)


def _arm_ids(arms: Sequence[str]) -> Sequence[ArmId]:
    """Return the arms' names as ints, if that loses nothing for any of them, such as a leading zero."""
    # The slice keeps a name of thousands of digits from `int`, which would refuse it.
    if all(arm.isdecimal() and arm == str(int(arm[:100])) for arm in arms):
        return [int(arm) for arm in arms]
    return arms


def _feature_places(features: Sequence[str]) -> Array:
    """Return each feature's place in the list that the file gets as a context.

    If all the names are numbers, feature 1 is first, feature 2 second, and so on. Otherwise they keep their order.
    """
    # As in `_arm_ids`, the slice keeps a very long name from `int`.
    if all(name.isdecimal() and 0 < int(name[:9]) <= MAX_FEATURE_INDEX for name in features):
        return np.array([int(name) - 1 for name in features], int)
    return np.arange(len(features))


def _swap_generator_states(states: _GeneratorStates) -> _GeneratorStates:
    """Set the global states of `random` and `numpy.random`, and return those that they had."""
    before = _GeneratorStates(python=random.getstate(), numpy=np.random.get_state())
    random.setstate(states.python)
    np.random.set_state(states.numpy)
    return before


def _int_if_whole(number: float) -> float:
    return int(number) if number.is_integer() else number
