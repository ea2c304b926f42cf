"""A log's id names one event, and no row is lost if a column `id` names visitors instead."""

import json

import numpy as np
import pytest

HEADER = "id,device,article,click\n"
MONDAY = "ann,phone,a,1\nbob,laptop,b,0\ncy,phone,b,0\n"
TUESDAY = "ann,phone,a,0\nbob,laptop,b,0\ndee,phone,b,0\n"
UPDATE = ("bandit", "update", "model.npz", "-o", "model.npz")


@pytest.fixture
def model(cli):
    """It has learnt Monday's events, whose ids do not repeat and so need no option."""
    cli("bandit", "replay", cli.write("monday.csv", HEADER + MONDAY), "-o", "model.npz", "--repeats", 1)
    return cli.folder / "model.npz"


def taught(cli, *arguments):
    summary = cli.summary(*UPDATE, *arguments)
    return summary["events"], summary["corrected"], summary["known"]


def test_visitors_who_come_back_in_a_second_file_are_not_taken_for_known_events(cli, model):
    before = model.read_bytes()
    message = cli.refusal(*UPDATE, cli.write("tuesday.csv", HEADER + TUESDAY))
    assert "already learnt" in message and "2 rows" in message
    assert "--id-column none" in message and "--id-column id" in message
    assert model.read_bytes() == before

    assert taught(cli, "tuesday.csv", "--id-column", "none") == (3, 0, 0)
    assert np.load(model)["updates"].sum() == 6


@pytest.mark.parametrize(
    ("heading", "flags"),
    [("id", ["--id-column", "id"]), ("view", ["--id-column", "view"]), ("event_id", []), ("request_id", [])],
)
def test_ids_that_are_said_to_name_events_are_learnt_once(cli, model, heading, flags):
    log = cli.write("grown.csv", f"{heading},device,article,click\n{MONDAY}{TUESDAY}")
    assert taught(cli, log, *flags) == (1, 1, 4)


def test_a_log_that_has_only_grown_needs_no_option(cli, model):
    assert taught(cli, "monday.csv") == (0, 0, 3)
    new_row = "dee,phone,b,0\n"
    assert "already learnt" in cli.refusal(*UPDATE, cli.write("mixed.csv", HEADER + new_row + MONDAY))
    first_row = MONDAY.splitlines(keepends=True)[0]
    assert "already learnt" in cli.refusal(*UPDATE, cli.write("back.csv", HEADER + first_row + new_row))
    assert taught(cli, cli.write("grown.csv", HEADER + MONDAY + new_row)) == (1, 0, 3)


@pytest.mark.parametrize("last_row", ["eve,phone,a,0\n", "eve,phone,b,0\n"])
def test_a_second_article_does_not_change_what_the_ids_mean(cli, model, last_row):
    log = cli.write("log.csv", HEADER + "eve,phone,a,1\nfay,laptop,b,0\n" * 3 + last_row)
    train = ("bandit", "replay", log, "--repeats", 1, "-o", "new.npz")
    assert "comes again in 5 rows" in cli.refusal(*UPDATE, log)
    assert "--id-column none" in cli.refusal(*train)

    cli(*train, "--id-column", "none")
    assert np.load(cli.folder / "new.npz")["updates"].sum() == 7
    # Judging alone takes no row for another, so it needs no option.
    assert cli.summary("bandit", "replay", log, "--repeats", 1)["events"] == 7


def test_two_visits_on_one_date_are_not_merged(cli, model):
    rows = "date,id,device,article,click\n2025-03-01,ann,phone,a,1\n2025-03-0{},ann,phone,a,0\n"
    assert "--id-column none" in cli.refusal(*UPDATE, cli.write("one-day.csv", rows.format(1)))
    assert taught(cli, cli.write("two-days.csv", rows.format(2))) == (2, 0, 0)


def test_one_missing_reward_does_not_turn_a_visitors_events_into_feedback(cli):
    visit = {"id": "ann", "device": "phone", "article": "b"}
    records = [visit | {"click": n % 2} for n in range(6)] + [visit]
    cli.write("gap.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    replay = ("bandit", "replay", "gap.jsonl", "--repeats", 1, "--skip-bad")
    assert "gap.jsonl: a row without a reward" in cli.refusal(*replay)
    summary = cli.summary(*replay, "--id-column", "none")
    assert (summary["events"], summary["skipped"]) == (6, 1)


def test_a_serving_log_is_joined_with_feedback_whose_ids_have_another_name(cli, model):
    requests = b'{"id": "r1", "device": "phone"}\n{"id": "r2", "device": "phone"}\n'
    cli("bandit", "recommend", model, "--log", "served.jsonl", stdin=requests)
    cli.write("clicks.csv", "view,reward\nr1,1\n")
    assert taught(cli, "served.jsonl", "clicks.csv", "--id-column", "view") == (2, 0, 0)

    assert "no column 'veiw'" in cli.refusal(*UPDATE, "served.jsonl", "--id-column", "veiw")

    # Feedback that repeats the article is no event, so its `id` needs no option.
    cli.write("late.csv", "id,article,reward\nr2,a,1\n")
    assert taught(cli, "served.jsonl", "late.csv") == (0, 1, 1)


def test_a_column_of_ids_that_the_log_lacks_is_refused(cli, model):
    assert "--id-column" in cli.refusal(*UPDATE, "monday.csv", "--id-column", "view")
