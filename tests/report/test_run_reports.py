"""--report, in a real browser at the width of a phone."""

import re

import pytest

from dmtool.jobs.lsh.highlighting import mark_differences
from tests.support import FIXTURES

RUNS = {
    "lsh {}/corpus.jsonl --emit unique -o clean.jsonl": r"Kept \d+ of 100 items\.",
    "svm train {}/train.txt --holdout 0.2": r"Trained on 480 rows .* of 120 held-out rows are labelled right\. .*",
    "svm tune {}/train.txt": r"C = .* is the best of \d+ trials.*",
    "kmeans fit {}/points.csv -k 4:6": r"Put [\d,]+ rows in 5 clusters.*",
    "bandit replay {}/clicks.csv --policy column:new_pick": r".*, which is better than the logged policy\.",
    "bandit tune {}/clicks.txt.gz --repeats 2": r"No alpha is clearly the best\.",
    "imtrends hash {}/crawl.warc.gz": r"Hashed 952 images, and dropped 18 more\.",
}


@pytest.mark.parametrize("command", RUNS)
@pytest.mark.slow
def test_a_report_leads_with_its_result_and_can_be_read_on_a_phone(cli, browser, command):
    summary = cli.summary(*command.format(FIXTURES).split(), "--report", "r.html")
    assert re.fullmatch(RUNS[command], summary["result"])
    assert cli.stderr.removeprefix("Compiling").split("reuse them.\n")[-1].startswith(summary["result"])
    page = browser.new_page(viewport={"width": 360, "height": 700})
    page.goto((cli.folder / "r.html").as_uri())
    assert page.locator("h1").inner_text() == summary["result"]
    assert page.locator("header p").inner_text().endswith(f", on {re.search(r'/([^ ]+)', command)[1]}")
    assert page.locator("header li").all_inner_texts() == summary["notes"]
    assert (
        page.evaluate("document.documentElement.scrollWidth") <= 360 and str(FIXTURES) not in page.content()
    )
    assert all(page.locator("figcaption").all_inner_texts())
    texts = page.locator("svg text").evaluate_all(
        "all => all.map(t => [t.textContent, parseFloat(t.style.fontSize) * t.getScreenCTM().a || 99])"
    )
    assert not [text for text, size in texts if "$" in text or (size < 9 and size > 1)]
    assert ("Centres" in page.locator("h2").all_inner_texts()) == command.startswith("kmeans")
    assert ">best<" not in page.content()
    page.close()


def marks(first, second):
    return [
        re.findall("<mark>(.*?)</mark>", side, re.DOTALL)
        for side in mark_differences(first, second, is_ordered=True)
    ]


def test_marked_differences_are_true():
    words = [f"w{n % 37}" if n % 3 else "the" for n in range(9000)]
    edited = ["new", *words[:4000], "other", *words[4001:8900], *words[8901:]]
    assert marks(" ".join(words), "\n".join(edited)) == [
        [f"{words[4000]} ", f"{words[8900]} "],
        ["new\n", "other\n"],
    ]
    unrelated = [" ".join(f"{letter}{n}" for n in range(21_000)) for letter in "ab"]
    assert all(
        "1,000 more words are not compared" in side for side in mark_differences(*unrelated, is_ordered=True)
    )
