"""Serves a saved policy, and teaches it from feedback. Users import these names from `bandit`."""

import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from typing import Any

from dmtool.api.bandit_files import LOG_OPTIONS, Destination, articles_in, locked, log_in
from dmtool.api.inputs import Path, Paths, as_arrow, is_frame
from dmtool.api.outputs import open_output
from dmtool.api.session import Session, open_session, refuse_other_options, session_for
from dmtool.errors import InputError, require
from dmtool.io import Output
from dmtool.io.arrivals import arriving_lines
from dmtool.io.output import refuse_overwriting
from dmtool.io.sources import File
from dmtool.jobs.bandit.lessons import Taught
from dmtool.jobs.bandit.logs.columns import KnownCategories
from dmtool.jobs.bandit.logs.in_memory import Events
from dmtool.jobs.bandit.logs.log import ArmFeatures
from dmtool.jobs.bandit.logs.read import LogLayout
from dmtool.jobs.bandit.policy import Policy
from dmtool.jobs.bandit.policy_schema import PolicySchema
from dmtool.jobs.bandit.serve import PolicyServer, Recommendation, Served
from dmtool.jobs.bandit.served_file import ServedFile
from dmtool.jobs.bandit.serving_outcomes import (
    serving_outcome,
    update_outcome,
)
from dmtool.jobs.bandit.settings import Fields
from dmtool.jobs.bandit.update import update_policy
from dmtool.options import Options
from dmtool.outcome import Outcome
from dmtool.store.locks import is_updated_in_place


@dataclass
class Update(Taught):
    """The numbers of `events` that were new, `corrected` and `known` already, and of records that were `skipped`."""

    outcome: Outcome = field(repr=False, compare=False, kw_only=True)


class Recommendations(list[Recommendation]):
    """The answers to some requests, in their order."""

    outcome: Outcome


class Recommender:
    """A saved policy, kept in memory to answer requests and to learn from their rewards.

    When its file is replaced, as by `update`, it takes up the new policy, unless it has learnt something itself that
    is not yet saved there. Threads may share it.
    """

    def __init__(
        self,
        model: Path,
        options: Options = Options(),
        *,
        articles: Path | None = None,
        epsilon: float | None = None,
        log: Path | None = None,
        seed: int | None = None,
        session: Session | None = None,
    ) -> None:
        """Load a policy.

        Args:
            model: The policy, as `replay` saves it.
            options: How to read the articles.
            articles: A file with the id and the features of any articles that the policy does not know.
            epsilon: The share of requests that get a random article, in place of the policy's.
            log: A file to which each request is appended, with its id, its article and its propensity.
            seed: Makes the random draws repeatable. Without it they are fresh.
            session: A running session to read the articles on. It is not needed afterwards.
        """
        refuse_other_options(options)
        self._log_path = os.fspath(log) if log else None
        if self._log_path:
            refuse_overwriting([os.fspath(path) for path in (model, articles) if path], [self._log_path])
        articles_file = None
        if articles is not None:
            with session_for(session, options, articles) as session:
                articles_file = articles_in(session, articles)
                options = session.options

        def describe_arms(schema: PolicySchema) -> ArmFeatures:
            if articles_file is None:
                return {}
            # A new policy may come at any time, when the session is long closed.
            with open_session(Options(workers=1, scratch=options.scratch)) as brief_session:
                return articles_file.encode(brief_session.engine.scratch, schema.article_encoder).features

        file = ServedFile(os.fspath(model), secrets.randbits(63) if seed is None else seed)
        self._server = PolicyServer(file, describe_arms, epsilon, self._log_path)

    @property
    def served(self) -> Served:
        """The counts of the requests so far."""
        return self._server.served

    def recommend(self, requests: Iterable[Mapping[str, Any]]) -> list[Recommendation]:
        """Return an article for each request, which is a dict such as {"user": [0.2, 1], "pool": [7, 9]}, or a row."""
        if type(requests) is not list:
            require(not isinstance(requests, Mapping | str), "expected a list of requests")
            requests = as_arrow(requests).to_pylist() if is_frame(requests) else list(requests)
        return self._server.answer_dicts(requests)

    def learn(self, request: Mapping[str, Any], article: str | float | Recommendation, reward: float) -> None:
        """Learn in memory what an article has earned, so that the next answers profit from it.

        A request with an id is remembered as `update` remembers it. So another reward for it corrects the first, and a
        later update does not teach it again.

        Args:
            request: The request, as for `recommend`. The policy gains any new category in its columns.
            article: The article that was shown, which may be new. Or the `Recommendation`, which brings its id.
            reward: What the article has earned.
        """
        self._server.learn(request, article, reward)

    def save(self, path: Path) -> None:
        """Write the policy with all that it has learnt. The file appears whole or not at all.

        Raises:
            InputError: If this would undo an update, which has replaced the model's file since `learn` was called.
        """
        name = os.fspath(path)
        if self._log_path:
            refuse_overwriting([], [self._log_path, name])
        self._server.save(name)

    def stream(self, path: Path, options: Options = Options()) -> Iterator[list[Recommendation | None]]:
        """Answer the JSON Lines in a file or a pipe, and yield the answers to as many as have arrived.

        If the options say to skip bad requests, each of those gets None.
        """
        refuse_other_options(options)
        name = os.fspath(path)
        texts = arriving_lines(name, options.encoding)
        return self._server.answer(texts, File.at(name).name, skip_bad=options.skip_bad)


