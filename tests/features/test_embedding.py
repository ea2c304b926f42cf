"""`--embed`, with a real model."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from tokenizers import Tokenizer

from dmtool.api import InputError, Options, kmeans, lsh, svm
from dmtool.features.embedding.run import embed_texts
from dmtool.features.embedding.runtime import Runtime
from dmtool.features.embedding.source import Embedding
from dmtool.io import Strings, StringTable
from tests.support import MINILM

ACCOUNT = [
    "I cannot log in",
    "My password has expired",
    "Please unlock my account",
    "The login page rejects me",
]
DELIVERY = ["Where is my parcel?", "The courier never came", "My order has not arrived", "Track my shipment"]
TICKETS = pd.DataFrame({"label": ["account"] * 4 + ["delivery"] * 4, "text": ACCOUNT + DELIVERY})
NEW = pd.DataFrame({"text": ["The package is late, again", "I forgot my username"]})


def variant(minilm, folder, **settings):
    """Make a folder with the model's files, and these further ones. Two underscores in a name stand for a slash."""
    shutil.copytree(
        minilm, folder, copy_function=lambda source, target: type(folder)(target).symlink_to(source)
    )
    for name, content in settings.items():
        path = folder / f"{name.replace('__', '/')}.json"
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_text(json.dumps(content))
    return str(folder)


def embedded(engine, name, texts, cache=None):
    table = StringTable.of(engine, [Strings.of(texts).store(engine.scratch)])
    return embed_texts(engine, Embedding.open(name, cache), table).matrix.load()


def token_states(minilm, text):
    """The model's vector for each token of one text, with nothing of dmtool's in between."""
    tokenizer = Tokenizer.from_file(minilm / "tokenizer.json").compile()
    ids = np.array([tokenizer.encode(text, padding=None, truncation=None).ids])
    session = onnxruntime.InferenceSession(minilm / "onnx" / "model.onnx")
    return session.run(None, {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0})[0][
        0
    ]


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.fixture
def embedded_texts(monkeypatch):
    """The texts that reach the model in this process."""
    seen = []
    embed = Runtime.embed
    monkeypatch.setattr(Runtime, "embed", lambda self, texts: seen.extend(texts) or embed(self, texts))
    return seen


def test_the_vectors_are_those_that_the_models_card_shows(inline, minilm):
    vectors = embedded(inline, MINILM, ["This is an example sentence", "Each sentence is converted"])
    # The card's figures are of the quantised weights, so they differ a little.
    assert vectors[:, :2] == pytest.approx(np.array([[0.046, 0.073], [0.082, 0.108]]), abs=0.025)
    assert vectors[0] == pytest.approx(
        unit(token_states(minilm, "This is an example sentence").mean(0)), abs=1e-6
    )


@pytest.mark.parametrize(
    ("switch", "pool"),
    [("cls_token", lambda states: states[0]), ("max_tokens", lambda states: states.max(0))],
)
def test_the_models_own_pooling_is_followed(inline, minilm, tmp_path, switch, pool):
    pooling = {"pooling_mode_mean_tokens": False, f"pooling_mode_{switch}": True}
    folder = variant(minilm, tmp_path / "model", **{"1_Pooling__config": pooling})
    assert embedded(inline, folder, ACCOUNT)[0] == pytest.approx(
        unit(pool(token_states(minilm, ACCOUNT[0]))), abs=1e-6
    )


def test_a_long_text_is_the_mean_of_windows_of_the_models_own_length(inline, minilm, tmp_path):
    folder = variant(minilm, tmp_path / "model", sentence_bert_config={"max_seq_length": 6})
    whole, *windows = embedded(
        inline, folder, ["the dog ran home my tax is late", "the dog ran home", "my tax is late"]
    )
    assert whole == pytest.approx(unit(sum(windows)), abs=1e-6)


def test_documents_do_not_match_because_they_begin_alike(minilm):
    opening = "This message is confidential and meant only for its addressee. " * 50
    texts = [
        opening + ending * 150
        for ending in ("The striker scored a late goal. ", "Whisk the eggs with sugar. ")
    ]
    (pair,) = lsh.pairs(lsh.Texts(texts), lsh.Settings(embed=MINILM, threshold=0.01))
    assert pair.cosine < 0.6


