"""svm beside scikit-learn, Intel's SVC and multi-core LIBLINEAR."""

import csv
import json
from functools import partial
from pathlib import Path

import numpy as np

from tests.benchmarks import fashion
from tests.benchmarks.measure import PRINTED, dmtool, generated, peer
from tests.benchmarks.reviews import five_sentence_texts, reviews


def accuracy():
    return f"accuracy {json.loads(Path('summary.json').read_text())['accuracy']:.4f}"


def printed_accuracy():
    return f"accuracy {json.loads(Path(PRINTED).read_text())['accuracy']:.4f}"


def write_centres(part, count, path):
    """The central 20×20 pixels, classes 0-4 against 5-9. Rows past the data set's own are mirror images."""
    images, labels = (
        fashion.images(part).reshape(-1, 28, 28)[:, 4:24, 4:24],
        np.where(fashion.labels(part) < 5, 1, -1),
    )
    table = np.c_[np.tile(labels, 2), np.r_[images, images[:, :, ::-1]].reshape(-1, 400)]
    np.savetxt(path, table[:count], ["%+d"] + ["%.6g"] * 400)


def centres(part, count):
    return generated(f"centres-{count}.txt", partial(write_centres, part, count))


def arrays(part):
    return (
        generated(f"{part}-x.npy", lambda name: np.save(name, fashion.images(part))),
        generated(f"{part}-y.npy", lambda name: np.save(name, fashion.labels(part))),
    )


def linear():
    train, test = centres("train", 60_000), centres("t10k", 10_000)
    command = f"svm train {train} -o model.npz --test {test} --summary summary.json"
    return [
        dmtool("dmtool", command, accuracy),
        dmtool("dmtool, sgd", f"{command} --solver sgd", accuracy),
        dmtool("dmtool, adam", f"{command} --solver adam", accuracy),
        peer("SGDClassifier", f"svm.py sgd {train} {test}", accuracy),
        peer("LinearSVC", f"svm.py liblinear {train} {test}", accuracy),
    ]


def kernel():
    (x, y), (test_x, test_y) = arrays("train"), arrays("t10k")
    command = f"svm train {x} --labels {y} --test {test_x} --test-labels {test_y} -o model.npz --summary summary.json"
    return [
        dmtool("dmtool", f"{command} --kernel rbf", accuracy),
        peer(
            "Intel's exact SVC, C=10", f"svm_kernel_sklearnex.py {x} {y} {test_x} {test_y}", printed_accuracy
        ),
    ]


def fourier():
    train, test = centres("train", 80_000), centres("t10k", 10_000)
    command = f"svm train {train} -o model.npz --test {test} --summary summary.json"
    return [dmtool("dmtool", f"{command} --kernel rbf --map fourier --features 20000", accuracy)]


def write_tf_idf(longest, part, path):
    """20,000 IMDb reviews to train on, or the other 5,000."""
    from sklearn.datasets import dump_svmlight_file
    from sklearn.feature_extraction.text import TfidfVectorizer

    rows = [row for row in reviews() if row["source"] == "imdb"]
    order = np.random.default_rng(0).permutation(len(rows))
    texts, labels = [rows[row]["text"] for row in order], np.array([int(rows[row]["label"]) for row in order])
    words = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, longest)).fit(texts[:20_000])
    own = slice(20_000) if part == "train" else slice(20_000, None)
    dump_svmlight_file(words.transform(texts[own]).sorted_indices(), labels[own], path, zero_based=False)


def text(longest):
    train, test = (
        generated(f"imdb-{longest}-{part}.svm", partial(write_tf_idf, longest, part))
        for part in ("train", "test")
    )
    return beside_liblinear(train, test)


def beside_liblinear(train, test):
    return [
        dmtool("dmtool", f"svm train {train} --test {test} --summary summary.json", accuracy),
        peer("LIBLINEAR, multi-core", f"svm_linear.py liblinear {train} {test}", printed_accuracy),
    ]


def write_tf_idf_of_pairs(part, path):
    """The words and pairs of 280,000 texts to train on, or of 20,000 from other reviews."""
    from sklearn.datasets import dump_svmlight_file
    from sklearn.feature_extraction.text import TfidfVectorizer

    train, test = five_sentence_texts(280_000, 20_000, False)
    pairs = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2)).fit(text for _, text in train)
    labels, texts = zip(*(train if part == "train" else test), strict=True)
    _, classes = np.unique(labels, return_inverse=True)
    dump_svmlight_file(pairs.transform(texts).sorted_indices(), classes, path, zero_based=False)


def many_texts():
    parts = ("train", "test")
    return beside_liblinear(
        *(generated(f"pairs-{part}.svm", partial(write_tf_idf_of_pairs, part)) for part in parts)
    )


def write_raw_texts(count, are_reviews_shared, part, path):
    train, test = five_sentence_texts(count, count // 14, are_reviews_shared)
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([("label", "text"), *(train if part == "train" else test)])


def write_for_fasttext(table, path):
    """fastText cuts text only at blanks, so it is given lower case and spaced punctuation, outside its time."""
    with open(table, newline="") as rows, open(path, "w") as file:
        for row in csv.DictReader(rows):
            text = row["text"].lower()
            for mark in ".,!?;:()\"'/-*":
                text = text.replace(mark, f" {mark} ")
            print(f"__label__{row['label']}", text, file=file)


def raw_text_files(are_reviews_shared, count=280_000):
    """Texts of five sentences each. The test's come from the same reviews as training's, or from others."""
    name = f"texts-{count}-{'shared' if are_reviews_shared else 'apart'}"
    return [
        generated(f"{name}-{part}.csv", partial(write_raw_texts, count, are_reviews_shared, part))
        for part in ("train", "test")
    ]


def raw_texts(are_reviews_shared):
    train, test = raw_text_files(are_reviews_shared)
    prepared = " ".join(
        generated(f"{table}.txt", partial(write_for_fasttext, table)) for table in (train, test)
    )
    return [
        dmtool("dmtool", f"svm train {train} --test {test} -o model.npz --summary summary.json", accuracy),
        peer("fastText, 10 dimensions", f"svm_fasttext.py {prepared} 10", printed_accuracy),
        peer("fastText, 100 dimensions", f"svm_fasttext.py {prepared} 100", printed_accuracy),
    ]


def write_wide(count, path):
    """Each row has 70 of a million columns, and 4 of the 500 that its class and the next one favour."""
    rng = np.random.default_rng(count)
    with open(path, "w") as file:
        for label in rng.integers(100, size=count):
            columns = (
                np.unique(np.r_[rng.integers(10**6, size=70), 250 * label + rng.integers(500, size=4)]) + 1
            )
            print(label, *(f"{column}:{len(columns) ** -0.5:.5f}" for column in columns), file=file)


def wide():
    train, test = (generated(f"wide-{count}.svm", partial(write_wide, count)) for count in (50_000, 5_000))
    return [
        dmtool("dmtool", f"svm train {train} --test {test} --summary summary.json", accuracy),
        peer("LIBLINEAR, multi-core", f"svm_linear.py liblinear {train} {test} 1", printed_accuracy),
    ]


CASES = {
    "svm-linear": linear,
    "svm-words": partial(text, 1),
    "svm-pairs": partial(text, 2),
    "svm-many-pairs": many_texts,
    "svm-texts": partial(raw_texts, True),
    "svm-texts-apart": partial(raw_texts, False),
    "svm-wide": wide,
    "svm-kernel": kernel,
    "svm-fourier": fourier,
}
