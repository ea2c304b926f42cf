"""dmtool bandit"""

import os
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from dmtool.cli.logs import Logs
from dmtool.cli.options import Paths, number_list, with_shared_options
from dmtool.errors import require
from dmtool.jobs.bandit.settings import POLICIES, Settings, World

if TYPE_CHECKING:
    from dmtool.cli.run import Run
    from dmtool.formats.logs.read import Log
    from dmtool.jobs.bandit.policy import Articles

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
Intercept = Annotated[bool, Option("--intercept", help="Add a constant feature.")]
Propensities = Annotated[bool, Option(help="Correct for them, where the log has them.")]


@app.command()
@with_shared_options
def replay(
    run: "Run",
    paths: Paths,
    logs: Logs,
    policy: Annotated[
        list[str] | None,
        Option(metavar="LIST", help=f"Some of {', '.join(POLICIES)}, or a .py file. Default: linucb."),
    ] = None,
    alpha: Annotated[
        float, Option(metavar="X", help="How much linucb, hybrid and lints explore.")
    ] = Settings.alpha,
    epsilon: Annotated[float, Option(metavar="X", help="How often egreedy explores.")] = Settings.epsilon,
    articles: ArticlesPath = None,
    intercept: Intercept = False,
    propensities: Propensities = True,
) -> None:
    """Judge policies on a log. Prints matches, clicks, click rate, its 95% interval, and lift; -o saves the policy.

    \b
    Example:
      dmtool bandit replay log.txt --policy linucb --alpha 0.2 -o model.npz
    """
    from dmtool.formats.compression import format_suffix
    from dmtool.formats.output import STDOUT
    from dmtool.formats.records import TEXT_SUFFIXES
    from dmtool.jobs.bandit import replay as job
    from dmtool.jobs.bandit.estimates import Estimate

    given = [name.strip() for text in policy or ["linucb"] for name in text.split(",")]
    names = dict.fromkeys(name if name.endswith(".py") else name.lower() for name in given)
    runs = [Settings(name, alpha, epsilon, intercept, propensities, run.options.seed) for name in names]
    is_saved = run.options.output is not None and format_suffix(run.output) not in TEXT_SUFFIXES
    require(
        not is_saved or (len(runs) == 1 and not runs[0].is_custom),
        "-o saves one built-in policy; for the table, name a .tsv file",
    )
    run.start(
        [*paths, articles, *(each.policy for each in runs if each.is_custom)],
        [job.Summary, Estimate],
        [STDOUT],
    )
    described, log = _articles(run, articles), logs.read(run, paths)
    results = job.replay(run.engine, log, described, runs, is_saved)
    estimates, summary = [result.estimate for result in results], job.Summary.of(log, runs[0])
    if results[0].saved:
        run.file().write(results[0].saved)
    if not (is_saved and run.output == STDOUT):
        corrections = ("ips", "snips", "dr", "ess") if summary.logging == "propensities" else ()
        run.records(STDOUT if is_saved else None).write_rows(
            estimates, "policy", "matches", "clicks", "ctr", "ctr_low", "ctr_high", "lift", *corrections
        )
    if page := run.page():
        from dmtool.report import bandit as report

        report.by_policy(page, estimates)
        report.over_time(page, log.count, {result.estimate.policy: result.periods for result in results})
    notes = [
        f"{each.policy} never picked the logged article, so its click rate is unknown."
        for each in estimates
        if each.ctr is None
    ]
    if not 0.75 < results[0].mean_weight < 1.33:
        notes.append(
            f"The weights average {results[0].mean_weight:.2f}, not 1, so ips and dr are off: "
            "the log's policy could not show every article in its pools."
        )
    used = {
        "alpha": alpha,
        "epsilon": epsilon if "egreedy" in names else None,
        "policies": list(map(asdict, estimates)),
    }
    run.finish(summary, estimates[0], used, notes=[*_notes(log, described, summary.logging), *notes])