def recommend(
    model: Path | Recommender,
    requests: Iterable[Mapping[str, Any]] | Path,
    options: Options = Options(),
    *,
    articles: Path | None = None,
    epsilon: float | None = None,
    log: Path | None = None,
    seed: int | None = None,
    on_answers: Callable[[Sequence[Recommendation | None]], object] | None = None,
    session: Session | None = None,
) -> Recommendations:
    """Load a saved policy, and answer some requests. The arguments not listed here are those of `Recommender`.

    Args:
        requests: Dicts, a data frame, or the path of a file or a pipe with JSON Lines.
        on_answers: Gets the answers as soon as they are made, with None for each request that was skipped. They are
            then not collected, so a pipe can be served for any length of time.

    Returns:
        An answer for each good request, unless `on_answers` got them.
    """
    if isinstance(requests, str | os.PathLike) and log:
        refuse_overwriting([os.fspath(requests)], [os.fspath(log)])
    recommendations = Recommendations()
    with session_for(session, options, articles) as session:
        if isinstance(model, Recommender):
            has_settings = any(setting is not None for setting in (articles, epsilon, log, seed))
            require(not has_settings, "a Recommender has its articles, epsilon, log and seed already")
            recommender = model
        else:
            recommender = Recommender(
                model, articles=articles, epsilon=epsilon, log=log, seed=seed, session=session
            )
        pieces: Iterable[Sequence[Recommendation | None]]
        if isinstance(requests, str | os.PathLike):
            pieces = recommender.stream(requests, session.options)
        else:
            pieces = [recommender.recommend(requests)]
        for answers in pieces:
            if on_answers is None:
                recommendations.extend(answer for answer in answers if answer is not None)
            else:
                on_answers(answers)
    if isinstance(requests, str | os.PathLike) and recommender.served == Served():
        raise InputError(f"{File.at(os.fspath(requests)).name}: no requests")
    recommendations.outcome = serving_outcome(recommender.served)
    return recommendations


def update(
    model: Path | Recommender,
    feedback: Paths | Events,
    options: Options = Options(),
    *,
    save_to: Destination | None = None,
    articles: Path | None = None,
    fields: Fields = Fields(),
    half_life: float | None = None,
    session: Session | None = None,
) -> Update:
    """Teach a saved policy what is new in the feedback, and save it.

    The policy remembers the requests that have ids. So a log may be given again as it grows, and a reward that comes
    late corrects its request. Events without ids are always taught. If rows with their own rewards would be taken for
    known events because of a column headed just `id`, the `id_column` of the fields must say whether it names events.

    Args:
        model: The policy, as `replay` saves it. A `Recommender` needs `save_to`, and is itself left as it is.
        feedback: Any log, or a serving log together with the rewards for its ids.
        options: Where to run and how to read.
        save_to: Where to save the new policy. By default it replaces the old one, and several such updates of one
            file wait for each other.
        articles: A file with the id and the features of any articles that the policy does not know.
        fields: The feedback's columns, where they do not have the usual names, and what missing feedback means.
        half_life: The number of events after which one counts half, from now on. Infinity ends the forgetting. By
            default the policy keeps its own.
        session: A running session to use.
    """
    path = None if isinstance(model, Recommender) else model
    destination = path if save_to is None else save_to
    if destination is None:
        raise InputError("to update a Recommender, say where the new policy goes with save_to")
    # An update in place holds the lock from loading to saving, so that no other update is lost in between.
    with locked(destination) if path and _is_same_path(destination, path) else nullcontext():
        with session_for(session, options, feedback, takes=LOG_OPTIONS) as session:
            policy = model._server.copy_of_policy() if isinstance(model, Recommender) else Policy.load(model)
            if half_life is not None:
                policy.change_half_life(half_life)
            articles_file = articles_in(session, articles)
            known = KnownCategories.among(policy.schema.features)
            require(
                fields.cost or fields.reward or not policy.schema.has_costs,
                "the policy has learnt from costs; give --cost-column, or --reward-column if these are rewards",
            )
            # The order matters only to a policy that forgets, which would lose one end of a log sorted by reward.
            keeps_ties = not policy.settings.half_life
            layout = LogLayout(fields, known, keeps_unsettled=True, keeps_ties=keeps_ties)
            raw_log = log_in(session, feedback, layout)
            policy, log, taught = update_policy(
                session.engine, policy, raw_log, articles_file, fields.missing_feedback
            )
        with open_output(destination, [feedback, articles], options) as output:
            output.write(policy.to_bytes())
    return Update(**asdict(taught), outcome=update_outcome(log, taught, policy.settings.half_life))


def _is_same_path(destination: Destination, path: Path) -> bool:
    """Return whether a destination is a path that leads to the same file. An open output never counts as one."""
    return not isinstance(destination, Output) and is_updated_in_place(
        os.fspath(path), os.fspath(destination)
    )
