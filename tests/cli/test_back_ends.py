"""Every job on one worker, on the pool and on Dask: the same bytes, also through faults."""

import gzip
import json
import os
import resource
import shutil
import signal
import socket
from functools import partial

import numpy as np
import pytest
from distributed import Client, Future, Security

from dmtool.engine.start import start_engine
from dmtool.errors import InputError, RunError
from tests.cluster import Cluster
from tests.crawls import gzipped, record
from tests.engine import tasks
from tests.generate import customers, people, write_corpus, write_mixture, write_table
from tests.picture_sets import shapes, write_folder, write_tar
from tests.support import FIXTURES, MINILM, Cli, eventually

JOBS = {
    "lsh": ["lsh {0}/corpus.jsonl -o out/pairs", "lsh {0}/corpus.jsonl --exact --emit unique -o out/clean"],
    "lsh in production": [
        "lsh {0}/corpus.jsonl --index out/index --update --emit marked -o out/marked/",
        "lsh {0}/more.jsonl --index out/index --update --emit unique -o out/clean/",
        "lsh {0}/more.jsonl --against {0}/corpus.jsonl -o out/leaks",
    ],
    "records": [
        "lsh {0}/people.csv --text-field name,town --preset records -o out/pairs",
        "lsh {0}/people.csv --text-field name,town --preset records --emit marked -o out/marked.csv",
        "lsh {0}/people.csv --against {0}/others.csv --text-field name,town --preset records --emit links",
    ],
    "embeddings": [
        f"lsh {{0}}/short.jsonl --embed {MINILM} --threshold 0.5 -o out/pairs",
        f"kmeans fit {{0}}/short.jsonl --embed {MINILM} -k 3 -o out/centres",
    ],
    "pictures": [
        "lsh {0}/pictures.tar --emit unique --keep max:pixels -o out/clean.tar",
        "lsh {0}/pictures --against {0}/pictures.tar -o out/pairs",
        "svm train {0}/pictures -o out/model",
    ],
    "kmeans": ["kmeans fit {0}/rows.npy -k 150 -o out/centres --representatives out/rows"],
    "svm": [
        "svm train {0}/labelled.npy --kernel rbf --features 400 --test {0}/labelled.npy -o out/model",
        "svm train {0}/labelled.npy --solver sgd --epochs 3 -o out/linear",
        "svm train {0}/customers.csv --label-column churn --holdout 0.2 -o out/table",
        "svm train {0}/corpus.jsonl --labels {0}/labels.txt --text-column text --holdout 0.2 -o out/words",
        "svm train {0}/labelled.npy --columns 2-9 --time-column 10 --metric f1 --holdout 0.2 -o out/alarm",
    ],
    "bandit": [
        "bandit simulate --events 40000 -o out/log --best-policy out/best.py",
        "bandit tune out/log -o out/alphas",
        "bandit replay out/log --policy out/best.py,random",
    ],
    "imtrends": [
        "imtrends hash {0}/crawl.warc.gz -o hashes.parquet",
        "imtrends cluster hashes.parquet -o out/trends",
    ],
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Each is large enough for several tasks."""
    folder = tmp_path_factory.mktemp("data")
    write_corpus(folder / "corpus.jsonl", count=5000)
    write_corpus(folder / "more.jsonl", count=3000, changed=0.05)
    write_table(folder / "customers.csv", list(customers(2000)))
    (folder / "labels.txt").write_text("a\nb\nc\nd\n" * 1250)
    write_mixture(folder / "rows.npy", 32_000, 200, clusters=10)
    rows = np.load(folder / "rows.npy")
    np.save(folder / "labelled.npy", np.c_[rows[:, :50].sum(axis=1) > 0, rows])
    write_table(folder / "people.csv", people(30_000, seed=0))
    write_table(folder / "others.csv", people(9000, seed=1))
    short_texts = (
        json.dumps({"text": f"{person['name']} of {person['town']}"}) for person in people(900, seed=2)
    )
    (folder / "short.jsonl").write_text("\n".join(short_texts))
    pictures = shapes(300, seed=0)
    write_folder(folder / "pictures", pictures)
    write_tar(folder / "pictures.tar", pictures)
    filler = record("http://a.example/", os.urandom(4 << 20), Content_Type="video/mp4")
    (folder / "crawl.warc.gz").write_bytes(gzipped([filler], 0) + (FIXTURES / "crawl.warc.gz").read_bytes())
    return folder


def results(cli, job, data, *flags, **options):
    shutil.rmtree(out := cli.folder / "out", ignore_errors=True)
    out.mkdir()
    printed = [cli(*command.format(data).split(), *flags, **options) for command in JOBS[job]]
    return printed, {str(path): path.read_bytes() for path in out.rglob("*") if path.is_file()}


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
        patch.setattr("dmtool.engine.cluster.__file__", str(tmp_path / "engine/cluster.py"))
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