def test_a_vector_does_not_depend_on_the_other_texts(inline, minilm):
    texts = [f"order number {number} is late" for number in range(150)] + ACCOUNT
    together = embedded(inline, MINILM, texts)
    for row in (0, 99, 152):
        assert (embedded(inline, MINILM, [texts[row]])[0] == together[row]).all()


def test_equal_texts_are_embedded_once_on_both_sides(minilm, embedded_texts):
    settings = lsh.Settings(embed=MINILM)
    links = lsh.links(lsh.Texts(ACCOUNT * 50), lsh.Texts(ACCOUNT[::-1]), settings, Options(workers=1))
    assert [link[:2] for link in links] == [(0, 3), (1, 2), (2, 1), (3, 0)]
    assert sorted(embedded_texts) == sorted(ACCOUNT)


def test_the_cache_spares_the_texts_that_it_has_and_changes_nothing(
    inline, minilm, tmp_path, embedded_texts, monkeypatch
):
    monkeypatch.setattr("dmtool.features.embedding.run.TASK_WORK", (40, 40))
    monkeypatch.setattr("dmtool.features.embedding.run.CACHE_FILE_WORK", 60)
    cache = str(tmp_path / "cache")
    texts = [*DELIVERY, "", *ACCOUNT, *DELIVERY]
    expected = embedded(inline, MINILM, texts)
    embedded(inline, MINILM, ACCOUNT, cache)
    embedded_texts.clear()
    for _ in range(2):
        assert (embedded(inline, MINILM, texts, cache) == expected).all()
        assert sorted(embedded_texts) == sorted(["", *DELIVERY])
    saved = pd.read_parquet(cache).set_index("text").embedding
    assert (saved[DELIVERY[0]] == expected[0]).all()

    other = variant(minilm, tmp_path / "other", sentence_bert_config={"max_seq_length": 4})
    assert (embedded(inline, other, texts, cache) != expected).any()

    for path in (tmp_path / "cache").rglob("*.parquet"):
        path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"\.parquet, .* may be deleted: damaged"):
        embedded(inline, MINILM, texts, cache)


def test_texts_that_the_model_cannot_read_match_nothing(cli, minilm):
    unreadable = ["สวัสดีครับ", "ขอบคุณมากครับ", "🙂", "🚚"]
    cli.write("texts.txt", "\n".join([*unreadable, "Thanks a lot 🙂", "thanks a lot 🙂"]))
    summary = cli.summary(
        "lsh", "texts.txt", "--format", "lines", "--embed", MINILM, "--report", "report.html"
    )
    assert (cli.stdout, summary["empty"], summary["embed"]) == ("4\t5\t1.0\n", 4, MINILM)
    assert "count as empty: 4" in cli.stderr
    cli.write("texts.txt", "\n".join(unreadable))
    assert "multilingual" in cli.refusal("lsh", "texts.txt", "--format", "lines", "--embed", MINILM)


@pytest.mark.slow
def test_a_saved_model_embeds_new_rows_as_it_did_its_own(cli, minilm):
    TICKETS.assign(priority=range(8)).to_csv(cli.folder / "tickets.csv", index=False)
    NEW.to_parquet(cli.folder / "new.parquet")
    summary = cli.summary(
        "svm", "train", "tickets.csv", "--embed", MINILM, "--test", "tickets.csv", "-o", "svm.npz"
    )
    assert summary["accuracy"] == 1
    assert "unused: priority" in cli.stderr
    assert cli("svm", "predict", "svm.npz", "new.parquet").split() == ["delivery", "account"]
    piped = NEW.to_csv(index=False).encode()
    assert cli("svm", "predict", "svm.npz", "-", stdin=piped).split() == ["delivery", "account"]
    assert "column 'text'" in cli.refusal("svm", "predict", "svm.npz", cli.write("bare.txt", "Late, again\n"))

    for centres, flags in [("topics.npz", []), ("topics.npy", []), ("topics.csv", ["--embed", MINILM])]:
        cli(
            "kmeans",
            "fit",
            "tickets.csv",
            "--embed",
            MINILM,
            "-k",
            2,
            "-o",
            centres,
            "--report",
            "report.html",
        )
        clusters = [row[0] for row in cli.rows("kmeans", "assign", centres, "tickets.csv", *flags)]
        assert len(set(clusters[:4])) == len(set(clusters[4:])) == 1 and clusters[0] != clusters[4]


