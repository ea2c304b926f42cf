"""Times whole processes, and watches their memory."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from dmtool.kernels.cache import writable_folder

PEERS = Path(__file__).parent / "peers"
ROOT = PEERS.parents[2]
PRINTED = "printed.txt"  # What the last program wrote to standard output.
REPEATS = 5
SECONDS_FOR_REPEATS = 30


@dataclass
class Entry:
    name: str
    command: list[str]
    quality: Callable[[], str] = str
    is_peer: bool = False
    least_runs: int = 1


def dmtool(name, arguments, quality=str):
    return Entry(name, [sys.executable, "-m", "dmtool", *arguments.split(), "--quiet"], quality)


def probed(arguments):
    return [sys.executable, "-m", "tests.probe", *arguments.split(), "--quiet"]


def serial_share():
    return f"serial share {json.loads(Path('probe.json').read_text())['serial_share']:.1%}"


def peer(name, arguments, quality=str):
    script, *rest = arguments.split()
    return Entry(name, [sys.executable, str(PEERS / script), *rest], quality, is_peer=True)


def generated(name, write):
    """Makes an input once."""
    if not os.path.exists(name):
        write(f"unfinished-{name}")
        os.rename(f"unfinished-{name}", name)
        os.sync()
    for path in Path(name).iterdir() if os.path.isdir(name) else [name]:
        with open(path, "rb") as file:  # Into the page cache.
            while file.read(1 << 24):
                pass
    return name


def table(entries):
    """Times are also given as multiples of the first entry's."""
    lines = [
        "| Program | Seconds | Time ratio | Private memory | Quality |",
        "| --- | --: | --: | --: | --- |",
    ]
    runs, qualities = measure(entries)
    medians = [statistics.median(seconds for seconds, _ in of_entry) for of_entry in runs]
    for entry, of_entry, seconds, quality in zip(entries, runs, medians, qualities, strict=True):
        memory = max(memory for _, memory in of_entry)
        cells = [
            entry.name,
            f"{seconds:.2f}",
            f"{seconds / medians[0]:.2f}×",
            f"{memory / 1e6:,.0f} MB",
            quality,
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def measure(entries):
    """Each entry's times and memories, and its quality. They take turns, since a shared machine's speed drifts."""
    runs = []
    qualities = []
    for entry in entries:
        compiled = kernel_files()
        first = run_once(entry.command)
        qualities.append(entry.quality())
        is_warm_up = 2 * first[0] < SECONDS_FOR_REPEATS or kernel_files() != compiled
        runs.append([] if is_warm_up else [first])

    def needs_more(entry, done):
        has_time = done and len(done) < REPEATS and (len(done) + 1) * done[0][0] < SECONDS_FOR_REPEATS
        return has_time or len(done) < entry.least_runs

    while waiting := [
        (entry, done) for entry, done in zip(entries, runs, strict=True) if needs_more(entry, done)
    ]:
        for entry, done in waiting:
            done.append(run_once(entry.command))
    return runs, qualities


def kernel_files():
    return {path: path.stat().st_mtime for path in writable_folder().glob("*.kernel")}


def run_once(command):
    for output in Path().glob("clean*"):  # Freeing the last run's output is no part of the job.
        shutil.rmtree(output) if output.is_dir() else output.unlink()
    started, peaks, ended = time.perf_counter(), [0], threading.Event()
    with (
        open(PRINTED, "w") as printed,
        subprocess.Popen(command, env=environment(), stdout=printed) as process,
    ):
        watcher = threading.Thread(target=watch_memory, args=(psutil.Process(process.pid), peaks, ended))
        watcher.start()
    seconds = time.perf_counter() - started
    ended.set()
    watcher.join()
    if process.returncode:
        sys.exit(f"failed: {' '.join(command)}")
    return seconds, max(peaks)


def watch_memory(process, peaks, ended):
    """Resident memory that no file backs. Pages shared since a fork count once a process."""
    family = [process]
    while not ended.wait(0.02):  # Looking more often would take time from a program that uses every core.
        peaks.append(0)
        with suppress(psutil.Error):
            if len(peaks) % 5 == 0:
                family = [process, *process.children(recursive=True)]
            peaks[-1] = sum(info.rss - info.shared for info in map(psutil.Process.memory_info, family))


def environment():
    """Gives every program its best BLAS kernel: faiss's own OpenBLAS knows no recent processor."""
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("OPENBLAS_", "PYTHONDONTWRITE"))}
    features = Path("/proc/cpuinfo").read_text()
    if "avx2" in features:
        variables["OPENBLAS_CORETYPE"] = "SkylakeX" if "avx512f" in features else "Haswell"
    return variables | {"PYTHONPATH": str(ROOT)}
