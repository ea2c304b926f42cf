import json

import pytest

from tests.support import FIXTURES

LOG, ARTICLES = FIXTURES / "clicks.txt.gz", FIXTURES / "articles.txt"


def test_several_policies_give_one_table(cli):
    summary = cli.summary(
        "bandit",
        "replay",
        LOG,
        "--policy",
        "linucb,hybrid",
        "--policy",
        "random",
        "--articles",
        ARTICLES,
        "--report",
        "r.html",
    )
    table = [line.split("\t") for line in cli.stdout.splitlines()]
    assert [row[0] for row in table] == ["linucb", "hybrid", "random"]
    assert summary["ctr_low"] < summary["ctr"] < summary["ctr_high"]
    assert summary["clicks"] == pytest.approx(summary["ctr"] * summary["matches"], abs=1)
    assert summary["logging"] == "uniform" and "taken as uniform" in cli.stderr
    assert (cli.folder / "r.html").read_text().count("<svg") == 2
    assert "give --articles" in cli.refusal("bandit", "replay", LOG, "--policy", "hybrid")


@pytest.mark.slow
def test_layouts_and_workers_change_no_figure(cli):
    def table(layout, workers):
        cli("bandit", "simulate", "--events", 40_000, "--format", layout, "-o", "log", "--workers", workers)
        return cli("bandit", "replay", "log", "--policy", "linucb,lints,egreedy", "--workers", workers)

    assert table("course", 1) == table("course", 3) == table("r6a", 2) == table("csv", 2) == table("jsonl", 2)


def test_a_policy_file_is_corrected_for_a_skewed_log(cli):
    flags = ["--events", 60_000, "--pool", 5, "--skew", 2, "--lifetime", 10**9, "--best-policy", "best.py"]
    truth = cli.summary("bandit", "simulate", *flags, "-o", "log.jsonl")
    found = cli.summary("bandit", "replay", "log.jsonl", "--policy", "best.py")
    assert found["ctr_low"] < truth["best_ctr"] < found["ctr_high"] and found["ctr"] == pytest.approx(
        found["snips"]
    )
    assert found["ess"] < found["matches"]
    cli("bandit", "simulate", *flags, "-o", "log.csv")
    assert cli.summary("bandit", "replay", "log.csv", "--policy", "best.py")["ips"] == pytest.approx(
        found["ips"]
    )
    assert cli.summary("bandit", "replay", "log.jsonl", "--no-propensities")["ips"] is None


def test_a_policy_file_gets_the_course_interface(cli):
    source = "def set_articles(a): print(a[7])\n"
    source += "def recommend(t, u, c): print(t, u, c); return {}\ndef update(r): print(r)\n"
    arguments = (
        "bandit",
        "replay",
        "-",
        "--user-features",
        2,
        "--policy",
        "mine.py",
        "--articles",
        cli.write("a", "7 1 2\n8 3 4\n"),
    )
    cli.write("mine.py", source.format("c[0]"))
    assert cli(*arguments, stdin=b"5 0.5 0 7 1 7 8\n6 1 2 8 1 7 8\n").startswith("mine.py\t1\t1\t1.0")
    assert "[1.0, 2.0]\n5 [0.5, 0.0] [7, 8]\n1\n6 [1.0, 2.0] [7, 8]\n-1\n" in cli.stderr
    assert cli.summary(*arguments, "--require", "ctr>=0", stdin=b"6 1 2 8 1 7 8\n", status=1)["ctr"] is None
    assert "never picked the logged article" in cli.stderr
    for answer, message in (("1 / 0", "mine.py, line 2: ZeroDivisionError"), ("9", "not among its choices")):
        cli.write("mine.py", source.format(answer))
        assert message in cli.refusal(*arguments, stdin=b"6 1 2 8 1 7 8\n")


