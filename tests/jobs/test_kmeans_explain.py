"""Clusters that a person can read: `explain`, the cards, text, the default scaling, transforms and the choice of k."""

import io
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from dmtool.api import InputError, Options, Session, kmeans
from dmtool.jobs.kmeans.result import Trial, doubt_about_k

TOPICS = ["oven", "violin", "glacier"]


@pytest.fixture
def session(inline):
    return Session(inline, Options())


def topic_texts(count=300, words=60):
    """Each text has its topic's name, some of its other words, and filler that all topics share."""
    rng = np.random.default_rng(0)
    topics = np.arange(count) % len(TOPICS)
    texts = []
    for topic in topics:
        name = TOPICS[topic]
        others = [
            f"{name}{'x' * (number % 7)}{chr(97 + number // 7 % 26)}{number}"
            for number in rng.integers(words, size=4)
        ]
        texts.append(" ".join(["How", "is", "my", "lorem", name, *others, "the" if topic else "the the the"]))
    return pd.DataFrame({"text": texts}), topics


def shop():
    """Two rates make the clusters, and the far larger sums of money are noise."""
    rng = np.random.default_rng(0)
    group = np.arange(400) % 2
    noise = {f"spend_{number}": rng.normal(5000, 1500, 400) for number in range(8)}
    rates = {name: rng.normal(0.2 + 0.5 * group, 0.02) for name in ("returns", "discounts")}
    return pd.DataFrame(noise | rates)


def test_traits_are_ranked_in_standard_units_and_shown_in_the_tables_own(session):
    table = shop().assign(plan=lambda table: np.where(table.returns > 0.5, "pro", "basic"))
    weights = np.random.default_rng(1).integers(0, 3, len(table))
    fitted = kmeans.fit(table, kmeans.Settings(k=2), session=session)
    features = pd.get_dummies(table, prefix_sep="=", dtype=float)
    repeated = features.loc[features.index.repeat(weights)]

    for profile in kmeans.explain(fitted, table, top=20, weights=weights, session=session).clusters:
        members = repeated[fitted.labels[repeated.index] == profile.cluster]
        differences = (members.mean() - repeated.mean()) / repeated.std(ddof=0)
        differences = differences[~differences.index.str.contains("=") | (differences > 0)]
        names = differences.abs().sort_values(ascending=False).index
        assert [trait.feature for trait in profile.traits] == list(names)
        assert [trait.mean for trait in profile.traits] == pytest.approx(list(members.mean()[names]))
        assert [trait.overall_mean for trait in profile.traits] == pytest.approx(list(repeated.mean()[names]))
        assert profile.size == 200


def test_sparse_rows_are_explained_as_dense_ones(session):
    rows = sparse.random_array((200, 300), density=0.02, rng=0).tocsr()
    centres = rows[:3].toarray()
    tables = [kmeans.explain(centres, each, session=session).table() for each in (rows, rows.toarray())]
    assert tables[0] == tables[1] and len(tables[0]["feature"]) == 15


def test_a_cluster_without_traits_still_has_its_size(cli):
    cli.write("rows.csv", "x,y\n1,2\n3,4\n")
    cli.write("centres.csv", "x,y\n2,3\n90,90\n")
    assert cli("kmeans", "explain", "centres.csv", "rows.csv") == "0\t2\t\t\t\n1\t0\t\t\t\n"


def test_the_report_opens_with_cards_in_the_colours_of_the_scatter(cli):
    shop().rename(columns={"returns": "<b>returns"}).to_csv(cli.folder / "shop.csv", index=False)
    cli("kmeans", "fit", "shop.csv", "-k", 2, "--scale", "--report", "report.html")
    page = (cli.folder / "report.html").read_text("utf-8")
    cards = re.findall(r"<article.*?</article>", page)
    scatter = page[page.index("Rows and centres") : page.index("Cluster sizes")]
    assert len(cards) == 2 and page.index("<article") < page.index("<figure")
    assert "spend_" not in page[page.index("<main") :]
    for card in cards:
        assert "&lt;b&gt;returns" in card and "discounts" in card and card.count("<li>") == 3
        assert re.search(r"#[0-9a-f]{6}", card)[0] in scatter[scatter.index('id="legend') :]


