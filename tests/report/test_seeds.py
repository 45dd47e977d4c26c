"""A bug that depends on the values fails other cases each night, and is no news for that."""

import random
from pathlib import Path

import pytest

from kernelproof.validation.session.clues import Clue, ClueKind

CASES = range(1, 161)


@pytest.fixture
def night(record, result, report):
    """The comparison and the gate's status. `bug` gives a failure's fields, or None."""

    def night(seed, bug, source="1", cases=CASES):
        results = []
        for length in cases:
            fields = bug(length, random.Random(f"{seed} {length}").random())
            results.append(result(length, seed=seed, **fields or {}))
        run = record(results, seed=seed, history="h", info={"sources": {"k.cl": source}})
        return run.comparison.partition("UTC: ")[2], report("h", "--fail-on=regression")[0]

    return night


def wrong(in_tail=False, outcome="mismatch"):
    return {
        "outcome": outcome,
        "clues": (Clue(ClueKind.REGION, "wrong only in the last element", in_tail),),
    }


def no_bug(length, value):
    return None


def common(length, value):
    return wrong() if value < 0.3 else None


def rare(length, value):
    return wrong() if value < 0.03 else None


def tail(length, value):
    return wrong(in_tail=True) if length % 8 == 7 else None


@pytest.mark.parametrize("bug", [common, rare])
def test_open_bug_is_still_failing(night, bug):
    night(1, bug)
    for seed in (2, 3):
        assert night(seed, bug) == ("no verdict changed", 0)
    assert "still failing" in Path("h/summary.md").read_text()


def test_open_bug_outlasts_an_edit_and_new_cases(night):
    night(1, common)
    assert night(2, common, source="2") == ("no verdict changed", 0)
    assert night(3, common, source="2", cases=range(101, 261)) == ("no verdict changed", 0)


@pytest.mark.parametrize(
    ("old", "added", "source"),
    [
        (no_bug, rare, "1"),
        (common, lambda length, value: length == 10 and wrong(outcome="crashed"), "1"),
        (common, lambda length, value: value < 0.8 and wrong(), "1"),
        (common, tail, "2"),
        (tail, lambda length, value: length == 16 and wrong(), "2"),
    ],
    ids=["uncovered", "another outcome", "more often", "other evidence", "one more case"],
)
def test_second_bug_is_newly_failing(night, old, added, source):
    night(2, old)
    changes, status = night(3, lambda *case: added(*case) or old(*case), source)
    assert "newly failing" in changes
    assert status == 1


def test_bug_that_takes_the_place_of_another_is_newly_failing(night):
    night(1, tail)
    assert night(2, lambda n, _: n % 8 == 3 and wrong(in_tail=True), "2") == ("20 newly failing", 1)


def test_open_hang_may_end_the_kernels_run_earlier(night):
    def hanging_at(last):
        return lambda n, _: n >= last and {"outcome": "timed_out" if n == last else "unavailable"}

    night(1, hanging_at(100))
    assert night(2, hanging_at(60)) == ("no verdict changed", 0)
    assert night(3, hanging_at(20), source="2")[1] == 1


def test_same_seed_is_compared_case_by_case(night):
    night(1, common)
    assert night(1, lambda length, value: value < 0.32 and wrong())[1] == 1


def test_only_a_change_fixes_a_rare_bug(night):
    night(1, rare)
    assert night(2, no_bug) == ("no verdict changed", 0)
    night(3, rare)
    assert night(4, no_bug, source="2")[0].endswith(" fixed")
