"""The API's one function for the whole command."""

import gzip
from dataclasses import replace

import numpy as np
import pytest

from dmtool.api import InputError, Options, Session, lsh
from dmtool.io.formats.text import TextSplit
from dmtool.jobs.lsh.matchers import Recall
from dmtool.jobs.lsh.summary import notes_on
from tests.support import FIXTURES

INLINE = Options(workers=1)
NOTES = FIXTURES / "notes.jsonl"


def test_it_writes_a_file_and_its_outcome_outlasts_the_session(tmp_path):
    result = lsh.search(NOTES, options=INLINE, emit="unique", output=tmp_path / "clean.jsonl.gz")
    kept = gzip.decompress((tmp_path / "clean.jsonl.gz").read_bytes())
    assert kept.splitlines() == NOTES.read_bytes().splitlines()[:2]
    assert (result.outcome.sentence, result.outcome.figures["dropped"]) == ("Kept 2 of 3 items.", 1)

    lsh.search(NOTES, options=INLINE, output=tmp_path / "pairs.csv")
    assert (tmp_path / "pairs.csv").read_text() == "id_a,id_b,jaccard\na,c,1.0\n"


def test_it_scores_pairs_on_the_callers_session(inline):
    session = Session(inline, INLINE)
    result = lsh.search(FIXTURES / "videos.txt", truth=FIXTURES / "duplicates.txt", session=session)
    assert result.outcome.figures["f1"] == 1
    assert sum(len(table["jaccard"]) for table in result.tables) == result.outcome.figures["pairs"]


def test_a_refusal_before_the_commit_leaves_no_output_and_adds_nothing(tmp_path):
    def refuse(outcome):
        raise RuntimeError(outcome.sentence)

    arguments = {
        "emit": "unique",
        "output": tmp_path / "clean.jsonl",
        "index": tmp_path / "index",
        "update": True,
    }
    with pytest.raises(RuntimeError, match="Kept 2 of 3"):
        lsh.search(NOTES, options=INLINE, before_commit=refuse, **arguments)
    assert not (tmp_path / "clean.jsonl").exists()
    figures = lsh.search(NOTES, options=INLINE, **arguments).outcome.figures
    assert (figures["rerun"], figures["added"]) == (False, 2)


def test_what_cannot_be_written_is_refused(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(NOTES.read_bytes())
    for cause, items, arguments in [
        ("also an input", tmp_path, {"emit": "unique", "output": tmp_path / "a.jsonl"}),
        ("needs `output`", NOTES, {"emit": "marked"}),
        ("needs files", lsh.Texts(["owl"]), {"emit": "unique", "output": tmp_path / "b.txt"}),
        ("`emit` must be one of", NOTES, {"emit": "all"}),
    ]:
        with pytest.raises(InputError, match=cause):
            lsh.search(items, options=INLINE, **arguments)
    assert [path.name for path in tmp_path.iterdir()] == ["a.jsonl"]


def test_a_named_text_field_is_decoded_no_more_often_than_the_usual_one(monkeypatch):
    readings = []
    plain_read = TextSplit.read

    def counted_read(*arguments):
        readings.append(arguments)
        return plain_read(*arguments)

    monkeypatch.setattr(TextSplit, "read", counted_read)
    lsh.pairs(NOTES, options=INLINE)
    usual_count = len(readings)
    lsh.pairs(NOTES, lsh.Settings(text_field="text"), INLINE)
    assert len(readings) == 2 * usual_count > 0


def test_a_search_that_found_none_of_its_sample_says_so():
    search = lsh.search(np.eye(3), options=INLINE)._facts.search
    assert notes_on(replace(search, recall=Recall(measured=0.0)))[0].startswith("Only 0.0%")
