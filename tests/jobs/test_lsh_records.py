"""`--preset records` and `--emit links`, against scikit-learn and plain loops."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction.text import TfidfVectorizer

from dmtool.api import InputError, Options, Session, lsh
from dmtool.io import Strings
from dmtool.jobs.lsh.statistics import SHOWN_EXAMPLES, PairStatistics
from dmtool.jobs.lsh.tfidf.cells import tidy_cells
from dmtool.pairs.links import link_best_first
from dmtool.pairs.matches import Matches
from tests.generate import people

WORDS = st.sampled_from(["a", "ab", "abc", "abd", "cab", "bcab", "abcabc", "dd", "ddd", "7", "77"])
TEXTS = st.lists(st.lists(WORDS, max_size=5).map(" ".join), min_size=1, max_size=25).filter(any)
THRESHOLDS = st.sampled_from([0.01, 0.3, 0.61, 0.9, 1.0])


@pytest.fixture
def session(inline, monkeypatch):
    """Even a few records then take several segments, tasks and batches, and their n-grams share buckets."""
    postings = "dmtool.jobs.lsh.tfidf.postings"
    monkeypatch.setattr(f"{postings}.SEGMENT_WORK", (300, 300))
    monkeypatch.setattr(f"{postings}.QUERY_WORK", (200, 200))
    monkeypatch.setattr(f"{postings}.PAIRS_AT_ONCE", 2)
    monkeypatch.setattr(f"{postings}.MAX_BUCKETS", 16)
    return Session(inline, Options())


def records(**settings):
    return lsh.Settings(preset="records", **settings)


def cosines_of(texts, n=3):
    vectors = TfidfVectorizer(analyzer="char_wb", ngram_range=(n, n)).fit_transform(texts)
    return (vectors @ vectors.T).toarray().round(12)


def pairs_in(cosines, threshold):
    return [
        (a, b, pytest.approx(cosines[a, b], abs=1e-9)) for a, b in np.argwhere(cosines >= threshold).tolist()
    ]


def best_first(pairs):
    links = {}
    for a, b, similarity in sorted(pairs, key=lambda pair: -pair[2]):
        if a not in links and all(b != other for other, _ in links.values()):
            links[a] = b, similarity
    return sorted((a, b, similarity) for a, (b, similarity) in links.items())


@given(TEXTS, THRESHOLDS, st.sampled_from([2, 3, 4]))
def test_the_pairs_are_those_of_scikit_learn(session, texts, threshold, n):
    found = lsh.pairs(lsh.Texts(texts), records(threshold=threshold, ngram=n), session=session)
    assert found == pairs_in(np.triu(cosines_of(texts, n), 1), threshold)


@pytest.mark.parametrize("threshold", [0.2, 0.6])
def test_no_pair_is_missed_among_longer_records(inline, threshold):
    texts = [" ".join(person.values()) for person in people(1500, seed=0)]
    texts += [" ".join(texts[start : start + 60]) for start in range(0, 1500, 20)]
    found = lsh.pairs(lsh.Texts(texts), records(threshold=threshold), session=Session(inline, Options()))
    assert found == pairs_in(np.triu(cosines_of(texts), 1), threshold)


@given(TEXTS, TEXTS, THRESHOLDS)
def test_two_lists_give_their_pairs_and_each_records_best_match(session, ours, theirs, threshold):
    cosines = cosines_of(ours + theirs)[: len(ours), len(ours) :]
    arguments = {"against": lsh.Texts(theirs), "settings": records(threshold=threshold), "session": session}
    assert lsh.pairs(lsh.Texts(ours), **arguments) == pairs_in(cosines, threshold)
    best = {row: cosines[row].argmax() for row in range(len(ours)) if cosines[row].max() >= threshold}
    assert lsh.duplicates(lsh.Texts(ours), **arguments) == best


@given(TEXTS, TEXTS, THRESHOLDS)
def test_links_take_the_best_pairs_first(session, ours, theirs, threshold):
    arguments = {"against": lsh.Texts(theirs), "settings": records(threshold=threshold), "session": session}
    pairs = lsh.pairs(lsh.Texts(ours), **arguments)
    # Of pairs at a cosine of 1, those of the very same words come first.
    pairs.sort(key=lambda pair: sorted(ours[pair.id_a].split()) != sorted(theirs[pair.id_b].split()))
    assert lsh.links(lsh.Texts(ours), **arguments) == best_first(pairs)


@given(st.dictionaries(st.tuples(st.integers(0, 7), st.integers(8, 15)), st.sampled_from([0.2, 0.5, 0.7, 1])))
def test_suitors_end_as_the_greedy_links(inline, similarity_of):
    pairs = [(*pair, similarity_of[pair]) for pair in sorted(similarity_of)]
    columns = np.array(pairs, float).reshape(-1, 3).T
    matches = Matches(columns[0].astype(int), columns[1].astype(int), columns[2])
    links = link_best_first(inline, matches.__getitem__, [slice(0, 3), slice(3, None)], 16)
    assert list(zip(links.firsts, links.seconds, links.similarities, strict=True)) == best_first(pairs)


@given(TEXTS, THRESHOLDS, st.sampled_from(["first", "longest"]))
def test_a_dropped_record_goes_to_its_most_alike_keeper(session, texts, threshold, keep):
    cosines = cosines_of(texts)
    order = sorted(range(len(texts)), key=lambda row: -len(texts[row]) if keep == "longest" else 0)
    kept = []
    expected = {}
    for row in order:
        if kept and cosines[row, kept].max() >= threshold:
            expected[row] = kept[cosines[row, kept].argmax()]
        else:
            kept.append(row)
    assert (
        lsh.duplicates(lsh.Texts(texts), records(threshold=threshold, keep=keep), session=session) == expected
    )

    _, groups = connected_components(cosines >= threshold)
    first_of_group = {groups[row]: row for row in reversed(order)}
    chains = {row: first_of_group[groups[row]] for row in order if row != first_of_group[groups[row]]}
    settings = records(threshold=threshold, keep=keep, transitive=True)
    assert lsh.duplicates(lsh.Texts(texts), settings, session=session) == chains


def test_a_crowd_of_equal_records_is_never_compared_pair_by_pair(inline):
    """Its five billion pairs would not end within the test's time."""
    session = Session(inline, Options())
    crowd = lsh.Texts(["Unknown Customer"] * 100_000)
    for settings in (records(), records(transitive=True)):
        assert set(lsh.duplicates(crowd, settings, session=session).values()) == {0}
    assert len(lsh.duplicates(crowd, records(), against=crowd, session=session)) == 100_000
    assert lsh.links(crowd, crowd, records(), session=session) == [(row, row, 1) for row in range(100_000)]


