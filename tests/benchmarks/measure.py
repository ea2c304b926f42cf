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
    baseline = None
    for entry in entries:
        seconds, memory = measure(entry)
        baseline = baseline or seconds
        cells = [
            entry.name,
            f"{seconds:.2f}",
            f"{seconds / baseline:.2f}×",
            f"{memory / 1e6:,.0f} MB",
            entry.quality(),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def measure(entry):
    """The median time and the highest memory. A first run that may have warmed caches is left out."""
    compiled = kernel_files()
    runs = [run_once(entry.command)]
    if 2 * runs[0][0] < SECONDS_FOR_REPEATS or kernel_files() != compiled:
        runs = [run_once(entry.command)]
        while len(runs) < REPEATS and (len(runs) + 1) * runs[0][0] < SECONDS_FOR_REPEATS:
            runs.append(run_once(entry.command))
    runs += [run_once(entry.command) for _ in range(entry.least_runs - len(runs))]
    return statistics.median(seconds for seconds, _ in runs), max(memory for _, memory in runs)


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
