"""Saved models, trailers and tables: their round trips, their migrations and what they refuse."""

import io
import json
from dataclasses import dataclass

import numpy as np
import pytest

from dmtool.errors import InputError
from dmtool.store import Contents, Kind, SavedModel, is_model_file, npy_with_trailer, read_trailer


def rename_title(contents):
    contents.fields["name"] = contents.fields.pop("title")


def double_weights(contents):
    contents.arrays["weights"] = 2 * contents.arrays["weights"]


@dataclass
class Line(SavedModel):
    KIND = Kind("line", 4, {1: rename_title, 3: double_weights})

    name: str
    weights: np.ndarray
    bias: np.ndarray | None = None

    def to_contents(self):
        contents = Contents({"name": self.name})
        contents.add_arrays(weights=self.weights, bias=self.bias)
        return contents

    @classmethod
    def from_contents(cls, contents):
        return cls(contents.fields["name"], contents.arrays["weights"], contents.arrays.get("bias"))


def write_model(path, header, weights=(1.0,)):
    np.savez(path, about=json.dumps(header), weights=np.array(weights))
    return path


def test_a_saved_model_loads_again(tmp_path):
    path = tmp_path / "line.npz"
    Line("a", np.array([1.0, 2.0])).save(path)
    loaded = Line.load(path)
    assert (loaded.name, loaded.weights.tolist(), loaded.bias) == ("a", [1, 2], None)
    assert path.read_bytes() == loaded.to_bytes()
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("version", "key", "weight"), [(1, "title", 2), (2, "name", 2), (4, "name", 1)])
def test_only_the_later_migrations_run(tmp_path, version, key, weight):
    loaded = Line.load(write_model(tmp_path / "m.npz", {"kind": "line", "format_version": version, key: "a"}))
    assert (loaded.name, loaded.weights.tolist()) == ("a", [weight])


@pytest.mark.parametrize(
    ("header", "weight", "message"),
    [
        ({"kind": "circle", "format_version": 1}, 1.0, "not a dmtool line model"),
        ([1, 2], 1.0, "not a dmtool line model"),
        ({"kind": "line", "format_version": 5}, 1.0, "format version 5, and this dmtool reads up to 4"),
        ({"kind": "line", "format_version": 4}, 1.0, "damaged"),
        ({"kind": "line", "format_version": 4, "name": "a"}, np.nan, "a NaN or an infinity"),
    ],
)
def test_a_bad_model_is_refused(tmp_path, header, weight, message):
    with pytest.raises(InputError, match=message):
        Line.load(write_model(tmp_path / "m.npz", header, [weight]))


def test_a_model_is_told_from_other_arrays(tmp_path):
    Line("a", np.ones(1)).save(tmp_path / "model.npz")
    np.savez(tmp_path / "plain.npz", rows=np.ones(1))
    assert is_model_file(str(tmp_path / "model.npz"))
    assert not is_model_file(str(tmp_path / "plain.npz"))
    assert not is_model_file(str(tmp_path))


def test_numpy_reads_the_array_before_a_trailer():
    kind = Kind("centres", 1)
    contents = Contents({"metric": "cosine"}, {"scale": np.array([0.5], np.float32)})
    file = io.BytesIO(npy_with_trailer(kind, np.eye(2), contents))
    assert np.load(file).tolist() == [[1, 0], [0, 1]]
    trailer = np.load(file).item().decode()
    read = read_trailer(kind, trailer, "the file")
    assert read.fields == contents.fields
    assert (read.arrays["scale"].dtype, read.arrays["scale"].tolist()) == (np.float32, [0.5])
    assert read_trailer(Kind("other", 1), trailer, "the file") is None
    assert read_trailer(kind, "", "the file") is None
