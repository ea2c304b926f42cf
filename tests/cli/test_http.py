"""Inputs on a web server of the tests' own, on 127.0.0.1."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.generate import write_videos
from tests.support import FIXTURES


class Handler(BaseHTTPRequestHandler):
    """Serves /MANNER/FILE in one of several manners.

    "ranges" serves ranges, and "whole" does not. "endless" also states no length. "flaky" and "broken" are like the
    first two, but hang up after a megabyte. A number is answered with that status.
    """

    def do_GET(self):
        _, manner, name = self.path.partition("?")[0].split("/")
        if manner.isdecimal():
            return self.send_error(int(manner))
        content = (self.server.folder / name).read_bytes()
        body = content
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")
        if wanted and manner in ("ranges", "flaky"):
            first = int(wanted[1])
            last = int(wanted[2] or len(content) - 1)
            body = content[first : last + 1]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(content)}")
        else:
            self.send_response(200)
        if manner != "endless":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if manner in ("flaky", "broken"):
            body = body[: 1 << 20]
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder = tmp_path_factory.mktemp("site")
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # A reader hangs up once it has enough.
        write_videos(server.folder / "videos.txt", 20_000)
        rows = np.random.default_rng(0).normal(size=(500, 3))
        np.save(server.folder / "rows.npy", rows)
        pq.write_table(pa.table({"v": rows.tolist()}), server.folder / "rows.parquet")
        for name in ("crawl.warc.gz", "clicks.txt.gz"):
            (server.folder / name).write_bytes((FIXTURES / name).read_bytes())
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def no_proxy(cli):
    cli.env["no_proxy"] = "127.0.0.1"


@pytest.mark.parametrize(
    "command",
    [
        "lsh {}/videos.txt",
        "kmeans fit {}/rows.npy -k 4",
        "kmeans fit {}/rows.parquet -k 4",
        "bandit replay {}/clicks.txt.gz",
        "imtrends hash {}/crawl.warc.gz",
    ],
)
@pytest.mark.slow
def test_an_address_gives_what_the_file_does(cli, server, command):
    expected = cli(*command.format(server.folder).split())
    for manner in ("ranges", "whole", "endless", "flaky"):
        assert cli(*command.format(f"{server.url}/{manner}").split()) == expected != ""


def test_a_refusal_is_not_a_missing_file(cli, server):
    assert "HTTP 403" in cli.refusal("lsh", f"{server.url}/403/videos.txt")
    assert "no such file" in cli.refusal("lsh", f"{server.url}/404/videos.txt").lower()


def test_a_download_that_breaks_off_is_no_shorter_input(cli, server):
    assert cli("lsh", f"{server.url}/broken/videos.txt", status=3) == ""


def test_the_input_may_be_an_address_before_against(cli, server):
    cli.write("a.txt", "a 1 2 3\n")
    cli.write("b.txt", "b 4 5 6\n")
    assert (
        cli.summary("lsh", f"{server.url}/ranges/videos.txt", "--against", "a.txt", "b.txt")["against_items"]
        == 2
    )


def test_a_password_and_a_signature_reach_no_file_and_no_message(cli, server):
    url = server.url.replace("//", "//ann:hunter2@") + "/{}/crawl.warc.gz?signature=hunter2"
    summary = cli.summary("imtrends", "hash", url.format("ranges"), "-o", "hashes.parquet")
    written = str(summary), cli.stderr, str(pq.read_table(cli.folder / "hashes.parquet").to_pydict())
    assert "hunter2" not in "".join(written) + cli.refusal("imtrends", "hash", url.format("403"))


def test_a_failing_server_is_not_damage(cli, server):
    cli("imtrends", "hash", f"{server.url}/503/crawl.warc.gz", "--skip-bad", status=3)
    assert "keeps failing" in cli.stderr
