"""dmtool bandit"""

import os
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from dmtool.cli.options import Paths, Without, command, number_list
from dmtool.errors import require
from dmtool.jobs.bandit.settings import POLICIES, Fields, Settings, World
from dmtool.options import LogFormat

if TYPE_CHECKING:
    from dmtool.cli.run import Run

app = Typer(
    no_args_is_help=True,
    help="""Learn which article to show, and judge the policy on a log of past clicks.

    \b
    Example:
      dmtool bandit replay log.txt --policy linucb,random
    """,
)
ModelPath = Annotated[str, Argument(metavar="MODEL", help="A policy, as `replay -o` saves it.")]
ArticlesPath = Annotated[str | None, Option(metavar="FILE", help="Each article's id and features.")]
FIGURES = ("matches", "clicks", "ctr", "ctr_low", "ctr_high", "lift")
reads_logs = command("header", "decimal", formats=LogFormat)


@app.command()
@reads_logs
def replay(
    run: "Run",
    paths: Paths,
    settings: Annotated[Settings, Without("policy")],
    fields: Fields,
    policy: Annotated[
        list[str] | None,
        Option(metavar="LIST", help=f"Some of {', '.join(POLICIES)}, or a .py file. Default: linucb."),
    ] = None,
    articles: ArticlesPath = None,
) -> None:
    """Judge policies on a log. Prints matches, clicks, click rate, its 95% interval, and lift; -o saves the policy.

    \b
    Example:
      dmtool bandit replay log.txt --policy linucb --alpha 0.2 -o model.npz
    """
    from dmtool.api import bandit as api
    from dmtool.io.compression import format_suffix
    from dmtool.io.output import STDOUT, in_turn
    from dmtool.io.records import FORMATS, table_of

    given = [name.strip() for text in policy or ["linucb"] for name in text.split(",")]
    names = dict.fromkeys(name if name.endswith(".py") else name.lower() for name in given)
    runs = [replace(settings, policy=name) for name in names]
    files = [each.policy for each in runs if each.is_custom]
    is_saved = run.flags.output is not None and format_suffix(run.output) not in FORMATS
    require(
        not is_saved or (len(runs) == 1 and not files),
        "-o saves one built-in policy; for the table, name a .tsv file",
    )
    session = run.start([*paths, articles, *files], [api.Summary, api.Estimate], [STDOUT], is_saved=is_saved)
    replays = api.replay_in(session, paths, runs, articles, fields, is_saved)
    estimates = [result.estimate for result in replays.runs]
    if is_saved:
        run.file().write(replays.runs[0].saved)
        run.enter_context(in_turn(run.output))  # Else an update that is under way would write over it.
    if not (is_saved and run.output == STDOUT):
        corrections = ("ips", "snips", "dr", "ess") * replays.is_corrected
        run.write(table_of(estimates, "policy", *FIGURES, *corrections), STDOUT if is_saved else None)
    if page := run.page():
        from dmtool.jobs.bandit import report

        report.by_policy(page, estimates)
        report.over_time(
            page, replays.log.count, {result.estimate.policy: result.periods for result in replays.runs}
        )
    used = {"alpha": settings.alpha, "epsilon": settings.epsilon if "egreedy" in names else None}
    run.finish(
        replays.summary(),
        estimates[0],
        used,
        {"policies": list(map(asdict, estimates))},
        notes=replays.notes(),
        read_as={"log": replays.log.reading},
    )


@app.command()
@reads_logs
def tune(
    run: "Run",
    paths: Paths,
    settings: Annotated[Settings, Without("policy", "alpha", "epsilon")],
    fields: Fields,
    alpha: Annotated[
        str, Option(metavar="LIST", help="Values, or START:STOP:STEP.")
    ] = "0.05,0.1,0.2,0.5,1,2",
    repeats: Annotated[int, Option(metavar="N", help="Replays of each, with different seeds.")] = 1,
    policy: Annotated[Literal["linucb", "hybrid", "lints"], Option(help="The policy to tune.")] = "linucb",
    articles: ArticlesPath = None,
) -> None:
    """Choose alpha. Prints for each: matches, clicks, click rate, its 95% interval, lift, and best, tied or worse.

    \b
    Example:
      dmtool bandit tune log.txt --alpha 0.1:2:0.1
    """
    from dmtool.api import bandit as api
    from dmtool.io.records import table_of

    alphas = number_list(alpha, "--alpha")
    session = run.start([*paths, articles], [api.Summary, api.Trial, api.Choice])
    replays, tuning = api.tune_in(
        session, paths, alphas, replace(settings, policy=policy), articles, fields, repeats
    )
    run.write(table_of(tuning.trials, "alpha", *FIGURES, "verdict"))
    if page := run.page():
        from dmtool.jobs.bandit import report

        report.by_alpha(page, tuning.trials)
        report.over_time(page, replays.log.count, {f"alpha {tuning.best.alpha}": tuning.periods})
    best = asdict(tuning.best) | {"verdict": None}
    run.finish(
        replays.summary(),
        {"policy": policy},
        tuning.choice,
        best,
        notes=[*replays.notes(), *tuning.notes()],
        read_as={"log": replays.log.reading},
    )


