"""Under a cap on memory, input at each stated limit runs, and input past it is refused by name."""

import gzip
import io
import resource
import sys
from functools import partial

import pytest
from PIL import Image

from dmtool.io.formats.text import MAX_LINE_BYTES
from dmtool.io.schema import MAX_COLUMNS
from tests.support import FIXTURES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps private memory")
CAP = 2 << 30


@pytest.fixture
def capped(cli):
    def capped(*arguments, **options):
        cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (CAP, CAP))
        return cli(*arguments, preexec_fn=cap, **options) + cli.stderr

    return capped


@pytest.mark.slow
def test_line_length(cli, capped):
    line = b" " + b" ".join(b"word%d" % number for number in range(100_000))
    longest = b"a" + (line * (MAX_LINE_BYTES // len(line) + 1))[: MAX_LINE_BYTES - 2]
    assert "items=1 " in capped("lsh", cli.write("long.txt", longest + b"\n"), "--format", "text")
    endless = cli.write("long.txt", gzip.compress(b"1 " * (8 << 20), 1) * 500)
    for command in (["lsh"], ["kmeans", "fit", "-k", 1], ["bandit", "replay"]):
        assert "limit of 128 MiB" in capped(*command, endless, status=2)


@pytest.mark.slow
def test_columns(cli, capped):
    def table(columns):
        return cli.write(
            "wide.txt", "".join(" ".join([cell] * columns) + "\n" for cell in ("0.5", "1.5", "3.5"))
        )

    assert f"dimensions={MAX_COLUMNS} " in capped(
        "kmeans", "fit", table(MAX_COLUMNS), "-k", 2, "-o", "centres.npy"
    )
    assert "over the limit of 1,000,000" in capped("kmeans", "fit", table(MAX_COLUMNS + 1), "-k", 2, status=2)


def test_signature(capped):
    assert "items=300 " in capped("lsh", FIXTURES / "videos.txt", "--bands", 16384, "--rows", 1)
    assert "limit of 16,384" in capped(
        "lsh", FIXTURES / "videos.txt", "--bands", 10**9, "--rows", 10**9, status=2
    )


@pytest.mark.slow
def test_features(capped):
    train = "svm", "train", FIXTURES / "train.txt", "-o", "model.npz", "--kernel", "rbf", "--epochs", 2
    assert "features=100000 " in capped(*train, "--map", "fourier", "--features", 100_000).replace("\n", " ")
    assert "from 1 to 100,000" in capped(*train, "--map", "fourier", "--features", 100_001, status=2)
    assert "from 1 to 20,000" in capped(*train, "--features", 20_001, status=2)


@pytest.mark.parametrize(
    "options", [{"lossless": True}, {}, {"icc_profile": b"any"}], ids=["VP8L", "VP8", "VP8X"]
)
@pytest.mark.slow
def test_a_picture_that_does_not_fit_is_not_called_damaged(cli, options):
    picture = io.BytesIO()
    Image.new("RGB", (9000, 7000), "red").save(picture, "WEBP", method=0, **options)
    cli.write("pictures/large.webp", picture.getvalue())
    cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (500 << 20, 500 << 20))
    command = "imtrends", "hash", "pictures", "-o", "hashes.parquet"
    cli(*command, status=3, preexec_fn=cap)
    assert "out of memory" in cli.stderr
    assert "dropped 1 as too_many_pixels" in cli.refusal(*command, "--max-pixels", 60_000_000, preexec_fn=cap)
