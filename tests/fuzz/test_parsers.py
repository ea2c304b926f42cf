"""The first cases of each fuzzer, as a quick and repeatable test."""

from random import Random

import pytest

from tests.fuzz import TARGETS, load_target


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.slow
def test_a_parser_gives_the_right_answer_or_refuses(name, tmp_path):
    target = load_target(name)
    for case in [*range(target.QUICK_CASES), *getattr(target, "ONCE_FAILED", ())]:
        try:
            target.check(Random(case), tmp_path)
        except Exception as error:
            error.add_note(f"Run it again with: python -m tests.fuzz {name} --case {case}")
            raise
