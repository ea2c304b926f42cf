import io
import json
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmtool.errors import InputError
from dmtool.jobs.bandit.logs.encode import encode_log
from dmtool.jobs.bandit.logs.read import LogLayout, read_log
from dmtool.jobs.bandit.settings import Fields
from dmtool.options import Options
from tests.clicks import listed

EVENTS = [
    (100 + n, [n / 8 + 0.5, 1.0], 7 + n % 3 + n // 20, n % 2, [7 + n // 20, 8 + n // 20, 9 + n // 20])
    for n in range(40)
]


@pytest.fixture
def read(inline, tmp_path, small_splits):
    def read(content, fields=None, **options):
        (tmp_path / "log").write_bytes(content if isinstance(content, bytes) else content.encode())
        layout = LogLayout(fields or Fields(user_features=2))
        return encode_log(inline, read_log(inline, [str(tmp_path / "log")], Options(**options), layout))

    return read


def lines(pattern):
    return "".join(
        pattern.format(t, *user, shown, click, *pool) + "\n" for t, user, shown, click, pool in EVENTS
    )


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), file := io.BytesIO(), row_group_size=7)
    return file.getvalue()


COURSE = lines("{} {} {} {} {} {} {} {}")
RECORDS = [
    {"time": t, "user": user, "article": shown, "Click": click, "pool": pool}
    for t, user, shown, click, pool in EVENTS
]
SAVED = {
    "course": COURSE,
    "tabs, BOM, CRLF": "\ufeff" + COURSE.replace(" ", "\t").replace("\n", "\r\n\r\n"),
    "commas": COURSE.replace(" ", ",").replace("\n", ",\n,,,\n"),
    "decimal commas": COURSE.replace(" ", ";").replace(".", ","),
    "title and header": "Clicks in May\ntime u1 u2 shown click pool1 pool2 pool3\n" + COURSE,
    "r6a": lines("{0} {3} {4} |user 2:{2} 1:{1} |{5} 1:0.5 2:1 |{6} |{7} 7:1.0 1:2e-3"),
    "csv": "Timestamp,1,2,Action,Reward,Pool\n" + lines('{},{},{},{},{},"[{}, {}, {}]"'),
    "csv with spaced pools": "time,pool,1,2,action,reward\n" + lines("{0},{5} {6} {7},{1},{2},{3}.0,{4}"),
    "jsonl": "".join(json.dumps(record) + "\n" for record in RECORDS),
    "parquet": parquet(RECORDS),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_layout_gives_the_same_events(read, name):
    expected = [
        ({"1": user[0], "2": 1}, str(shown), click, list(map(str, pool)))
        for _, user, shown, click, pool in EVENTS
    ]
    assert listed(read(SAVED[name])) == expected


def test_r6a_articles_are_read_by_index_and_may_be_odd(read):
    articles = read(SAVED["r6a"]).arm_features
    assert articles["7"] == {"1": 0.5, "2": 1} and articles["10"] == {"7": 1, "1": 0.002}


def test_r6b(read):
    log = read("1317513291 id-560620 0 |user 1 9 136 |id-552077 |id-560620\n")
    assert listed(log) == [({"1": 1, "9": 1, "136": 1}, "id-560620", 0, ["id-552077", "id-560620"])]


def test_vw(read):
    event = "shared |U age:0.5 city:paris |V:2 x\n|A owl\n0:-1:0.25 |A  fox\n\n"
    log = read(event * 20 + "shared | y\r\n3:0.5:1 'tag| a\r\n")
    assert listed(log)[19:] == [
        ({"U^age": 0.5, "U^city=paris": 1, "V^x": 2}, "A fox", 1, ["A owl", "A fox"]),
        ({"y": 1}, " a", -0.5, [" a"]),
    ]
    assert next(iter(log)).events.propensities[0] == 0.25


def test_a_vw_action_with_an_id_may_change_its_features(read):
    log = read("".join(f"shared | u\n0:-1:0.5 |A id=a age:{n}\n|A age:{n} id=b\n\n" for n in range(9)))
    assert log.arms == ["a", "b"] and listed(log)[8] == ({"u": 1}, "a", 1, ["a", "b"])


def test_vw_cb(read):
    log = read("2:-1:0.5 | kind=2\r\n\r\n1:0.5:0.5 'tag|U x:3\n" * 9 + "1 3:0:0.5 | y\n")
    assert listed(log)[-3:] == [
        ({"kind=2": 1}, "2", 1, ["2", "1", "3"]),
        ({"U^x": 3}, "1", -0.5, ["2", "1", "3"]),
        ({"y": 1}, "3", 0, ["1", "3"]),
    ]


def test_dsjson(read):
    context = {
        "U": {"city": "New York", "age": 0.5, "_note": 1},
        "_multi": [{"A": {"id": n, "new": True}} for n in "xy"],
    }
    record = {"_label_cost": -1, "_label_probability": 0.8, "_labelIndex": 1, "a": [2, 1], "c": context}
    log = read(
        "".join(
            json.dumps(record | more) + "\n" for more in ({}, {"_skipLearn": True}, {"_skipLearn": False})
        )
    )
    assert listed(log) == [({"U^city=New_York": 1, "U^age": 0.5}, "y", 1, ["x", "y"])] * 2
    with pytest.raises(InputError, match="line 2: expected _label_cost"):
        read(json.dumps(record) + "\n" + json.dumps(record | {"_labelIndex": 2}) + "\n")


def test_ids_stay_as_spelled(read):
    assert read("action,reward\n001,0\n1234567890123456001,1\n1,0\n").arms == [
        "001",
        "1234567890123456001",
        "1",
    ]
    assert read(parquet([{"action": "New York", "reward": 1, "pool": ["New York"]}])).arms == ["New York"]


ROWS = [
    {"user_id": n, "city": ["Rome", "Oslo"][n % 2], "band": n % 2, "ad": "ab"[n // 2], "won": n == 3}
    for n in range(4)
]


@pytest.mark.parametrize(
    "content",
    [
        "user_id,city,band,ad,won\n" + "".join(",".join(map(str, row.values())) + "\n" for row in ROWS),
        "".join(json.dumps(row) + "\n" for row in ROWS),
        parquet(ROWS),
    ],
    ids=["csv", "jsonl", "parquet"],
)
def test_named_columns_and_categories(read, content):
    log = read(content, Fields(action="ad", reward="Won", categorical="band"))
    assert listed(log)[3] == ({"city=Oslo": 1, "band=1": 1}, "b", 1, ["a", "b"])
    with pytest.raises(InputError, match=r"Fields\.action"):
        read(content)


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        (COURSE, "1 0.5 1 5 0 7 8\n", "line 41: the shown article '5' is not in"),
        (COURSE, "1 0.5 1 7 0\n", "line 41: the shown article '7' is not in"),
        (COURSE, "1 0.5 nan 7 0 7\n", "line 41: a user feature"),
        (COURSE, "1 0.5 1 1 7 0 7\n", "line 41: the click is not 0 or 1.*user_features"),
        (SAVED["r6a"], "1 7 0 |7 |8\n", "line 41: expected .user"),
        (
            "action,reward,pscore\n1,0,1\n2,1,0.5\n",
            "3,0,1.5\n",
            r"line 4: the propensity 1.5 is outside \(0, 1\]",
        ),
        ("action,reward,pscore\n1,0,1\n2,1,0.5\n", "3,0,0\n", "line 4: the propensity 0"),
        ("action,reward,x\n1,0,1\n2,1,2\n", ",0,1\n", "line 4: the shown article is missing"),
        (SAVED["jsonl"], '{"user": [1], "action": 7, "reward": 0}\n', "line 41: 'user' has 1 values"),
        (SAVED["jsonl"], '{"action": 7, "reward": "x"\n', "line 41: not a JSON object"),
        ("shared | a\n0:0:0.5 | x\n| y\n\n", "shared | b\n| x\n| z\n", "line 5: 0 actions have a label"),
    ],
    ids=lambda value: value if "\n" not in value else "",
)
def test_a_bad_event_is_named_or_leaves_no_trace(read, monkeypatch, good, bad, message):
    monkeypatch.setattr("dmtool.io.formats.text.SPLIT_BYTES", 1 << 20)
    with pytest.raises(InputError, match=message):
        read(good + bad)
    clean, skipping = read(good), read(good + bad, skip_bad=True)
    assert (skipping.skipped, sorted(skipping.arms), listed(skipping)) == (
        1,
        sorted(clean.arms),
        listed(clean),
    )


WORDS = [
    "1",
    "0",
    "7",
    "0.5",
    " ",
    " ",
    " ",
    "\n",
    "\n\n",
    "|",
    "|user ",
    ":",
    ",",
    '"',
    "é",
    "shared ",
    "0:0:1 ",
    "1 1 1 7 0 7",
    "1 7 0 |user ",
]


@given(
    st.lists(st.sampled_from(WORDS), max_size=25).map("".join), st.sampled_from([None, "course", "r6a", "vw"])
)
def test_any_text_is_read_or_refused(read, text, format):
    with suppress(InputError):
        for user, shown, reward, pool in listed(read(text, format=format, skip_bad=True)):
            assert shown in pool and np.isfinite([reward, *user.values()]).all()
