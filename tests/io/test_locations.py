"""The URLs of the files in a remote folder."""

from urllib.parse import urlsplit

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from dmtool.locations import list_url


class HostedFileSystem(MemoryFileSystem):
    """A store in memory whose paths leave out the host, as those of SFTP and HDFS do."""

    protocol = "hosted"

    @classmethod
    def _strip_protocol(cls, path):
        return urlsplit(path).path.rstrip("/")


@pytest.fixture
def hosted_files():
    fsspec.register_implementation("hosted", HostedFileSystem, clobber=True)
    store = HostedFileSystem()
    files = {"/top.csv": b"1", "/data/data1.csv": b"1"}
    store.pipe(files)
    yield
    store.rm(list(files))


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("hosted://node/data/", "hosted://node/data/data1.csv"),
        ("hosted://datanode/data", "hosted://datanode/data/data1.csv"),
        ("hosted://datanode/data/data*.csv", "hosted://datanode/data/data1.csv"),
        ("hosted://node/*.csv", "hosted://node/top.csv"),
    ],
)
def test_listed_files_keep_the_host(hosted_files, url, expected):
    assert list(list_url(url).values()) == [(expected, 1)]
