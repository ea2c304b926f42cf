"""`dmtool lsh` on pictures: what it reads, what it writes, and what it refuses."""

import base64
import io
import json
import re
import struct
import zlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from dmtool.api import InputError, Options, lsh
from dmtool.pictures import decoding
from tests.crawls import encoded, landscape
from tests.picture_sets import (
    files_in_folder,
    files_in_tar,
    with_copies,
    write_folder,
    write_parquet,
    write_tar,
    write_zip,
)

FILES = with_copies()
PICTURES = [FILES[f"{number}.jpg"] for number in range(4)]
INLINE = Options(workers=1)


def without(number):
    return {name: content for name, content in FILES.items() if not name.startswith(f"{number}.")}


def pair_names(items, options=INLINE, against=None, **settings):
    pairs = lsh.pairs(items, lsh.Settings(**settings), options, against=against)
    return [tuple(str(name).rpartition("/")[2] for name in pair[:2]) for pair in pairs]


def test_every_layout_gives_the_same_pair(tmp_path):
    folder = write_folder(
        tmp_path / "folder", {**FILES, "README.md": b"Pictures.", "clip.mp4": b"\0\0\0 ftypisom"}
    )
    downloaded = write_folder(tmp_path / "downloaded", {"00000_stats.json": b'{"count": 4}'})
    write_tar(downloaded / "00000.tar", FILES)
    pq.write_table(pa.table({"text": ["a", "a"]}), downloaded / "00000.parquet")
    layouts = [
        folder,
        sorted(folder.glob("?.*")),
        downloaded,
        sorted(downloaded.iterdir()),
        write_zip(tmp_path / "a.zip", FILES),
        write_zip(tmp_path / "tars.zip", {"0.tar": (downloaded / "00000.tar").read_bytes()}),
        write_tar(tmp_path / "a.tar.gz", {"._0.jpg": b"attributes", **FILES}, "w:gz"),
    ]
    cosines = set()
    for layout in layouts:
        assert pair_names(layout) == [("0.jpg", "2.jpg")]
        cosines.add(round(lsh.pairs(layout, options=INLINE)[0].cosine, 5))
    ((first, second, cosine),) = lsh.pairs(write_parquet(tmp_path / "a.parquet", PICTURES), options=INLINE)
    assert (first, second, {round(cosine, 5)}) == ("0", "2", cosines)


def test_pictures_are_known_by_any_case_of_suffix_or_else_by_content(tmp_path):
    files = {"_DSC1.JPG": PICTURES[0], "a.jpg?w=300": PICTURES[2]}
    assert pair_names(write_folder(tmp_path / "named", files)) == [("_DSC1.JPG", "a.jpg?w=300")]
    assert pair_names(write_folder(tmp_path / "bare", {"a": PICTURES[0], "b": PICTURES[2]})) == [("a", "b")]


def test_pictures_in_memory():
    image = landscape(1)
    given = [image, PICTURES[1], np.asarray(image), None, image.convert("CMYK")]
    assert lsh.duplicates(lsh.Pictures(given), options=INLINE) == {2: 0, 4: 0}
    frame = pd.DataFrame({"id": list("abcd"), "jpg": PICTURES})
    assert lsh.duplicates(frame, lsh.Settings(picture_field="jpg", keep="max:pixels"), INLINE) == {"a": "c"}
    with pytest.raises(InputError, match="a list of pictures"):
        lsh.pairs(lsh.Pictures(np.asarray(image)))


def test_a_clean_folder_has_the_kept_files_with_their_captions(cli):
    write_folder(cli.folder / "in" / "deep", FILES)
    assert cli("lsh", "in", "--emit", "unique").split() == [f"in/deep/{number}.jpg" for number in (0, 1, 3)]
    assert cli.rows("lsh", "in", "--emit", "marked")[2] == ["in/deep/2.jpg", "in/deep/0.jpg"]
    for _ in range(2):
        cli("lsh", "in", "--emit", "unique", "--keep", "max:pixels", "-o", "clean/")
    assert files_in_folder(cli.folder / "clean" / "deep") == without(0)
    assert "name a folder" in cli.refusal("lsh", "in", "--emit", "unique", "-o", "clean.zip")
    listed = lsh.search(cli.folder / "in", options=INLINE, emit="unique", output=cli.folder / "kept")
    assert any("paths were written" in note for note in listed.outcome.notes)
    cli.refusal("lsh", "in", "-o", "in/deep/0.txt")

    write_zip(cli.folder / "in.zip", FILES)
    cli("lsh", "in.zip", "--emit", "unique", "-o", "unzipped/")
    assert files_in_folder(cli.folder / "unzipped") == without(2)


