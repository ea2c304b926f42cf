"""A user's own policy: a Python file with set_articles, recommend and update."""

import ast
import itertools
import os
import random
import runpy
import sys
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.errors import InputError, require
from dmtool.io.sources import read_file
from dmtool.jobs.bandit.kernels.play import NO_MATCH
from dmtool.jobs.bandit.logs.log import Chunk
from dmtool.jobs.bandit.policy import Articles, Vocabulary


class CustomPolicy:
    def __init__(
        self, path: str, seed: int, vocabulary: Vocabulary, articles: Articles, withheld: Collection[str] = ()
    ) -> None:
        self.path, self.events_seen, self.learns = path, 0, learns(path)
        self._withheld, self._rng = set(withheld), np.random.default_rng([seed, 1])
        are_numbers = all(arm.isdecimal() and arm == str(int(arm[:100])) for arm in vocabulary.arms)
        self._ids: list[Any] = list(map(int, vocabulary.arms)) if are_numbers else vocabulary.arms
        self._arms = {id: arm for arm, id in enumerate(self._ids)}
        ordered = vocabulary.features
        is_indexed = all(name.isdecimal() and 0 < int(name[:9]) <= 4096 for name in ordered)
        places = {name: int(name) - 1 if is_indexed else place for place, name in enumerate(ordered)}
        self._places = np.array([places[name] for name in vocabulary.features], int)
        self._width = vocabulary.width or max(places.values(), default=-1) + 1
        self._generators = random.Random(seed).getstate(), np.random.RandomState(seed % 2**32).get_state()
        with self._running():
            self._module = runpy.run_path(path)
            self._module.setdefault(
                "recommend", self._module.get("reccomend")
            )  # As the course of 2014 spelled it.
            for name in ("set_articles", "recommend", "update"):
                require(callable(self._module.get(name)), f"{path} has no function {name}")
            names = vocabulary.article_features
            self._module["set_articles"](
                {
                    id: [articles.get(arm, {}).get(name, 0.0) for name in names]
                    for id, arm in zip(self._ids, vocabulary.arms, strict=True)
                }
            )

    def play(self, chunk: Chunk, order: Array, acceptances: Array) -> Array:
        """The arm chosen at each event of `order`. The file is told of a match with the event's acceptance."""
        events, recommend, update = chunk.events, self._module["recommend"], self._module["update"]
        ids = [self._ids[arm] for arm in chunk.pools.arms.tolist()]
        pools = [ids[start:end] for start, end in itertools.pairwise(events.pool_offsets.tolist())]
        places, values = self._places[chunk.feature_of[events.features]].tolist(), events.values.tolist()
        times = np.where(np.isnan(events.times), chunk.first + np.arange(len(chunk)), events.times)
        told = np.where(self._rng.random(len(chunk)) < acceptances, events.rewards, NO_MATCH)
        is_judged = acceptances[order] > 0
        columns = times, events.pools, chunk.shown, told, events.offsets[:-1], events.offsets[1:]
        chosen = []
        with self._running():
            for time, pool, shown, reward, start, end in zip(
                *(column[order[is_judged]].tolist() for column in columns), strict=True
            ):
                user = [0.0] * self._width
                for at in range(start, end):
                    user[places[at]] += values[at]
                choice = recommend(_plain(time), user, pools[pool].copy())
                if choice not in pools[pool] and str(choice) not in self._withheld:
                    raise InputError(
                        f"{self.path}: recommend gave {choice!r:.40}, which is not among its choices"
                    )
                chosen.append(self._arms.get(choice, NO_MATCH))
                update(_plain(reward) if chosen[-1] == shown else NO_MATCH)
        self.events_seen += len(order)
        arms = np.full(len(order), NO_MATCH, np.int32)
        arms[is_judged] = chosen
        return arms

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Lends the file its folder for imports and seeded generators, keeps its prints out of the results, and names
        its line in any error.
        """
        callers, paths = _swap_generators(self._generators), sys.path.copy()
        sys.path.append(os.path.dirname(os.path.abspath(self.path)))
        try:
            with redirect_stdout(sys.stderr):
                yield
        except (InputError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            lines = [
                frame.lineno
                for frame in traceback.extract_tb(error.__traceback__)
                if frame.filename == self.path
            ]
            raise InputError(
                f"{self.path}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {error}"
            ) from None
        finally:
            self._generators = _swap_generators(callers)
            sys.path[:] = paths


def learns(path: str) -> bool:
    """A policy whose `update` is empty does not. This also shows a typing error, before the log is read."""
    try:
        module = ast.parse(read_file(path)[1], path)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {type(error).__name__}: {error.msg}") from None
    updates = [node for node in module.body if isinstance(node, ast.FunctionDef) and node.name == "update"]
    nodes = (node for update in updates for statement in update.body for node in ast.walk(statement))
    return not updates or not all(
        isinstance(node, ast.Pass | ast.Return | ast.Expr | ast.Constant) for node in nodes
    )


def _swap_generators(states: tuple[Any, Any]) -> tuple[Any, Any]:
    """Sets the global states of `random` and `numpy.random`, and gives those that they had."""
    before = random.getstate(), np.random.get_state()
    random.setstate(states[0])
    np.random.set_state(states[1])
    return before


def _plain(number: float) -> float:
    return int(number) if number.is_integer() else number