@app.command()
@command("label_column")
def simulate(
    run: "Run",
    world: Annotated[World, Without("events")],
    table: Annotated[
        str | None, Argument(metavar="[TABLE]", help="Turn this labelled table into a CSV log instead.")
    ] = None,
    events: Annotated[
        int | None, Option(metavar="N", help=f"Default: {World.events:,}, or the table's rows.")
    ] = None,
    format: Annotated[
        Literal["course", "r6a", "csv", "jsonl", "vw"] | None,
        Option(help="Default: by -o's name, else course."),
    ] = None,
    articles: Annotated[str | None, Option(metavar="FILE", help="Save the articles' features.")] = None,
    best_policy: Annotated[
        str | None, Option(metavar="FILE.py", help="Save the best policy, for --policy.")
    ] = None,
) -> None:
    """Write a log whose best policy is known.

    \b
    Example:
      dmtool bandit simulate --events 1000000 -o log.txt --articles articles.txt
    """
    from dmtool.api import bandit as api
    from dmtool.io.compression import format_suffix

    sized = replace(world, events=World.events if events is None else events)
    by_name = {".csv": "csv", ".jsonl": "jsonl", ".vw": "vw"}.get(
        format_suffix(run.output), "jsonl" if run.flags.json else None
    )
    layout = format or by_name or ("csv" if world.skew or table else "course")
    is_text = format_suffix(run.output) not in (".npy", ".npz", ".parquet", ".xlsx")
    require(is_text, f"{run.output}: a simulated log is text, so name it .txt, .csv, .jsonl or .vw")
    run.start([table], [api.Simulated], [articles, best_policy])
    if table:
        is_plain = layout == "csv" and not (articles or best_policy) and world == World(seed=world.seed)
        require(is_plain, "a table becomes a CSV log, and takes only --events and --label-column")
        run.finish(api.log_from_table(run.engine, table, run.options, events, world.seed, run.file()))
        return
    site = api.Site.of(sized)
    summary = api.simulate(run.engine, site, layout, run.file())
    for name, content in ((articles, site.articles_file), (best_policy, site.best_policy)):
        if name:
            run.file(name).write(content().encode())
    run.finish(summary, asdict(sized), {"format": layout})


@app.command()
@command()
def recommend(
    run: "Run",
    model: ModelPath,
    requests: Annotated[
        str, Argument(metavar="[REQUESTS]", help='JSON Lines, such as {"user": [0.2, 1], "pool": [7, 9]}.')
    ] = "-",
    articles: ArticlesPath = None,
) -> None:
    """Answer each request with an article, at once.

    \b
    Example:
      dmtool bandit recommend model.npz < requests.jsonl
    """
    from dmtool.api import bandit as api

    session = run.start([model, requests, articles], [api.Served])
    recommender = api.recommender_in(session, model, articles, run.flags.seed)
    for answers in recommender.answers(requests, run.options):
        run.write(
            {
                "article": answers
                if run.writer().format == "jsonl"
                else [a if a is None else str(a) for a in answers]
            }
        )
    run.finish(recommender.served)


@app.command()
@reads_logs
def update(run: "Run", model: ModelPath, paths: Paths, fields: Fields, articles: ArticlesPath = None) -> None:
    """Learn from feedback. That is a log of any layout, in which every event teaches. -o may be the model itself.

    \b
    Example:
      dmtool bandit update model.npz feedback.jsonl -o model.npz
    """
    from dmtool.api import bandit as api
    from dmtool.io.output import in_turn
    from dmtool.locations import local_path

    require(run.flags.output, "name the updated policy's file with -o")
    is_in_place = os.path.realpath(local_path(model) or model) == os.path.realpath(run.output)
    session = run.start([None if is_in_place else model, *paths, articles], [api.Served], is_saved=True)
    if is_in_place:
        run.enter_context(in_turn(run.output))
    policy, feedback = api.update_in(session, model, paths, articles, fields, run.flags.seed)
    run.file().write(policy.to_bytes())
    run.finish(api.Served(feedback.count, feedback.skipped), read_as={"log": feedback.reading})