def test_a_clean_tar_has_whole_samples(cli):
    long_named = {f"{'long' * 40}/{name}": content for name, content in FILES.items()}
    write_tar(cli.folder / "in" / "a.tar", FILES)
    write_tar(cli.folder / "in" / "b.tar.gz", long_named, "w:gz")
    cli("lsh", "in", "--emit", "unique", "-o", "clean/")
    assert list(files_in_tar(cli.folder / "clean" / "a.tar").items()) == list(without(2).items())
    assert files_in_tar(cli.folder / "clean" / "b.tar.gz") == {}
    assert cli.summary("lsh", "clean")["items"] == 3

    cli("lsh", "in", "--emit", "marked", "--id-field", "shard:row", "-o", "marked.tar")
    marked = files_in_tar(cli.folder / "marked.tar")
    assert marked.items() > {**FILES, **long_named}.items()
    assert [marked[f"{number}.duplicate_of"] for number in range(4)] == [b"", b"", b"in/a.tar:0", b""]
    assert "already" in cli.refusal("lsh", "marked.tar", "--emit", "marked", "-o", "again.tar")
    assert "not txt" in cli.refusal("lsh", "in", "--emit", "unique", "-o", "kept.txt")


def test_tars_with_the_same_names_cannot_become_one(tmp_path):
    tars = [write_tar(tmp_path / f"{number}.tar", {"0.jpg": PICTURES[number]}) for number in range(2)]
    with pytest.raises(InputError, match="only once"):
        lsh.search(tars, options=INLINE, emit="unique", output=tmp_path / "one.tar")


@pytest.mark.parametrize(
    ("keep", "dropped"), [("first", 2), ("longest", 0), ("min:pixels", 2), ("max:bytes", 0), ("max:score", 0)]
)
def test_which_picture_stays(tmp_path, keep, dropped):
    tar = write_tar(tmp_path / "a.tar", FILES)
    duplicates = lsh.duplicates(tar, lsh.Settings(keep=keep, id_field="url"), INLINE)
    assert duplicates == {f"http://h{dropped}.example/p": f"http://h{2 - dropped}.example/p"}


def test_parquet_keeps_its_rows_and_can_be_matched_with_a_folder(cli):
    path = write_parquet(cli.folder / "a.parquet", PICTURES, text=["same words"] * 4)
    cli(
        "lsh", path, "--picture-field", "image", "--emit", "unique", "--keep", "max:pixels", "-o", "b.parquet"
    )
    assert pq.read_table(cli.folder / "b.parquet").equals(pq.read_table(path)[1:])
    assert len(lsh.pairs(path, lsh.Settings(text_field="text"), INLINE)) == 6
    with pytest.raises(InputError, match="has both texts and pictures"):
        pair_names(path)

    folder = write_folder(cli.folder / "test", {"x.png": encoded(landscape(2), "PNG")})
    assert pair_names(folder, against=path) == [("x.png", "1")]
    assert pair_names(path, against=folder, picture_field="image") == [("1", "x.png")]
    with pytest.raises(InputError, match="cannot be compared"):
        pair_names(lsh.Texts(["some words"]), against=folder)
    with pytest.raises(InputError, match="does not hold the bytes"):
        pair_names(path, picture_field="text")


def test_a_sample_with_several_pictures_needs_an_option(tmp_path):
    mask = encoded(landscape(9), "PNG")
    files = {"0.jpg": PICTURES[0], "0.mask.png": mask, "1.jpg": PICTURES[1], "1.mask.png": mask}
    tar = write_tar(tmp_path / "a.tar", files)
    with pytest.raises(InputError, match="`picture_field` jpg"):
        pair_names(tar)
    assert pair_names(tar, picture_field="jpg") == []
    assert pair_names(tar, Options(workers=1, format="pictures")) == [("0.mask.png", "1.mask.png")]


def test_a_folder_of_pictures_and_texts_is_refused_until_an_option_chooses(tmp_path):
    texts = {"a.html": b"the very same words", "b.html": b"the very same words"}
    folder = write_folder(tmp_path / "site", {**texts, "a.jpg": PICTURES[0], "c.jpg": PICTURES[2]})
    for skip_bad in (False, True):
        with pytest.raises(InputError, match=r"both pictures.*`format` pictures"):
            pair_names(folder, Options(skip_bad=skip_bad))
    assert pair_names(folder, Options(workers=1, format="pictures")) == [("a.jpg", "c.jpg")]
    assert pair_names(folder, Options(workers=1, include="*.html")) == [("a.html", "b.html")]
    assert pair_names(folder, Options(workers=1, format="text", skip_bad=True)) == [("a.html", "b.html")]


def test_an_option_for_pictures_is_not_ignored(tmp_path):
    with pytest.raises(InputError, match="not a picture"):
        pair_names(write_folder(tmp_path / "texts", {"a.txt": b"words"}), Options(format="pictures"))
    with pytest.raises(InputError, match="need no field"):
        pair_names(write_folder(tmp_path / "pictures", FILES), picture_field="image")


