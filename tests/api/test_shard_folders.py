"""`lsh.search` treats a folder of shards as the command line does."""

import os
import zipfile

import pytest

from dmtool.api import InputError, Options, lsh

RECORD = '{"text": "an owl sat on the old oak"}\n'

pytestmark = pytest.mark.filterwarnings("ignore::dmtool.api.DmtoolWarning")


def write_unique(corpus, folder):
    lsh.search(corpus, options=Options(workers=1), emit="unique", output=f"{folder}/")


def test_a_folder_with_other_files_is_refused_before_the_input_is_read(tmp_path):
    # Reading would end at the bad record, with another message.
    (tmp_path / "a.jsonl").write_text(RECORD * 2 + "oops\n")
    (tmp_path / "clean").mkdir()
    (tmp_path / "clean/notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"already holds .*notes\.txt"):
        write_unique(tmp_path / "a.jsonl", tmp_path / "clean")
    assert sorted(os.listdir(tmp_path)) == ["a.jsonl", "clean"]
    assert os.listdir(tmp_path / "clean") == ["notes.txt"]


def test_the_folder_of_the_input_is_refused(tmp_path):
    (tmp_path / "a.jsonl").write_text(RECORD)
    with pytest.raises(InputError, match="also an input"):
        write_unique(tmp_path / "a.jsonl", tmp_path)


@pytest.mark.parametrize("name", ["a.jsonl", "corpus.zip"])
def test_a_call_can_be_repeated(tmp_path, name):
    (tmp_path / "a.jsonl").write_text(RECORD * 2)
    with zipfile.ZipFile(tmp_path / "corpus.zip", "w") as archive:
        archive.write(tmp_path / "a.jsonl", "a.jsonl")
    for _ in range(2):
        write_unique(tmp_path / name, tmp_path / "clean")
    assert (tmp_path / "clean/a.jsonl").read_text() == RECORD
