"""svm beside scikit-learn."""

import json
from functools import partial
from pathlib import Path

import numpy as np

from tests.benchmarks import fashion
from tests.benchmarks.measure import dmtool, generated, peer


def accuracy():
    return f"accuracy {json.loads(Path('summary.json').read_text())['accuracy']:.4f}"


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
        dmtool("dmtool, 8,000 features", f"{command} --kernel rbf --features 8000", accuracy),
        dmtool("dmtool, default 2,000 features", f"{command} --kernel rbf", accuracy),
        peer("SVC, C=10", f"svm.py svc {x} {y} {test_x} {test_y}", accuracy),
    ]


def fourier():
    train, test = centres("train", 80_000), centres("t10k", 10_000)
    command = f"svm train {train} -o model.npz --test {test} --summary summary.json"
    return [dmtool("dmtool", f"{command} --kernel rbf --map fourier --features 20000", accuracy)]


CASES = {"svm-linear": linear, "svm-kernel": kernel, "svm-fourier": fourier}