def test_a_chart_among_shards_is_passed_over(tmp_path):
    shard = json.dumps({"text": "the very same words"}).encode() + b"\n"
    folder = write_folder(
        tmp_path, {"a.jsonl": shard, "b.jsonl": shard, "a.png": encoded(landscape(1), "PNG")}
    )
    assert pair_names(folder) == [("0", "1")]


def png_that_claims(width, height):
    png = encoded(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "damaged"), (PICTURES[1][:900], "damaged"), (png_that_claims(20_000, 20_000), "over the limit")],
    ids=["empty", "cut off", "huge"],
)
def test_a_picture_that_cannot_be_decoded_is_a_bad_record(tmp_path, content, cause):
    folder = write_folder(tmp_path, {**FILES, "1.jpg": content})
    with pytest.raises(InputError, match=f"1.jpg: the picture is {cause}.*skip_bad"):
        pair_names(folder)
    figures = lsh.search(folder, options=Options(workers=1, skip_bad=True)).outcome.figures
    assert (figures["items"], figures["skipped"], figures["pairs"]) == (3, 1, 1)


def test_a_tar_that_is_cut_off_is_refused(tmp_path):
    tar = write_tar(tmp_path / "a.tar", FILES)
    tar.write_bytes(tar.read_bytes()[: len(PICTURES[0]) + 3000])
    with pytest.raises(InputError, match="cut off"):
        pair_names(tar)


def test_blank_pictures_match_nothing():
    blanks = [
        Image.new("RGB", size, colour) for size, colour in [((1, 1), "red"), ((50, 9), "red"), ((9, 9), 0)]
    ]
    outcome = lsh.search(lsh.Pictures([*blanks, PICTURES[0]]), options=INLINE).outcome
    assert (outcome.figures["pairs"], outcome.figures["empty"]) == (0, 3)
    assert "flat colour" in outcome.notes[0]
    with pytest.raises(InputError, match="not blank"):
        lsh.pairs(lsh.Pictures(blanks), options=INLINE)


def test_tiff_and_heic_match_their_jpeg():
    import pillow_heif

    image = landscape(1)
    heic = io.BytesIO()
    pillow_heif.from_pillow(image).save(heic)
    pages = encoded(image, "TIFF", save_all=True, append_images=[landscape(2, (50, 90))] * 2)
    readings = Image.fromarray(np.asarray(image.convert("L"), np.uint16) * 3)
    sideways = encoded(image.rotate(90, expand=True), "TIFF", tiffinfo={0x0112: 6})
    given = [PICTURES[0], heic.getvalue(), pages, encoded(readings, "TIFF"), sideways]
    assert lsh.duplicates(lsh.Pictures(given), options=INLINE) == {1: 0, 2: 0, 3: 0, 4: 0}


def test_heic_without_its_extra_is_never_skipped(monkeypatch):
    monkeypatch.setattr(decoding, "_load_heic_decoder", lambda: False)
    with pytest.raises(InputError, match=r"dmtool\[heic\]"):
        lsh.pairs(
            lsh.Pictures([PICTURES[0], b"\0\0\0\x18ftypheic"]), options=Options(workers=1, skip_bad=True)
        )


@pytest.mark.parametrize("layout", ["folder", "a.parquet"])
def test_the_report_shows_both_pictures_of_a_pair(cli, layout):
    write_folder(cli.folder / "folder", {"<b>.jpg": PICTURES[0], "z.jpg": PICTURES[2]})
    write_parquet(cli.folder / "a.parquet", PICTURES, id=["<b>.jpg", "b", "c", "d"])
    cli("lsh", layout, "--report", "report.html")
    page = (cli.folder / "report.html").read_text()
    thumbnails = [base64.b64decode(text) for text in re.findall('base64,([^"]+)', page)]
    assert [Image.open(io.BytesIO(jpeg)).size for jpeg in thumbnails] == [(160, 120), (280, 210)]
    assert "&lt;b&gt;.jpg" in page


@pytest.mark.parametrize("write", [write_folder, write_tar])
def test_a_pictures_fields_come_from_the_json_of_its_own_name(tmp_path, write):
    others = {f"{number}.boxes.json": b'{"url": "boxes"}' for number in range(4)}
    source = write(tmp_path / "data", others | FILES)
    (pair,) = lsh.pairs(source, lsh.Settings(id_field="url"), INLINE)
    assert pair[:2] == ("http://h0.example/p", "http://h2.example/p")


@pytest.mark.parametrize("content", [b"", b"[1]", b'{"url'])
def test_a_first_json_without_fields_hides_no_columns(cli, content):
    write_folder(cli.folder / "data", {"!.jpg": encoded(landscape(7)), "!.json": content, **FILES})
    kept = cli("lsh", "data", "--emit", "unique", "--keep", "max:score").split()
    assert "data/2.jpg" in kept and "data/0.jpg" not in kept
