"""The rules of every command, shown on lsh."""

import bz2
import gzip
import importlib
import lzma
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

import dmtool
from dmtool.io.compression import CODECS
from tests.support import FIXTURES

VIDEOS = FIXTURES / "videos.txt"
PACKERS = {".gz": gzip, ".bz2": bz2, ".xz": lzma, ".zst": importlib.import_module(CODECS[".zst"].module)}


def test_version_and_completion(cli):
    assert cli("--version") == f"dmtool {dmtool.__version__}\n"
    cli.env |= {"_DMTOOL_COMPLETE": "complete_bash", "COMP_WORDS": "dmtool lsh --thr", "COMP_CWORD": "2"}
    assert cli() == "--threshold\n"


def test_help_loads_no_heavy_library():
    script = "import sys, dmtool.cli.app; print(*sys.modules)"
    assert not {"numpy", "numba", "matplotlib"} & set(
        subprocess.check_output([sys.executable, "-c", script], text=True).split()
    )


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_input_and_output(cli, suffix):
    packer, text, expected = PACKERS[suffix], VIDEOS.read_bytes(), cli("lsh", VIDEOS)
    packed = packer.compress(text[:5000]) + packer.compress(text[5000:])
    assert cli("lsh", "-", stdin=packed) == expected
    cli("lsh", cli.write(f"in{suffix}", packed), "-o", f"out{suffix}")
    assert packer.decompress((cli.folder / f"out{suffix}").read_bytes()).decode() == expected
    assert f"cut{suffix}: the file is cut off" in cli.refusal("lsh", cli.write(f"cut{suffix}", packed[:-20]))


def test_a_pipe_works_wherever_a_file_does(cli):
    command = (
        f"{sys.executable} -m dmtool lsh <(cat {VIDEOS}) --truth <(cat {FIXTURES}/duplicates.txt) -o >(cat)"
    )
    output = subprocess.check_output(["bash", "-c", f"{command} --require f1==1"], env=cli.env, text=True)
    assert output == cli("lsh", VIDEOS)


def test_other_encodings_must_be_named(cli):
    path = cli.write("wide.txt", "é 1\nü 1\n".encode("utf-16"))
    assert "--encoding" in cli.refusal("lsh", path)
    assert cli("lsh", path, "--encoding", "utf-16") == "é\tü\t1.0\n"
    assert "no such text encoding" in cli.refusal("lsh", path, "--encoding", "hex")


def test_bad_records_stop_the_run_or_are_counted(cli):
    cli.write("in.txt", b"a 1\n\xff 1\nb 1\n")
    assert "in.txt, line 2: undecodable" in cli.refusal("lsh", "in.txt")
    assert "line 2: undecodable" in cli.refusal("lsh", "in.txt", "--encoding", "ascii")
    summary = cli.summary("lsh", "in.txt", "--skip-bad")
    assert (summary["skipped"], summary["pairs"]) == (1, 1)


def test_requirements(cli):
    cli("lsh", VIDEOS, "--require", "items==300", "--require", " pairs >= 1e1 ", "--quiet")
    assert cli.stderr == ""
    cli("lsh", VIDEOS, "--require", "pairs==0", "-o", "pairs.tsv", status=1)
    assert "pairs is 15" in cli.stderr
    assert (cli.folder / "pairs.tsv").read_text()
    assert "KEY OP NUMBER" in cli.refusal("lsh", VIDEOS, "--require", "pairs==len('x')")


def test_an_unknown_key_is_refused_before_any_input_is_read(cli):
    process = cli.start("lsh", "-", "--require", "f1>0")
    assert process.wait(60) == 2
    assert "unknown key 'f1'" in process.communicate()[1].decode()


def test_a_failed_run_keeps_the_previous_file_and_a_good_one_its_mode(cli):
    output = cli.write("out.tsv", "before")
    output.chmod(0o600)
    cli.refusal("lsh", "-", "-o", output, "--summary", "summary.json", stdin=b"a 1\na 2\n")
    assert output.read_text() == "before"
    assert not (cli.folder / "summary.json").exists()
    cli("lsh", VIDEOS, "-o", output)
    assert output.stat().st_mode & 0o777 == 0o600


def test_an_output_that_is_an_input_is_refused(cli):
    path = cli.write("in.txt", "a 1\n")
    (cli.folder / "link.txt").symlink_to(path)
    assert "also an input" in cli.refusal("lsh", path, "--summary", "link.txt")
    assert "also another output" in cli.refusal("lsh", path, "-o", "x", "--report", "./x")
    with path.open() as file:
        cli.wait(cli.start("lsh", "-", "-o", path, stdin=file), status=2)
    assert path.read_text() == "a 1\n"


def test_missing_paths_are_named(cli):
    assert "nothing.txt: no such file" in cli.refusal("lsh", "nothing.txt")
    assert "cannot write no/out.tsv" in cli.refusal("lsh", VIDEOS, "-o", "no/out.tsv")


def test_the_report_needs_nothing_outside_itself(cli):
    cli("lsh", VIDEOS, "--report", "report.html")
    page = (cli.folder / "report.html").read_text()
    assert page.count("<svg") >= 2
    assert not re.search(r'<script|<link|src=|href="[^#]', page)


def test_progress_shows_on_a_terminal_only(cli):
    screen, terminal = pty.openpty()
    cli.env["TERM"] = "xterm"
    process = cli.start("lsh", VIDEOS, stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while block := os.read(screen, 4096):
            shown += block
    cli.wait(process)
    assert b"Signing" in shown
    cli("lsh", VIDEOS)
    assert "Signing" not in cli.stderr


def test_a_wildcard_that_the_shell_has_left_is_expanded(cli):
    for name, text in {"a1.txt": "A 1 2", "a2.txt": "B 1 2", "a[1].txt": "C 1 2"}.items():
        cli.write(name, text)
    assert cli.rows("lsh", "a?.txt", "--against", "a[[]*.txt") == [["A", "C", "1.0"], ["B", "C", "1.0"]]
    assert cli.summary("lsh", "a[1].txt", "a1.txt")["pairs"] == 1
    assert "no such file" in cli.refusal("lsh", "b*.txt")
