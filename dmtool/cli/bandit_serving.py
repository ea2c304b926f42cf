"""The commands of `dmtool bandit` that serve a policy: recommend and update."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from dmtool.cli.bandit_options import ArticlesPath, reads_logs
from dmtool.cli.options import Paths, command
from dmtool.errors import require
from dmtool.jobs.bandit.settings import (
    Fields,
)

if TYPE_CHECKING:
    from dmtool.cli.run import Run

ModelPath = Annotated[str, Argument(metavar="MODEL", help="A policy, as `replay -o` saves it.")]


@command(is_seeded=False)
def recommend(
    run: "Run",
    model: ModelPath,
    requests: Annotated[
        str, Argument(metavar="[REQUESTS]", help='JSON Lines, such as {"user": [0.2, 1], "pool": [7, 9]}.')
    ] = "-",
    articles: ArticlesPath = None,
    epsilon: Annotated[
        float | None,
        Option(
            metavar="X", help="The share of requests that get a random article. Default: the policy's own."
        ),
    ] = None,
    log: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="Append each request to this file, with an id, its article and its propensity.",
        ),
    ] = None,
) -> None:
    """Answer each request with an article, at once.

    \b
    Example:
      dmtool bandit recommend model.npz < requests.jsonl
    """
    from dmtool.api import bandit as api
    from dmtool.io.output import refuse_overwriting

    def write(answers: Sequence[api.Recommendation | None]) -> None:
        # JSON keeps an id that is a number as one. Other formats need one type for the whole column.
        keeps_types = run.writer().format.has_keyed_records
        cells = [None if answer is None else answer.article for answer in answers]
        if not keeps_types:
            cells = [None if cell is None else str(cell) for cell in cells]
        run.write({"article": cells})

    if log:
        # The log is appended to in place, so `run` does not check it. It must not be the file of the answers.
        refuse_overwriting([], [log, run.output])
    session = run.start([model, requests, articles], [api.Served])
    answered = api.recommend(
        model,
        requests,
        articles=articles,
        epsilon=epsilon,
        log=log,
        seed=run.flags.seed,
        on_answers=write,
        session=session,
    )
    run.finish(answered.outcome)


@reads_logs
def update(
    run: "Run",
    model: ModelPath,
    paths: Paths,
    fields: Fields,
    articles: ArticlesPath = None,
    half_life: Annotated[
        float | None,
        Option(
            metavar="EVENTS",
            help="Forget: an event counts half after so many more, or never if inf. Default: the policy's own.",
        ),
    ] = None,
) -> None:
    """Learn what is new in any log, or in that of `recommend --log` and rewards by id. -o may be the model.

    \b
    Example:
      dmtool bandit update model.npz served.jsonl feedback.jsonl -o model.npz
    """
    from dmtool.api import bandit as api
    from dmtool.store.locks import in_turn, is_updated_in_place

    require(run.flags.output, "name the updated policy's file with -o")
    # `run.start` refuses an output that is also an input, so a model that is updated in place is not listed as one.
    is_in_place = is_updated_in_place(model, run.output)
    reads = [*paths, articles] if is_in_place else [model, *paths, articles]
    session = run.start(reads, [api.Update], has_own_format=True)
    # A server may take up the new policy at once, so it appears only if it meets every --require.
    run.is_output_gated = True
    if is_in_place:
        run.enter_context(in_turn(run.output))  # The lock must last until `finish` has put the file in place.
    updated = api.update(
        model,
        paths,
        save_to=run.file(),
        articles=articles,
        fields=fields,
        half_life=half_life,
        session=session,
    )
    run.finish(updated.outcome)