@app.command()
@with_shared_options
def tune(
    run: "Run",
    paths: Paths,
    logs: Logs,
    alpha: Annotated[
        str, Option(metavar="LIST", help="Values, or START:STOP:STEP.")
    ] = "0.05,0.1,0.2,0.5,1,2",
    repeats: Annotated[int, Option(metavar="N", help="Replays of each, with different seeds.")] = 1,
    policy: Annotated[Literal["linucb", "hybrid", "lints"], Option(help="Whose alpha.")] = "linucb",
    articles: ArticlesPath = None,
    intercept: Intercept = False,
    propensities: Propensities = True,
) -> None:
    """Choose alpha. Prints for each: matches, clicks, click rate, its 95% interval, lift, and best, tied or worse.

    \b
    Example:
      dmtool bandit tune log.txt --alpha 0.1:2:0.1
    """
    from dmtool.jobs.bandit import tune as job
    from dmtool.jobs.bandit.replay import Summary

    alphas = number_list(alpha, "--alpha")
    settings = Settings(
        policy, min(alphas), intercept=intercept, use_propensities=propensities, seed=run.options.seed
    )
    run.start([*paths, articles], [Summary, job.Trial, job.Choice])
    described, log = _articles(run, articles), logs.read(run, paths)
    tuning, summary = (
        job.tune(run.engine, log, described, settings, alphas, repeats),
        Summary.of(log, settings),
    )
    run.records().write_rows(
        tuning.trials, "alpha", "matches", "clicks", "ctr", "ctr_low", "ctr_high", "lift", "verdict"
    )
    if page := run.page():
        from dmtool.report import bandit as report

        report.by_alpha(page, tuning.trials)
        report.over_time(page, log.count, {f"alpha {tuning.best.alpha}": tuning.periods})
    notes = _notes(log, described, summary.logging)
    if len(alphas) > 1 and not tuning.choice.decisive:
        notes.append("The log is too small to choose: it cannot tell any of these alphas from the best.")
    elif tuning.choice.tied:
        notes.append(f"The log cannot tell {tuning.choice.tied} of the other alphas from the best.")
    run.finish(
        summary, {"policy": policy}, tuning.choice, asdict(tuning.best) | {"verdict": None}, notes=notes
    )


@app.command()
@with_shared_options
def simulate(
    run: "Run",
    table: Annotated[
        str | None, Argument(metavar="[TABLE]", help="Turn this labelled table into a CSV log instead.")
    ] = None,
    events: Annotated[
        int | None, Option(metavar="N", help=f"Default: {World.events:,}, or the table's rows.")
    ] = None,
    pool: Annotated[int, Option(metavar="N", help="Articles on offer at a time.")] = World.pool,
    user_features: Annotated[
        int, Option(metavar="N", help="Features of a user, and of an article.")
    ] = World.user_features,
    lifetime: Annotated[
        int, Option(metavar="N", help="Events for which an article stays in the pool.")
    ] = World.lifetime,
    shared: Annotated[
        float, Option(metavar="X", help="How much of its appeal its features explain, 0 to 1.")
    ] = World.shared,
    skew: Annotated[float, Option(metavar="X", help="How far logging is from uniform.")] = World.skew,
    format: Annotated[
        Literal["course", "r6a", "csv", "jsonl", "vw"] | None,
        Option(help="Default: by -o's name, else course."),
    ] = None,
    articles: Annotated[str | None, Option(metavar="FILE", help="Save the articles' features.")] = None,
    best_policy: Annotated[
        str | None, Option(metavar="FILE.py", help="Save the best policy, for --policy.")
    ] = None,
    label_column: Annotated[
        str | None, Option(metavar="COLUMN", help="The table's label. Default: the first.")
    ] = None,
) -> None:
    """Write a log whose best policy is known.

    \b
    Example:
      dmtool bandit simulate --events 1000000 -o log.txt --articles articles.txt
    """
    from dmtool.formats.compression import format_suffix
    from dmtool.formats.small import read_small_table
    from dmtool.jobs.bandit import simulate as job
    from dmtool.jobs.bandit.labelled import log_from_table

    world = World(
        World.events if events is None else events,
        pool,
        user_features,
        lifetime,
        shared,
        skew,
        run.options.seed,
    )
    by_name = {".csv": "csv", ".jsonl": "jsonl", ".vw": "vw"}.get(
        format_suffix(run.output), "jsonl" if run.options.json else None
    )
    layout = format or by_name or ("csv" if skew or table else "course")
    engine = run.start([table], [job.Summary], [articles, best_policy])
    if table:
        is_plain = (
            layout == "csv"
            and not (articles or best_policy)
            and replace(world, events=World.events, seed=0) == World()
        )
        require(is_plain, "a table becomes a CSV log, and takes only --events and --label-column")
        rows = read_small_table(run.inputs([table]), engine.scratch)
        run.finish(log_from_table(rows, label_column, events, world.seed, run.text_file().write))
        return
    site = job.Site.of(world)
    summary = job.simulate(engine, site, layout, run.text_file().write)
    for name, content in ((articles, site.articles_file), (best_policy, site.best_policy)):
        if name:
            run.file(name).write(content().encode())
    run.finish(summary, asdict(world), {"format": layout})