def test_a_table_gives_the_same_pairs_however_it_was_saved(cli):
    table = pd.DataFrame(
        {
            "name": ["Café Lumière", "CAFE LUMIERE", "Na Li", "Nan Li", "B&Q", "B and Q", None, None],
            "zip": [60302, 60302, None, None, 1011, 1011, None, None],
            "opened": pd.to_datetime(["2020-01-31"] * 2 + [None] * 6).date,
        }
    )
    table.astype({"zip": "Int64"}).to_csv(cli.folder / "clean.csv")
    table.to_csv(cli.folder / "floats.csv", na_rep="NA", sep=";")
    table.to_parquet(cli.folder / "typed.parquet")
    rows = json.loads(table.astype({"opened": str}).replace("NaT", None).to_json(orient="records"))
    sparse_rows = [{key: value for key, value in row.items() if value} | {"row": 1} for row in rows]
    cli.write("sparse.jsonl", "\n".join(map(json.dumps, sparse_rows)))

    flags = ["--text-field", "name,zip,opened", "--preset", "records", "--threshold", 0.01]
    expected = cli.rows("lsh", "clean.csv", *flags)
    assert [pair[:2] for pair in expected if pair[2] == "1.0"] == [["0", "1"], ["4", "5"]]
    for name in ("floats.csv", "typed.parquet", "sparse.jsonl"):
        assert cli.rows("lsh", name, *flags) == expected
        links = cli.rows("lsh", name, "--against", "clean.csv", *flags, "--emit", "links")
        assert links == [[str(row), str(row), "1.0"] for row in range(6)]