def test_recommend_answers_at_once_and_update_teaches_in_place(cli):
    cli("bandit", "replay", LOG, "-o", "model.npz")
    user = [1, 0, 0, 0, 0, 1]
    feedback = "".join(
        json.dumps({"user": user, "article": arm, "reward": int(arm == 5)}) + "\n" for arm in [5, "x"] * 20
    )
    cli("bandit", "update", "model.npz", cli.write("feedback.jsonl", feedback), "-o", "model.npz")
    process = cli.start("bandit", "recommend", "model.npz", "--json")
    for pool, expected in (([100001, "x", 5], 5), (["x", "unseen"], "unseen"), (None, "5")):
        process.stdin.write(json.dumps({"user": user, "pool": pool}).encode() + b"\n")
        process.stdin.flush()
        assert json.loads(process.stdout.readline()) == {"article": expected}
    cli.wait(process)
    assert "line 1: 'user' has 2 values, where 6" in cli.refusal(
        "bandit", "recommend", "model.npz", stdin=b'{"user": [1, 2]}\n'
    )
    assert "also an input" in cli.refusal(
        "bandit", "update", "model.npz", "feedback.jsonl", "-o", "feedback.jsonl"
    )


def test_tune_takes_a_range(cli):
    summary = cli.summary("bandit", "tune", LOG, "--alpha", "0.1:2:0.1", "--repeats", 2, "--report", "r.html")
    assert [line.split("\t")[0] for line in cli.stdout.splitlines()] == [str(n / 10) for n in range(1, 21)]
    assert f"{summary['best_alpha']}\t" in next(
        line for line in cli.stdout.splitlines() if line.endswith("best")
    )
    assert "START:STOP:STEP" in cli.refusal("bandit", "tune", LOG, "--alpha", "2:1:0.1")


def test_the_open_bandit_dataset(cli, shared):
    summary = cli.summary(
        "bandit",
        "replay",
        shared / "bandit/obd-men-bts.csv",
        "--policy",
        "random,hybrid",
        "--articles",
        shared / "bandit/obd-men-items.csv",
    )
    assert (summary["ips"], summary["snips"]) == pytest.approx((0.0030086, 0.0031894), abs=5e-8)
    assert not cli.summary("bandit", "tune", shared / "bandit/obd-men-random.csv")["decisive"]
    assert "too small to choose" in cli.stderr


def test_linucb_learns_the_mushrooms(cli, shared):
    cli("bandit", "simulate", shared / "bandit/mushroom.csv", "-o", "log.csv")
    summary = cli.summary("bandit", "replay", "log.csv")
    assert summary["events"] == 8124 and summary["ctr"] > 0.95


def test_a_request_may_spell_a_category_as_a_number_or_a_truth_value(cli):
    rows = [(n % 2, n % 3 == 0, n // 6 % 4) for n in range(4800)]
    cli.write(
        "log.csv",
        "seg,mobile,action,reward\n" + "".join(f"{s},{m},{a},{int(a == 2 * s + m)}\n" for s, m, a in rows),
    )
    cli("bandit", "replay", "log.csv", "--categorical", "seg", "--alpha", 3, "-o", "model.npz")
    requests = "".join(
        json.dumps({"seg": seg, "mobile": mobile}) + "\n" for seg in (0, 1) for mobile in (False, True)
    )
    assert cli("bandit", "recommend", "model.npz", stdin=requests.encode()).split() == ["0", "1", "2", "3"]


def test_a_text_name_gets_the_table_and_not_the_policy(cli):
    cli("bandit", "replay", FIXTURES / "clicks.txt.gz", "-o", "table.tsv")
    assert (cli.folder / "table.tsv").read_text() == cli("bandit", "replay", FIXTURES / "clicks.txt.gz")


def test_a_row_without_a_label_makes_no_article(cli):
    cli.write("table.csv", "label,x\n" + "a,1\nb,2\n" * 5 + ",3\n")
    assert "record 11: the label is missing" in cli.refusal(
        "bandit", "simulate", "table.csv", "-o", "log.csv"
    )
    cli("bandit", "simulate", "table.csv", "-o", "log.csv", "--skip-bad")
    events = (cli.folder / "log.csv").read_text().splitlines()[1:]
    assert len(events) == 10 and {event.split(",")[0] for event in events} == {"a", "b"}


def test_a_python_policy_that_learns_is_not_given_a_real_reward_of_minus_one(cli):
    cli.write("votes.csv", "x,article,reward\n" + "1,a,1\n1,b,-1\n" * 10)
    source = "def set_articles(a): pass\ndef recommend(t, u, c): return 'b'\ndef update(r): {}\n"
    replay = ("bandit", "replay", "votes.csv", "--policy")
    assert "rewards of -1" in cli.refusal(*replay, cli.write("learner.py", source.format("print(r)")))
    assert cli.summary(*replay, cli.write("fixed.py", source.format("pass")))["ctr"] == -1