@dataclass(frozen=True)
class Served:
    events: int
    skipped: int


@app.command()
@with_shared_options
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
    from dmtool.errors import InputError
    from dmtool.formats.jsonl import parse_object
    from dmtool.formats.small import numbered_lines
    from dmtool.jobs.bandit.policy import Policy
    from dmtool.jobs.bandit.serve import Recommender

    run.start([model, requests, articles], [Served])
    recommender = Recommender(Policy.load(model, run.options.seed), _articles(run, articles) or {})
    records, count, skipped = run.records(), 0, 0
    for number, line in numbered_lines(requests, run.options.encoding):
        try:
            answer, count = recommender.recommend(parse_object(line)), count + 1
        except ValueError as error:
            if not run.options.skip_bad:
                source = "standard input" if requests == "-" else requests
                raise InputError(
                    f"{source}, line {number}: {error} (--skip-bad skips such records)"
                ) from None
            answer, skipped = None, skipped + 1  # An empty answer, since the caller waits for one.
        records.write(article=[answer])
    run.finish(Served(count, skipped))


@app.command()
@with_shared_options
def update(run: "Run", model: ModelPath, paths: Paths, logs: Logs, articles: ArticlesPath = None) -> None:
    """Learn from feedback. That is a log of any layout, in which every event teaches. -o may be the model itself.

    \b
    Example:
      dmtool bandit update model.npz feedback.jsonl -o model.npz
    """
    from dmtool.jobs.bandit import serve
    from dmtool.jobs.bandit.policy import Policy

    require(run.options.output, "name the updated policy's file with -o")
    is_in_place = os.path.realpath(model) == os.path.realpath(run.output)
    run.start([None if is_in_place else model, *paths, articles], [Served])
    policy = Policy.load(model, run.options.seed)
    feedback = logs.read(run, paths, policy)
    serve.update(policy, feedback, _articles(run, articles) or {}).save(run.file())
    run.finish(Served(feedback.count, feedback.skipped))


def _articles(run: "Run", path: str | None) -> "Articles | None":
    from dmtool.formats.logs.articles import read_articles

    return None if path is None else read_articles(run.inputs([path]), run.engine.scratch)


def _notes(log: "Log", articles: "Articles | None", logging: str) -> list[str | None]:
    missing = [] if articles is None else [arm for arm in log.arms if arm not in articles]
    return [
        log.note,
        None
        if log.has_pools
        else f"The log has no pools, so all {len(log.arms):,} articles are on offer at every event.",
        "The log is taken as uniform: each article in a pool had the same chance."
        if logging == "uniform"
        else None,
        f"--articles lacks {len(missing):,} of the log's, such as {missing[0]!r}; their features are 0."
        if missing
        else None,
    ]
