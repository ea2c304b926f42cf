"""Folders change whole or not at all, and never lose a user's files."""

import json
import os
import re
import threading
from pathlib import Path

import pytest

from dmtool.errors import InputError
from dmtool.store import FolderLayout, FolderUpdate, Kind, ManifestFolder, open_output_folder

LAYOUT = FolderLayout(Kind("notes", 1), "list.json", lambda fields: fields["files"], "{folder} has no notes")


@pytest.fixture
def folder(tmp_path):
    return ManifestFolder(str(tmp_path / "notes"), LAYOUT)


def entries(path):
    return sorted(entry.relative_to(path).as_posix() for entry in path.rglob("*"))


def publish(folder, *files):
    with FolderUpdate(folder) as update:
        for file in files:
            (folder.path / file).parent.mkdir(exist_ok=True)
            (folder.path / file).write_text(file)
        (update.staging.path / "page").write_text(" ".join(files))
        update.prepare({"files": files})
        update.commit(entry_files=["page"])


def test_an_update_removes_only_what_is_listed_no_longer(folder):
    publish(folder, "old/a", "kept")
    (folder.path / "mine").write_text("the user's")
    publish(folder, "new/a", "kept")
    assert entries(folder.path) == ["kept", "list.json", "mine", "new", "new/a", "page"]
    assert folder.read_manifest().fields == {"files": ["new/a", "kept"]}
    assert (folder.path / "page").read_text() == "new/a kept"


def test_an_update_that_is_not_committed_changes_nothing(folder):
    def abandon():
        with FolderUpdate(folder) as update:
            (update.staging.path / "b").write_text("b")
            update.prepare({"files": ["b"]})

    abandon()
    assert not folder.path.exists()
    publish(folder, "a")
    abandon()
    assert entries(folder.path) == ["a", "list.json", "page"]
    assert folder.listed_files() == {"a"}


def test_leftovers_are_known_by_their_names(folder):
    publish(folder, "part-0")
    for name in ("part-1", "mine"):
        (folder.path / name).touch()
    folder.remove_leftovers(re.compile(r"part-\d"))
    assert entries(folder.path) == ["list.json", "mine", "page", "part-0"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "other"}, "notes has no notes"),
        ({"format_version": 2}, "upgrade dmtool"),
        ({"files": ["../a"]}, "outside its folder"),
        ({"files": ["/a"]}, "outside its folder"),
    ],
)
def test_a_bad_manifest_is_refused(folder, change, message):
    publish(folder, "a")
    folder.manifest_path.write_text(json.dumps(json.loads(folder.manifest_path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        folder.read_manifest()


def test_a_reader_waits_for_an_update(folder):
    seen = []

    def read():
        with folder.lock_for_reading():
            seen.append(folder.listed_files())

    reader = threading.Thread(target=read)
    with folder.lock():
        reader.start()
        reader.join(0.2)
        publish(folder, "a")
    reader.join()
    assert seen == [{"a"}]


def write_shards(path, text):
    shards = open_output_folder(f"{path}/")
    try:
        Path(shards.location_of(os.path.join("inner", "a.txt"))).write_text(text)
        shards.finish()
        shards.commit()
    finally:
        shards.discard()


def test_shards_may_be_written_again_but_never_replaced(tmp_path):
    write_shards(tmp_path / "out", "one")
    write_shards(tmp_path / "out", "one")
    with pytest.raises(InputError, match="it already holds"):
        write_shards(tmp_path / "out", "two")
    assert entries(tmp_path) == ["out", "out/inner", "out/inner/a.txt"]
    assert (tmp_path / "out/inner/a.txt").read_text() == "one"


def test_shards_are_not_dropped_if_a_file_appears_just_before_the_commit(tmp_path):
    shards = open_output_folder(f"{tmp_path}/clean/")
    Path(shards.location_of("a.txt")).write_text("ours")
    shards.finish()
    (tmp_path / "clean").mkdir()
    (tmp_path / "clean" / "b.txt").write_text("theirs")
    with pytest.raises(OSError, match="not empty"):
        shards.commit()
    shards.discard()
    assert os.listdir(tmp_path / "clean") == ["b.txt"]
