"""Real signals, kills and full disks."""

import os
import resource
import signal
from contextlib import suppress

import psutil
import pytest

from tests.generate import write_videos
from tests.support import eventually, is_gone


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    path = tmp_path_factory.mktemp("videos") / "videos.txt"
    write_videos(path, 40_000)
    return path


def start_midway(cli, videos):
    """Start a run and return it with its workers, once its pool is up and it waits for the rest of its input."""
    process = cli.start("lsh", "-", "--workers", 2, "-o", "out.tsv")
    process.stdin.write(videos.read_bytes())
    process.stdin.flush()
    eventually(lambda: len(process.children()) == 2)
    return process, process.children()


def test_workers_and_start_method_change_no_byte(cli, videos):
    expected = cli("lsh", videos, "--workers", 1, "--bands", 16, "--rows", 16)
    assert cli("lsh", "-", "--workers", 3, "--bands", 16, "--rows", 16, stdin=videos.read_bytes()) == expected
    cli.env["DMTOOL_START_METHOD"] = "spawn"
    assert cli("lsh", videos, "--workers", 2, "--bands", 16, "--rows", 16) == expected


def test_a_killed_worker_changes_nothing(cli, videos):
    process, workers = start_midway(cli, videos)
    workers[0].kill()
    cli.wait(process)
    assert (cli.folder / "out.tsv").read_text() == cli("lsh", videos, "--workers", 1)


def test_workers_that_keep_dying_end_the_run(cli, videos):
    process = cli.start("lsh", videos, "--workers", 2, "--bands", 128, "--rows", 128)

    def kill_workers():
        with suppress(psutil.Error):
            for worker in process.children():
                worker.kill()
        return process.poll() is not None

    eventually(kill_workers)
    cli.wait(process, status=3)
    assert "signal 9" in cli.stderr


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_leaves_no_process_and_no_file(cli, videos, send, number, status):
    output = cli.write("out.tsv", "before")
    process, workers = start_midway(cli, videos)
    send(process.pid, number)
    cli.wait(process, status)
    assert all(map(is_gone, workers))
    assert output.read_text() == "before"


def test_workers_clean_up_after_a_killed_parent(cli, videos):
    process, workers = start_midway(cli, videos)
    process.kill()
    process.communicate()
    eventually(lambda: all(map(is_gone, workers)))
    assert not list(cli.scratch.iterdir())


def test_a_closed_pipe_ends_the_run_quietly(cli):
    process = cli.start("lsh", cli.write("same.txt", "".join(f"{n} a b\n" for n in range(20_000))))
    assert process.stdout.readline() == b"0\t1\t1.0\n"
    process.stdout.close()
    cli.wait(process, status=141)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_output_disk(cli, videos):
    cli("lsh", videos, "-o", "/dev/full", status=3)
    assert "/dev/full: No space left" in cli.stderr


def test_a_full_scratch_disk(cli, videos):
    cli(
        "lsh",
        videos,
        status=3,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)),
    )
    assert "scratch folder" in cli.stderr
