"""Every job on one worker, on the pool and on Dask: the same bytes, also through faults."""

import gzip
import os
import resource
import signal
import socket
from functools import partial

import pytest
from distributed import Client, Future, Security

from dmtool.engine.start import start_engine
from dmtool.errors import InputError, RunError
from tests.cluster import Cluster
from tests.engine import tasks
from tests.every_job import JOBS, results
from tests.support import FIXTURES, Cli, eventually

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("job", JOBS)
def test_every_back_end_gives_the_same_bytes_even_if_a_worker_dies_in_each_phase(
    cli, cluster, data, job, request
):
    if job == "embeddings":
        request.getfixturevalue("minilm")
    expected = results(cli, job, data, "--workers", 1, module="dmtool")
    for flags in (["--workers", 2], ["--scheduler", cluster.address]):
        assert results(cli, job, data, *flags) == expected
        assert results(cli, job, data, *flags, module="tests.killing") == expected
        deaths = list(cli.folder.glob("killed-*"))
        assert len(deaths) >= 3
        for marker in deaths:
            marker.unlink()


@pytest.fixture
def fails(cli):
    """Checks that the previous output is intact. `cli` checks that no scratch file is left."""
    output = cli.write("out", "before")

    def fails(status, message, *arguments, **options):
        cli("lsh", *arguments, "-o", output, status=status, **options)
        assert message in cli.stderr and cli.stderr.count("\n") <= 2
        assert output.read_text() == "before"

    return fails


@pytest.mark.parametrize("is_open", [False, True])
def test_an_unreachable_scheduler(fails, is_open):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        if is_open:
            unused.listen()
        fails(
            3,
            "cannot reach the scheduler",
            FIXTURES / "videos.txt",
            "--scheduler",
            f"tcp://127.0.0.1:{unused.getsockname()[1]}",
        )


def test_a_dying_scheduler(cli, data, tmp_path_factory):
    output = cli.write("out", "before")
    with Cluster(tmp_path_factory.mktemp("dying")) as cluster:
        process = cli.start(
            "lsh",
            data / "corpus.jsonl",
            "--bands",
            128,
            "--rows",
            128,
            "--scheduler",
            cluster.address,
            "-o",
            output,
        )
        eventually(lambda: len(list(cli.scratch.glob("dmtool-*/*"))) > 1)
        cluster.scheduler.kill()
        cli.wait(process, status=3)
    assert "lost the scheduler" in cli.stderr and output.read_text() == "before"


def test_a_missing_extra(cli, fails):
    cli.write("sitecustomize.py", "import sys; sys.modules['distributed'] = None")
    cli.env["PYTHONPATH"] = str(cli.folder)
    fails(2, "dmtool[cluster]", FIXTURES / "videos.txt", "--scheduler", "tcp://127.0.0.1:1")


def test_a_cut_off_input_and_full_disks(cli, fails, cluster, data):
    corpus, on_dask = data / "corpus.jsonl", ("--scheduler", cluster.address)
    fails(
        2, "the file is cut off", cli.write("cut.gz", gzip.compress(corpus.read_bytes(), 1)[:-999]), *on_dask
    )
    cli("lsh", corpus, *on_dask, "-o", "/dev/full", status=3)
    assert "No space left" in cli.stderr
    with Client(cluster.address, set_as_default=False) as client:
        limit = partial(client.run, resource.setrlimit, resource.RLIMIT_FSIZE)
        limit((100_000, resource.RLIM_INFINITY))
        try:
            fails(3, "scratch folder", corpus, *on_dask)
        finally:
            limit((resource.RLIM_INFINITY,) * 2)


def test_workers_that_differ_from_the_client_are_refused_before_any_work(cluster, monkeypatch, tmp_path):
    def connect(**options):
        with start_engine(scheduler=cluster.address, **options):
            pytest.fail("it connected")

    with (
        monkeypatch.context() as patch,
        pytest.raises(InputError, match=r"has dmtool .*, and this is dmtool 9"),
    ):
        patch.setattr("dmtool.engine.cluster.__version__", "9")
        connect()
    with monkeypatch.context() as patch, pytest.raises(InputError, match="another build"):
        patch.setattr("dmtool.engine.build.__file__", str(tmp_path / "engine/cluster.py"))
        connect()
    monkeypatch.chdir(tmp_path)  # So /proc/self/cwd is a path that workers see differently.
    (tmp_path / "own").mkdir()
    with pytest.raises(InputError, match="cannot use the scratch folder"):
        connect(scratch="/proc/self/cwd/own")
    with pytest.raises(InputError, match="cannot see /proc/self/cwd/own"):
        connect(inputs=["/proc/self/cwd/own"])
    assert not list((tmp_path / "own").iterdir())


def test_a_task_that_keeps_killing_workers_ends_the_run(cluster):
    with (
        start_engine(scheduler=cluster.address) as engine,
        pytest.raises(RunError, match="killed its worker 4 times"),
    ):
        list(engine.map(tasks.always_die_at_three, [3]))


def test_a_finished_task_never_runs_again_behind_the_jobs_back(cluster, tmp_path, monkeypatch):
    """Dask recomputes what a dead worker held, and by then the job may have changed the task's files."""
    held, result = [], Future.result

    def holding(future, timeout):
        held.append(Future(future.key, future.client))
        return result(future, timeout)

    monkeypatch.setattr(Future, "result", holding)
    with start_engine(scheduler=cluster.address) as engine:
        (worker,) = engine.map(partial(tasks.leave_mark, tmp_path), [0])
        os.kill(worker, signal.SIGKILL)
        eventually(lambda: held[0].status != "finished" or worker not in engine.map(tasks.own_pid, range(9)))
        result(held[0], 60)
    assert (tmp_path / "mark-0").read_text() == "x"


def test_a_cluster_without_workers_ends_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr("dmtool.engine.cluster.SECONDS_WITHOUT_WORKERS", 0.5)
    with (
        Cluster(tmp_path, workers=0) as cluster,
        pytest.raises(RunError, match="no workers"),
        start_engine(scheduler=cluster.address),
    ):
        pass


def test_tls_through_dasks_own_configuration(tmp_path):
    security, cli = Security.temporary(), Cli(tmp_path)
    both = str(cli.write("tls.pem", security.tls_client_key + security.tls_client_cert))
    env = {
        f"DASK_DISTRIBUTED__COMM__TLS__{key}": both
        for key in ("CA_FILE", "CLIENT__CERT", "WORKER__CERT", "SCHEDULER__CERT")
    }
    with Cluster(tmp_path, workers=1, protocol="tls", env=env) as cluster:
        assert cluster.address.startswith("tls://")
        assert "TLS" in cli.refusal("lsh", FIXTURES / "videos.txt", "--scheduler", cluster.address)
        cli.env |= env
        assert cli("lsh", FIXTURES / "videos.txt", "--scheduler", cluster.address) == cli(
            "lsh", FIXTURES / "videos.txt"
        )
