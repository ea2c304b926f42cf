import os
import resource
import sys

os.environ["NUMBA_BOUNDSCHECK"] = "1"  # Kernels in this process check every index. The CLI's run as shipped.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Some tests import ONNX Runtime themselves.

import pytest
from hypothesis import HealthCheck, settings

from dmtool.engine.pool import trust_own_threads
from dmtool.engine.start import start_engine
from dmtool.errors import InputError, RunError
from dmtool.features.embedding.files import download
from tests.cluster import Cluster
from tests.every_job import write_data
from tests.s3 import running_store
from tests.support import MINILM, SHARED, Cli

# This is the usual limit on macOS. Every test, and every process that one starts, must keep within it.
OPEN_FILES = 256
resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

# The threads of Dask's client outlive their tests. How later tests start their workers must not depend on that.
trust_own_threads()

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)


@pytest.fixture
def inline():
    with start_engine(1) as engine:
        yield engine
        engine.checks.clear()  # A test may write one path again and again.


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real data sets are not beside the checkout, in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def minilm():
    """The folder of a real embedding model, which is downloaded once."""
    try:
        return download(MINILM, None)
    except (InputError, RunError) as error:
        if os.environ.get("DMTOOL_NEEDS_MODEL"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """The folder of inputs for `tests.every_job`."""
    return write_data(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def s3():
    with running_store() as store:
        yield store


@pytest.fixture(autouse=True)
def forgetting_stores():
    """A process that has talked to a store no longer forks its workers, which would slow all the later tests."""
    yield
    if "s3fs" in sys.modules:
        sys.modules["s3fs"].S3FileSystem.clear_instance_cache()
        sys.modules["fsspec.asyn"].reset_lock()


@pytest.fixture
def small_splits(monkeypatch):
    monkeypatch.setattr("dmtool.io.formats.text.SPLIT_BYTES", 200)
    monkeypatch.setattr("dmtool.io.formats.text.PROBE_BYTES", 64)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running