@pytest.mark.parametrize("choice", [{}, {"components": 0}, {"metric": "euclidean"}])
def test_texts_are_clustered_by_topic_and_named_by_their_own_words(session, choice):
    table, topics = topic_texts()
    fitted = kmeans.fit(table, kmeans.Settings(k=3, **choice), session=session)
    assert adjusted_rand_score(topics, fitted.labels) == 1
    assert fitted.outcome.figures["metric"] == choice.get("metric", "cosine")
    assert fitted.outcome.figures["components"] == (None if choice else 100)
    for profile in kmeans.explain(fitted, table, top=500, session=session).clusters:
        name = TOPICS[topics[fitted.labels == profile.cluster][0]]
        assert profile.traits[0].feature == name
        assert all(trait.feature.startswith(name) for trait in profile.traits)


@pytest.mark.parametrize("saved", ["model.npz", "model.npy"])
def test_a_model_of_text_assigns_as_it_fitted_and_keeps_its_words(cli, saved):
    table, _ = topic_texts(count=900, words=1500)
    table.to_csv(cli.folder / "texts.csv", index=False)
    command = ["kmeans", "fit", "texts.csv", "-k", 30]
    cost = cli.summary(*command, "-o", saved)["cost"]
    assert cli.summary("kmeans", "score", saved, "texts.csv")["cost"] == pytest.approx(cost)
    assert (
        cli.summary("kmeans", "fit", "texts.csv", "--init", saved, "-o", "again.npz")["cost"]
        <= cost * 1.00001
    )
    assert np.load(cli.folder / "again.npz")["centres"].shape == (30, 100)

    cli(*command, "-o", "centres.csv")
    centres = pd.read_csv(cli.folder / "centres.csv")
    assert len(centres.columns) > 2000 and "text:violin" in centres and "text:the" not in centres


def test_with_an_embedding_the_words_come_from_the_texts(cli, minilm):
    texts = ["My parcel is late", "Where is my parcel?", "I lost my password", "The password is wrong"]
    pd.DataFrame({"text": texts}).to_csv(cli.folder / "tickets.csv", index=False)
    command = ["kmeans", "fit", "tickets.csv", "-k", 2, "-o", "model.npz", "--report", "report.html"]
    assert cli.summary(*command, "--embed", "Xenova/all-MiniLM-L6-v2")["metric"] == "cosine"
    lines = cli("kmeans", "explain", "model.npz", "tickets.csv", "--top", 1).splitlines()
    assert sorted(line.split("\t")[2] for line in lines) == ["parcel", "password"]
    assert "I lost my password" in (cli.folder / "report.html").read_text("utf-8")


def test_a_folder_a_zip_and_bare_lines_are_read_as_the_table_of_their_texts(cli):
    table, _ = topic_texts(count=30)
    table.to_csv(cli.folder / "texts.csv", index=False)
    cli.write("lines.txt", "\n".join(table.text))
    (cli.folder / "notes").mkdir()
    with zipfile.ZipFile(cli.folder / "notes.zip", "w") as archive:
        for number, text in enumerate(table.text):
            archive.write(
                cli.write(f"notes/{number:02}.md", text.replace(" my ", ",\nmy ")), f"{number:02}.md"
            )

    centres = cli("kmeans", "fit", "texts.csv", "-k", 3)
    for source in ("lines.txt", "notes", "notes.zip"):
        assert cli("kmeans", "fit", source, "-k", 3) == centres
    cli("kmeans", "fit", "notes", "-k", 3, "-o", "model.npz")
    by_file = [line.split("\t") for line in cli("kmeans", "assign", "model.npz", "notes").splitlines()]
    by_row = [line.split("\t") for line in cli("kmeans", "assign", "model.npz", "texts.csv").splitlines()]
    assert [cells[:2] for cells in by_file] == [cells[:2] for cells in by_row]
    assert by_file[0][2] == "notes/00.md"
    assert "notes/00.md" in cli.refusal("kmeans", "fit", "notes", "-k", 3, "-o", "notes/00.md")


