"""What a release stored still opens, and gives the answers that the release gave."""

import json
import shutil

import pytest

from tests.support import FIXTURES

RELEASES = sorted((FIXTURES / "released").iterdir())
ANSWERS = {
    f"{release.name} {command}": (release, command, printed)
    for release in RELEASES
    for command, printed in json.loads((release / "answers.json").read_text()).items()
}


def cells(printed):
    return [
        float(cell) if cell.lstrip("-")[:1].isdigit() and "." in cell else cell for cell in printed.split()
    ]


@pytest.mark.parametrize("case", ANSWERS)
def test_a_stored_file_gives_the_same_answers(cli, case):
    release, command, printed = ANSWERS[case]
    words = [release / word if (release / word).exists() else word for word in command.split()]
    words += ["--seed", 0] * ("recommend" in words)
    if "search" in words:  # The release printed the cluster's URL, and not that of the member that matched.
        assert [row[:-1] for row in cli.rows(*words)] == [
            line.split("\t")[:-1] for line in printed.splitlines()
        ]
        return
    # Sums in float32 differ a little between processors.
    assert cells(cli(*words)) == pytest.approx(cells(printed), abs=1e-4)


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_a_stored_table_of_hashes_rebuilds_a_stored_folder(cli, release):
    shutil.copytree(release / "trends", cli.folder / "trends")
    cli("imtrends", "cluster", release / "hashes.parquet", "-o", "trends", "--method", "radius")
    assert cli("imtrends", "top", "trends") == cli("imtrends", "top", release / "trends") != ""
    assert len(list((cli.folder / "trends").rglob("*.jpg"))) >= len(list(release.rglob("*.jpg")))


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_a_stored_policy_goes_on_learning(cli, release):
    for policy in release.glob("bandit-*.npz"):
        summary = cli.summary("bandit", "update", policy, FIXTURES / "clicks.txt.gz", "-o", "new.npz")
        assert summary["events"] == 4000
