"""dmtool bandit"""

import os
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from dmtool.cli.options import Paths, Without, command, number_list
from dmtool.errors import require
from dmtool.jobs.bandit.settings import POLICIES, Comparison, Fields, Settings, World
from dmtool.options import LogFormat
from dmtool.wording import counted

if TYPE_CHECKING:
    from dmtool.api.bandit import Estimate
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
ArticlesPath = Annotated[
    str | None, Option(metavar="FILE", help="A file with each article's id and features.")
]
FIGURES = ("matches", "clicks", "ctr", "ctr_low", "ctr_high", "lift")
reads_logs = command("header", "decimal", formats=LogFormat)


@app.command()
@reads_logs
def replay(
    run: "Run",
    paths: Paths,
    settings: Annotated[Settings, Without("policy")],
    fields: Fields,
    comparison: Annotated[Comparison, Without("baseline")],
    policy: Annotated[
        list[str] | None,
        Option(
            metavar="LIST",
            help=f"The policies to judge: {', '.join(POLICIES)}; a .py file; a saved policy; "
            "or column:NAME. Default: linucb.",
        ),
    ] = None,
    target_propensity_column: Annotated[
        str | None,
        Option(
            metavar="COLUMN", help="Judge the policy that has these chances of picking the shown article."
        ),
    ] = None,
    baseline: Annotated[
        str | None,
        Option(
            metavar="POLICY",
            help="Print each gain over this: logged (the summary's default), random or a policy.",
        ),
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

    given = [f"probability:{target_propensity_column}"] * bool(target_propensity_column)
    given += [name for text in policy or ([] if given else ["linucb"]) for name in text.split(",")]
    runs = list(dict.fromkeys(replace(settings, policy=name) for name in given))
    comparison = replace(comparison, baseline=baseline or "logged")
    compared = [replace(settings, policy=comparison.baseline)] if comparison.baseline != "logged" else []
    files = [each.policy for each in runs + compared if each.kind in ("file", "model")]
    is_saved = run.flags.output is not None and format_suffix(run.output) not in FORMATS
    require(
        not is_saved or (len(runs) == 1 and runs[0].policy in POLICIES),
        "-o saves one built-in policy; for the table, name a .tsv file",
    )
    session = run.start([*paths, articles, *files], [api.Summary, api.Estimate], [STDOUT], is_saved=is_saved)
    replays = api.replay_in(session, paths, runs, comparison, articles, fields, is_saved)
    estimates = replays.estimates
    if is_saved:
        run.file().write(replays.saved)
        run.enter_context(in_turn(run.output))  # Else an update that is under way would write over it.
    if not (is_saved and run.output == STDOUT):
        corrections = ("ips", "snips", "dr", "ess") * (replays.summary.logging == "propensities")
        gains = ("gain", "gain_low", "gain_high") * bool(baseline)
        run.write(table_of(estimates, "policy", *FIGURES, *corrections, *gains), STDOUT if is_saved else None)
    if page := run.page():
        from dmtool.jobs.bandit import report

        report.by_policy(page, estimates)
        report.over_time(
            page,
            replays.log.count,
            {each.policy: found for each, found in zip(estimates, replays.periods, strict=True)},
        )
    used = {
        "alpha": settings.alpha,
        "epsilon": settings.epsilon if any(each.policy == "egreedy" for each in runs) else None,
    }
    run.old_finish(
        _verdict(estimates[0], comparison.baseline),
        replays.summary,
        estimates[0],
        used,
        {"policies": list(map(asdict, estimates))},
        notes=replays.notes,
        read_as={"log": replays.log.reading},
    )


@app.command()
@reads_logs
def tune(
    run: "Run",
    paths: Paths,
    settings: Annotated[Settings, Without("policy", "alpha", "epsilon")],
    fields: Fields,
    comparison: Annotated[Comparison, Without("baseline")],
    alpha: Annotated[
        str, Option(metavar="LIST", help="The alphas to try: values, or START:STOP:STEP.")
    ] = "0.05,0.1,0.2,0.5,1,2",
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
        session, paths, alphas, replace(settings, policy=policy), articles, fields, comparison
    )
    run.write(table_of(tuning.trials, "alpha", *FIGURES, "verdict"))
    if page := run.page():
        from dmtool.jobs.bandit import report

        report.by_alpha(page, tuning.trials, tuning.choice.decisive)
        report.over_time(page, replays.log.count, {f"alpha {tuning.best.alpha}": tuning.periods})
    best = asdict(tuning.best) | {"verdict": None}
    result = f"Alpha {tuning.best.alpha:g} is the best, with a click rate of {tuning.best.ctr or 0:.4g}."
    run.old_finish(
        result if tuning.choice.decisive or len(tuning.trials) == 1 else "No alpha is clearly the best.",
        replays.summary,
        {"policy": policy},
        tuning.choice,
        best,
        notes=[*replays.notes, *tuning.notes()],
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
        int | None,
        Option(
            metavar="N", help=f"How many events to write. Default: {World.events:,}, or the table's rows."
        ),
    ] = None,
    format: Annotated[
        Literal["course", "r6a", "csv", "jsonl", "vw"] | None,
        Option(help="The log's layout. Default: by -o's name, else course."),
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
        summary = api.log_from_table(run.engine, table, run.options, events, world.seed, run.file())
        run.old_finish(f"Wrote {counted(summary.events, 'event')}.", summary)
        return
    site = api.Site.of(sized)
    summary = api.simulate(run.engine, site, layout, run.file())
    for name, content in ((articles, site.articles_file), (best_policy, site.best_policy)):
        if name:
            run.file(name).write(content().encode())
    run.old_finish(f"Wrote {counted(summary.events, 'event')}.", summary, asdict(sized), {"format": layout})


@app.command()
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
    from dmtool.io.sources import File, arriving_lines

    refuse_overwriting([model, requests, *filter(None, [articles])], filter(None, [log, run.output]))
    session = run.start([model, requests, articles], [api.Served])
    recommender = api.recommender_in(session, model, articles, run.flags.seed, epsilon, log)
    texts = arriving_lines(requests, run.options.encoding)
    for answers in recommender.answers(texts, File.at(requests).name, run.options.skip_bad):
        spell = (lambda article: article) if run.writer().format == "jsonl" else str
        run.write({"article": [answer and spell(answer.article) for answer in answers]})
    run.old_finish(f"Answered {counted(recommender.served.events, 'request')}.", recommender.served)


@app.command()
@reads_logs
def update(run: "Run", model: ModelPath, paths: Paths, fields: Fields, articles: ArticlesPath = None) -> None:
    """Learn from feedback. That is any log, or that of `recommend --log` and rewards by id. -o may be the model.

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
    policy, feedback = api.update_in(session, model, paths, articles, fields)
    run.file().write(policy.to_bytes())
    run.old_finish(
        f"Learnt from {counted(feedback.count, 'event')}.",
        api.Served(feedback.count, feedback.skipped),
        notes=feedback.notes,
        read_as={"log": feedback.reading},
    )


def _verdict(found: "Estimate", baseline: str) -> str:
    if found.ctr is None:
        return f"The log cannot judge {found.policy}."
    rate = f"{found.policy} has a click rate of {found.ctr:.4g}"
    rate += f" (95% interval: {found.ctr_low:.4g} to {found.ctr_high:.4g})"
    if found.gain_low is None or found.gain_high is None or found.policy == baseline:
        return f"{rate}."
    verdict = (
        "better than"
        if found.gain_low > 0
        else "worse than"
        if found.gain_high < 0
        else "not clearly apart from"
    )
    return f"{rate}, which is {verdict} {'the logged policy' if baseline == 'logged' else baseline}."