def test_lines_of_prose_keep_their_commas_and_quotes_in_a_file_and_a_pipe(cli):
    lines = [
        '"Hello, my parcel is late',
        'Hi, where is my parcel?"',
        "Hello, my password is lost",
        "Hi, a password",
    ]
    cli.write("lines.txt", "\n".join(lines))
    cli("kmeans", "fit", "lines.txt", "-k", 2, "-o", "model.npz", "--representatives", "typical.csv")
    assert set(pd.read_csv(cli.folder / "typical.csv").text) < set(lines)
    assigned = cli("kmeans", "assign", "model.npz", "-", stdin="\n".join(["parcel", *lines]).encode())
    labels = [line.split("\t")[0] for line in assigned.splitlines()]
    assert labels[0] == labels[1] == labels[2] != labels[3] == labels[4]


@pytest.mark.parametrize("separator", ["\t", ",", " "])
def test_a_table_of_words_in_a_text_file_stays_a_table(cli, separator):
    rows = [("sort", "colour", "price"), ("oak", "dark", "3"), ("pine", "pale", "1"), ("oak", "pale", "4")]
    cli.write("table.txt", "\n".join(separator.join(row) for row in rows))
    assert cli.summary("kmeans", "fit", "table.txt", "-k", 2)["dimensions"] == 5


def test_the_means_are_of_the_known_values(session):
    table = pd.DataFrame({"age": [20, 22, None, 60, 62, 64], "spend": [1, 1, 1, 900, 900, 900]})
    fitted = kmeans.fit(table, 2, session=session)
    profile = kmeans.explain(fitted, table, session=session).clusters[fitted.labels[0]]
    (age,) = [trait for trait in profile.traits if trait.feature == "age"]
    assert (age.mean, age.overall_mean) == pytest.approx((21, table.age.mean()))


def test_shards_of_numbers_in_text_files_are_no_documents(cli):
    (cli.folder / "shards").mkdir()
    for number in range(3):
        cli.write(f"shards/{number}.txt", f"{number}.5 1\n2 3.25\n")
    assert cli.summary("kmeans", "fit", "shards", "-k", 2)["rows"] == 6


def test_only_a_mixed_table_is_scaled_by_default_and_never_its_flags(session):
    numbers = shop().assign(is_rare=np.arange(400) < 2).astype(float)
    mixed = numbers.assign(plan=["a", "b", "c", "d"] * 100)

    def scale_of(table, **settings):
        return kmeans.fit(
            table, kmeans.Settings(k=2, **settings), session=session
        ).model.pipeline.scaler.scale

    assert scale_of(numbers) is None and scale_of(mixed, scale=False) is None
    assert scale_of(mixed) == pytest.approx([*shop().std(ddof=0), 1, 1, 1, 1, 1])
    assert scale_of(numbers, scale=True)[-1] == 1
    assert scale_of(numbers, scale=True, transform="log")[-1] == pytest.approx(np.log(2))


