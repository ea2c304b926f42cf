"""Every text reader against every way in which people save a file: the same result, or a message with the cause."""

import re

import numpy as np
import pytest

from dmtool.api import InputError, Options, bandit, kmeans, lsh, svm

rng = np.random.default_rng(0)
NUMBERS = (rng.integers(1, 99, (40, 2)) / 8).tolist()
WORDS = [" ".join(f"w{word}" for word in rng.integers(99, size=8)) for _ in range(20)] * 2


def vectors(path, options):
    found = kmeans.assign([[0, 0], [9, 9]], path, options)
    return found.labels[found.labels >= 0].tolist(), found.cost


def examples(path, options):
    model = svm.train(path, options=options)
    return model.classes, model.weights.tolist()


def labels(path, options):
    rows = path.with_name("rows.txt")
    np.savetxt(rows, NUMBERS, encoding=options.encoding)
    return svm.train(rows, path, options=options).weights.tolist()


def log(path, options):
    return bandit.replay(path, options=options, fields=bandit.Fields(user_features=2))


def articles(path, options):
    events = bandit.Events(NUMBERS * 9, np.arange(360) % 4, np.arange(360) % 3 == 0)
    return bandit.replay(events, bandit.Settings("hybrid"), options, articles=path)


def corpus(path, options):
    return lsh.pairs(path, options=options)


def table(header, rows):
    return [header.split(), *([str(cell) for cell in row] for row in rows)]


TABLES = {
    vectors: table("id x y", ([f"r{n}", *row] for n, row in enumerate(NUMBERS))),
    examples: table("label x y", (["ab"[row[0] > 6], *row] for row in NUMBERS)),
    labels: table("id label", ([n, "ab"[row[0] > 6]] for n, row in enumerate(NUMBERS))),
    log: table("action reward x y", ([f"a{n % 2}", n % 3 % 2, *row] for n, row in enumerate(NUMBERS))),
    articles: table("id x y", ([n, *row] for n, row in enumerate(NUMBERS[:4]))),
    corpus: table("id text", ([f"d{n}", text] for n, text in enumerate(WORDS))),
}
LINES = {
    "shingles": (corpus, [f"d{n} {text}" for n, text in enumerate(WORDS)]),
    "documents": (corpus, [f'{{"id": {n}, "text": "{text}"}}' for n, text in enumerate(WORDS)]),
    "libsvm": (examples, [f"{int(x > 6)} 1:{x} 7:{y}" for x, y in NUMBERS]),
    "course": (log, [f"{n} {x} {y} {n % 2} {n % 3 % 2} 0 1" for n, (x, y) in enumerate(NUMBERS)]),
    "yahoo": (log, [f"{n} {n % 2} {n % 3 % 2} |user 1:{x} 2:{y} |0 |1" for n, (x, y) in enumerate(NUMBERS)]),
    "records": (
        log,
        [f'{{"user": {row}, "action": {n % 2}, "reward": {n % 3 % 2}}}' for n, row in enumerate(NUMBERS)],
    ),
    "vw": (log, [f"shared | x:{x}\n0:{-(n % 2)}:0.5 | a\n| b\n" for n, (x, _) in enumerate(NUMBERS)]),
    **{f"table of {read.__name__}": (read, list(map(",".join, rows))) for read, rows in TABLES.items()},
}


def with_blank_rows(text):
    if "\n\n" not in text:  # Where blank lines part the records, one more would split a record.
        text = text.replace("\n", "\n \n")
    return f"\n{text}\n\n"


ANY_TEXT = {
    "BOM": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "no final newline": lambda text: text.rstrip(),
    "blank rows": with_blank_rows,
    "comment": lambda text: "# saved on Monday\n" + text,
}


def saved(rows, separator=",", cell=str, end=""):
    return "".join(separator.join(map(cell, row)) + end + "\n" for row in rows)


ANY_TABLE = {
    "title": lambda rows: "Quarterly export\n\n" + saved(rows),
    "padded title": lambda rows: "Quarterly export" + "," * (len(rows[0]) - 1) + "\n" + saved(rows),
    "empty cells": lambda rows: saved([*rows[:3], [""] * len(rows[0]), *rows[3:]]),
    "quoted": lambda rows: saved(rows, cell='"{}"'.format),
    "tabs": lambda rows: saved(rows, "\t"),
    "decimal commas": lambda rows: saved(rows, ";").replace(".", ","),
    "trailing separators": lambda rows: saved(rows, end=","),
    "capitals": lambda rows: saved([map(str.upper, rows[0]), *rows[1:]]),
}


@pytest.fixture
def result(tmp_path):
    def result(read, text, saved_as="utf-8", **options):
        (tmp_path / "file").write_bytes(text.encode(saved_as))
        return read(tmp_path / "file", Options(workers=1, **options))

    return result


@pytest.mark.parametrize("kind", LINES)
def test_any_text(result, kind):
    read, lines = LINES[kind]
    text = "\n".join([*lines, ""])
    expected = result(read, text)
    for name, change in ANY_TEXT.items():
        assert result(read, change(text)) == expected, name
    assert result(read, text, "utf-16", encoding="utf-16") == expected
    with pytest.raises(InputError, match="`encoding`"):
        result(read, text, "utf-16")


@pytest.mark.parametrize("change", ANY_TABLE)
@pytest.mark.parametrize("read", TABLES)
def test_any_table(result, read, change):
    assert result(read, ANY_TABLE[change](TABLES[read])) == result(read, saved(TABLES[read]))


@pytest.mark.parametrize("read", [vectors, examples, log])
def test_a_row_of_totals_is_no_record(result, read):
    rows = TABLES[read]
    text = saved([*rows, ["Total", *["250"] * (len(rows[0]) - 1)]])
    with pytest.raises(InputError, match=re.escape("line 42: 'Total' looks like a row of totals")):
        result(read, text)
    assert result(read, text, skip_bad=True) == result(read, saved(rows))


def test_total_may_be_a_class(result):
    text = saved(TABLES[examples]).replace("\na,", "\ntotal,") + "total,1,1\n"
    classes, _ = result(examples, text)
    assert classes == ["b", "total"]