def test_links_have_a_lower_default_threshold_and_work_for_every_measure(cli):
    cli.write("ours.csv", "id,text\na,red wooden garden chair\nb,red wooden garden chairs\nc,steel lamp\n")
    cli.write("theirs.csv", "id,text\nx,steel desk lamp shade\ny,red wooden garden chairs\n")
    command = ["lsh", "ours.csv", "--against", "theirs.csv"]
    assert cli.summary(*command, "--preset", "records")["threshold"] == 0.6
    summary = cli.summary(*command, "--preset", "records", "--emit", "links", "--report", "links.html")
    assert (summary["threshold"], summary["pairs"], summary["measure"]) == (0.3, 2, "cosine")
    assert "Found 2 links" in cli.stderr
    for measure in ([], ["--measure", "overlap"]):
        flags = [*measure, "--ngram", 1, "--threshold", 0.5, "--emit", "links", "--report", "links.html"]
        assert [link[:2] for link in cli.rows(*command, *flags)] == [["b", "y"], ["c", "x"]]
        assert "<b>a</b>" not in (cli.folder / "links.html").read_text()


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"emit": "links"}, "needs `against`"),
        ({}, {"index": "index"}, "takes no `index`"),
        ({"measure": "jaccard"}, {}, "by cosine"),
        ({"bands": 4}, {}, "misses no pair"),
        ({"unit": "word"}, {}, "compares characters"),
        ({"vector_field": "v"}, {}, "not for pictures and vectors"),
        ({"embed": "model"}, {}, "not for embeddings"),
    ],
)
def test_what_cannot_go_with_records_is_refused(settings, arguments, message):
    with pytest.raises(InputError, match=message):
        lsh.search(lsh.Texts(["a"]), records(**settings), **arguments)


def test_the_examples_span_the_similarities_however_rare_some_are():
    similarities = np.r_[np.full(50_000, 0.31), 0.5, 0.75, np.ones(50_000)]
    items = np.arange(len(similarities))
    examples = PairStatistics.of(Matches(items, items + 1, similarities)).spread_examples()
    assert len(examples) == SHOWN_EXAMPLES
    assert list(dict.fromkeys(pair.similarity for pair in examples)) == [1, 0.75, 0.5, 0.31]


@pytest.mark.parametrize("flags", [["--preset", "records"], ["--unit", "char", "--ngram", 3]])
def test_the_report_shows_pairs_from_the_most_alike_to_the_least(cli, flags):
    pd.DataFrame(people(400, seed=0)).to_csv(cli.folder / "people.csv")
    command = ["lsh", "people.csv", "--text-field", "name,town", "--threshold", 0.3, *flags]
    found = [float(pair[2]) for pair in cli.rows(*command, "--report", "report.html")]
    cell = r"<b>([\d.]+)</b><br><small>(\d+) pairs? from&nbsp;([\d.]+)"
    shown = np.array(re.findall(cell, (cli.folder / "report.html").read_text()), float)
    assert shown[0, 0] == pytest.approx(max(found), abs=0.01)
    assert shown[-1, 0] == pytest.approx(min(found), abs=0.01)
    assert [count for _, count, _ in shown] == [sum(value >= level for value in found) for *_, level in shown]


def test_a_low_threshold_searches_exactly_where_records_have_rare_shingles(cli):
    pd.DataFrame(people(6000, seed=0)).to_csv(cli.folder / "people.csv")
    command = ["lsh", "people.csv", "--text-field", "name,town", "--unit", "char", "--threshold", 0.3]
    summary = cli.summary(*command)
    assert (summary["bands"], summary["recall_at_threshold"]) == (None, 1)
    assert cli.stdout == cli(*command, "--exact")
    assert cli.summary(*command, "--against", "people.csv", "--measure", "jaccard")["bands"] is None
    assert cli.summary(*command, "--rows", 3)["bands"]
    assert cli.summary(*command, "--index", "index", "--update")["bands"]


def test_a_low_threshold_keeps_to_bands_where_no_shingle_is_rare(cli):
    letters = np.random.default_rng(0).choice(list("abcdefghijklmnop"), (6000, 200))
    cli.write("texts.txt", "\n".join(map("".join, letters)))
    flags = ["--format", "lines", "--unit", "char", "--ngram", 3, "--threshold", 0.5]
    assert cli.summary("lsh", "texts.txt", *flags)["bands"]


def test_blanks_around_a_cell_change_neither_gaps_nor_names():
    cells = Strings.of(["Nan ", " NULL", " N/A ", "#VALUE!", " 60302.0 ", "#4 Mill Lane"])
    assert tidy_cells(cells).tolist() == ["Nan", "", "", "", "60302", "#4 Mill Lane"]


def test_typed_columns_are_spelled_as_their_text():
    cells = [
        "60302.00",
        "1.5551234567e+10",
        "2020-03-01 00:00:00.000000",
        "2020-03-01T00:00:00.000Z",
        "100",
        "0.50",
    ]
    plain = ["60302", "15551234567", "2020-03-01", "2020-03-01", "100", "0.50"]
    assert tidy_cells(Strings.of(cells)).tolist() == plain