@pytest.mark.parametrize("transform", ["log", "1,sqrt"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_transformed_rows_are_clustered_and_their_centres_are_plain_means(
    session, tmp_path, transform, is_sparse
):
    rng = np.random.default_rng(0)
    rows = rng.lognormal(3, 2, (200, 4)) * (rng.random((200, 4)) < 0.7)
    by_hand = (
        np.log1p(rows) if transform == "log" else np.stack([rows, np.sqrt(rows)], axis=2).reshape(200, -1)
    )
    given = sparse.csr_array(rows) if is_sparse else rows
    fitted = kmeans.fit(given, kmeans.Settings(k=3, transform=transform), session=session)
    expected = kmeans.fit(by_hand, kmeans.Settings(k=3), session=session)

    assert fitted.cost == pytest.approx(expected.cost)
    assert fitted.centres == pytest.approx(pd.DataFrame(rows).groupby(fitted.labels).mean().to_numpy())
    for name, saved in (("model.npz", fitted.model.to_bytes()), ("model.npy", fitted.model.to_npy())):
        (tmp_path / name).write_bytes(saved)
        assert np.array_equal(kmeans.assign(tmp_path / name, given, session=session).labels, fitted.labels)
    assert np.array_equal(np.load(io.BytesIO(fitted.model.to_npy())), fitted.centres)
    with pytest.raises(InputError, match="fitted with"):
        kmeans.fit(given, kmeans.Settings(transform="abs"), init=fitted, session=session)


def test_a_transform_leaves_categories_and_words_alone(session):
    table, _ = topic_texts(count=30)
    table = table.assign(price=np.arange(30.0) ** 2, plan=["a", "b"] * 15)
    options = Options(text_column="text")
    fitted = kmeans.fit(table, kmeans.Settings(k=3, transform="1,sqrt"), options, session=session)
    by_hand = table.assign(root=np.sqrt(table.price))
    assert fitted.cost == pytest.approx(
        kmeans.fit(by_hand, kmeans.Settings(k=3), options, session=session).cost
    )


@pytest.mark.parametrize(("rows_each", "outliers"), [(20, 1), (600, 3)])
def test_outliers_do_not_decide_k(session, rows_each, outliers):
    rng = np.random.default_rng(0)
    rows = np.repeat([[0, 0], [8, 0], [4, 7], [900, 900]], [rows_each] * 3 + [outliers], axis=0)
    fitted = kmeans.fit(rows + rng.normal(size=rows.shape), kmeans.Settings(k=range(2, 7)), session=session)
    assert sorted(np.bincount(fitted.labels)) == [outliers] + [rows_each] * 3
    assert "clearly" not in fitted.outcome.sentence


def test_noise_has_no_best_k(session):
    rows = np.random.default_rng(0).normal(size=(300, 20))
    assert (
        "No k is clearly best"
        in kmeans.fit(rows, kmeans.Settings(k=range(2, 6)), session=session).outcome.sentence
    )


@pytest.mark.parametrize(
    ("silhouettes", "doubt"),
    [
        ({2: 0.3, 3: 0.6, 4: 0.4}, None),
        ({2: 0.8, 3: 0.6}, None),
        ({2: 0.3, 3: 0.2}, "weak"),
        ({2: 0.3, 3: 0.6}, "larger"),
        ({4: 0.7, 5: 0.6}, "smaller"),
        ({2: 0.02, 3: 0.04, 4: 0.03}, "near zero"),
    ],
)
def test_the_doubt_about_k(silhouettes, doubt):
    trials = [Trial(k, 1, silhouette) for k, silhouette in silhouettes.items()]
    found = doubt_about_k(trials, max(silhouettes, key=silhouettes.get))
    assert doubt in found if doubt else found is None


def test_a_first_line_of_one_word_may_be_a_header_or_a_text(cli):
    cli.write(
        "lines.txt", "Thanks\nmy parcel is late\nwhere is my parcel\nmy password is lost\na new password\n"
    )
    assert "--header or --no-header" in cli.refusal("kmeans", "fit", "lines.txt", "-k", 2)
    assert cli.summary("kmeans", "fit", "lines.txt", "-k", 2, "--no-header")["rows"] == 5
    assert cli.summary("kmeans", "fit", "lines.txt", "-k", 2, "--header")["rows"] == 4
