import gzip
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmtool.errors import InputError
from dmtool.jobs.lsh.report import draw
from dmtool.jobs.lsh.settings import Settings
from dmtool.jobs.lsh.summary import notes_on
from dmtool.report import Page
from tests.generate import documents

item_lists = st.lists(st.lists(st.integers(0, 14), max_size=16), max_size=30)
QUESTION = "A baker sells 12 loaves on Monday and twice as many on Tuesday. How many does she sell?"


def as_lines(side, items):
    return "".join(f"{side}{n} {' '.join(map(str, item))}\n" for n, item in enumerate(items))


def as_jsonl(texts, field="text"):
    return "".join(json.dumps({field: text}) + "\n" for text in texts)


@given(
    item_lists, item_lists, st.sampled_from([0.1, 0.5, 0.7, 0.85, 1]), st.sampled_from(["within", "contains"])
)
def test_every_output_equals_brute_force(lsh, monkeypatch, items, others, threshold, measure):
    monkeypatch.setattr("dmtool.jobs.lsh.containment.TASK_SHINGLES", (50, 50))
    monkeypatch.setattr("dmtool.jobs.lsh.containment.PAIRS_AT_ONCE", 3)
    monkeypatch.setattr("dmtool.jobs.lsh.sets.LONG_ITEM", 12)
    shares = [
        (f"a{a}", f"b{b}", len({*own} & {*other}) / len({*own} if measure == "within" else {*other}))
        for a, own in enumerate(items)
        for b, other in enumerate(others)
        if own and other
    ]
    expected = [pair for pair in shares if pair[2] >= threshold]
    sides, options = (
        (as_lines("a", items), as_lines("b", others)),
        {"threshold": threshold, "measure": measure},
    )
    assert lsh.pairs(*sides, **options) == expected
    dropped = {a: b for a, b, _ in reversed(expected)}
    assert lsh.keepers(*sides, **options) == dropped
    kept = [line for line in sides[0].splitlines(True) if line.split()[0] not in dropped]
    assert lsh.unique(*sides, **options).decode() == "".join(kept)


@pytest.mark.parametrize("counts", [(300, 400), (400, 300)])
@pytest.mark.parametrize("measure", ["within", "contains"])
def test_crowds_of_copies_are_matched_with_the_first(lsh, counts, measure):
    sides = [as_lines(side, [range(8)] * count) for side, count in zip("ab", counts, strict=True)]
    assert lsh.keepers(*sides, measure=measure) == {f"a{n}": "b0" for n in range(counts[0])}


def test_a_question_is_found_before_its_answer_by_default(lsh):
    test, train = (
        as_jsonl([QUESTION], "question"),
        as_jsonl([*documents(9), f"Q: {QUESTION} A: She sells 36 loaves in all."]),
    )
    fields = {"text_field": "question", "against_text_field": "text"}
    assert lsh.pairs(test, train, **fields) == [("0", "9", 1)]
    assert lsh.pairs(test, train, measure="jaccard", **fields) == []
    with pytest.raises(InputError, match=r"`against_text_field`: .* no column 'question'"):
        lsh.pairs(test, train, text_field="question")
    clean = lsh.unique(train, test, measure="contains", against_text_field="question")
    assert clean.decode() == as_jsonl(documents(9))


def test_the_report_shows_the_passage_as_text(lsh):
    before, after = documents(2, words=3000)
    draw(
        page := Page(""),
        search := lsh.search(as_jsonl([QUESTION]), as_jsonl([f"{before} <b> {QUESTION} {after}"])),
    )
    assert search.measure == "within" and f"&lt;b&gt; <mark>{QUESTION} </mark>" in page.html("", "", [], {})
    assert before[:200] not in page.html("", "", [], {})


def test_items_that_are_too_short_to_be_found_are_counted(lsh):
    search = lsh.search(as_jsonl(["Who wrote Emma?", QUESTION, QUESTION]), as_jsonl([QUESTION]))
    assert notes_on(search)[0].startswith("1 of the records looked for are shorter")


def test_a_compressed_corpus_streams_through_scratch_and_bad_lines_keep_their_numbers(
    lsh, inline, monkeypatch
):
    monkeypatch.setattr("dmtool.io.formats.text.SPLIT_BYTES", 20_000)
    monkeypatch.setattr("dmtool.io.formats.text.SNIFFED_BYTES", 20_000)
    train = as_jsonl(documents(600))
    lsh.search(as_jsonl([QUESTION]), gzip.compress(train.encode()))
    assert sum(file.stat().st_size for file in os.scandir(inline.scratch.folder)) < len(train) / 4
    with pytest.raises(InputError, match="line 601: not a JSON object"):
        lsh.search(as_jsonl([QUESTION]), gzip.compress(f"{train}oops\n".replace("\n", "\r\n").encode()))


@pytest.mark.parametrize("settings", [{"measure": "within"}, {"against_text_field": "body"}])
def test_settings_for_another_side_need_one(settings):
    with pytest.raises(InputError, match="needs `against`"):
        Settings(**settings).check_use("pairs", has_against=False, has_index=False)


def test_longer_input_is_pointed_to_contains(lsh):
    assert "--measure contains" in notes_on(lsh.search(as_jsonl(documents(3)), as_jsonl([QUESTION])))[0]