def test_a_saved_model_refuses_other_weights_and_finds_its_own_elsewhere(minilm, tmp_path):
    first = variant(minilm, tmp_path / "first")
    svm.train(TICKETS, options=Options(embed=first)).save(tmp_path / "model.npz")
    model = svm.load(tmp_path / "model.npz")
    assert list(svm.predict(model, NEW)) == ["delivery", "account"]

    shutil.rmtree(first)
    with pytest.raises(InputError, match="not here; `embed` names its folder"):
        svm.predict(model, NEW)
    assert list(svm.predict(model, NEW, Options(embed=MINILM))) == ["delivery", "account"]

    variant(minilm, tmp_path / "first")
    weights = tmp_path / "first" / "onnx" / "model.onnx"
    changed = bytearray(weights.read_bytes())
    changed[len(changed) // 4] ^= 1
    weights.unlink()
    weights.write_bytes(changed)
    with pytest.raises(InputError, match="other weights"):
        svm.predict(model, NEW)


def test_nothing_is_downloaded_unless_the_option_is_given(cli, minilm):
    TICKETS.to_csv(cli.folder / "tickets.csv", index=False)
    cli("svm", "train", "tickets.csv", "--embed", MINILM, "-o", "model.npz")
    cli.env["HF_HUB_CACHE"] = str(cli.folder / "hub")
    assert f"--embed {MINILM} downloads it" in cli.refusal("svm", "predict", "model.npz", "tickets.csv")
    assert not list(cli.folder.glob("hub/*"))


def test_onnx_runtime_is_told_to_send_no_telemetry(cli, minilm):
    del cli.env["ORT_DISABLE_TELEMETRY"]
    # The import is stopped, so the library never starts without the switch, even if this test fails.
    script = (
        "import os, sys; from dmtool.features.embedding.runtime import Runtime; sys.modules['onnxruntime'] = None\n"
        "try: Runtime(None)\n"
        "except ImportError: print(os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], env=cli.env) == b"1\n"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"modules": [{"type": "sentence_transformers.models.Dense", "path": "2_Dense"}]}, "layers after"),
        ({"1_Pooling__config": {"pooling_mode_weightedmean_tokens": True}}, "pools by"),
        ({"tokenizer": {"model": 3}}, "damaged"),
        ({"tokenizer_config": {}, "config": {}}, "how many tokens"),
    ],
)
def test_a_model_that_cannot_be_followed_is_refused(minilm, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        Embedding.open(variant(minilm, tmp_path / "model", **settings))


def test_what_is_no_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="ONNX weights"):
        Embedding.open(str(tmp_path))
    with pytest.raises(InputError, match="no such folder"):
        Embedding.open(str(tmp_path / "absent"))


def test_what_has_no_evident_text_is_refused(minilm):
    options = Options(embed=MINILM)
    one_cluster = kmeans.Settings(k=1)
    with pytest.raises(InputError, match="needs `text_column`"):
        kmeans.fit(pd.DataFrame({"subject": ACCOUNT, "age": [1, 2, 2, 3]}), one_cluster, options)
    with pytest.raises(InputError, match="no text to embed"):
        kmeans.fit(np.eye(3), one_cluster, options)
    with pytest.raises(InputError, match="not trained on embeddings"):
        svm.predict(svm.train(TICKETS), NEW, options)
    with pytest.raises(InputError, match="needs `embed`"):
        kmeans.fit(TICKETS, one_cluster, Options(embed_cache="cache"))


def test_a_cache_within_the_input_folder_is_no_input(cli, minilm):
    (cli.folder / "shards").mkdir()
    TICKETS.assign(zip=range(8)).to_parquet(cli.folder / "shards" / "tickets.parquet")
    command = [
        "lsh",
        "shards",
        "--text-field",
        "text,zip",
        "--embed",
        MINILM,
        "--embed-cache",
        "shards/vectors",
    ]
    assert cli.summary(*command)["items"] == cli.summary(*command)["items"] == 8
