import random
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("before", "now", "change", "status"),
    [
        ("passed", "passed", "no verdict changed", 0),
        ("mismatch", "crashed", "no verdict changed", 0),
        ("mismatch", "known_failure", "no verdict changed", 0),
        ("unsupported", None, "no verdict changed", 0),
        (None, "passed", "no verdict changed", 0),
        ("mismatch", "passed", "1 fixed", 0),
        ("known_failure", "passed", "1 fixed", 0),
        ("passed", "mismatch", "1 newly failing", 1),
        (None, "mismatch", "1 newly failing", 1),
        ("passed", None, "1 no longer run", 1),
        ("passed", "unavailable", "1 no longer run", 1),
        ("mismatch", "unsupported", "1 no longer run", 1),
    ],
)
def test_only_regressions_fail(record, result, report, before, now, change, status):
    for seed, (folder, outcome) in enumerate({"before": before, "now": now}.items()):
        changing = [result(2, outcome, seed=seed)] if outcome else []
        record([result(1, seed=seed), *changing], seed=seed, report=folder)
    code, output = report("now", "--baseline=before", "--fail-on=regression")
    assert f"UTC: {change}\n" in output
    assert code == status


def test_checks_match_across_a_renamed_device_whose_driver_is_named(record, result):
    record([result(1)], driver="22.3", history="runs")
    record([result(1, "mismatch", device="Board II")], driver="23.1", history="runs")
    summary = Path("runs/summary.md").read_text()
    assert "UTC: 1 newly failing\n" in summary
    assert "`Board (22.3)` → `Board II (23.1)`" in summary


def test_previous_run_is_the_last_whole_one_of_the_tier(record, result):
    record([result(1), result(2)], tier="nightly", history="runs")
    record([result(1)], tier="nightly", problems=["cut"], history="runs")
    record([result(1)], tier="smoke", history="runs")
    night = record([result(1)], tier="nightly", history="runs")
    assert night.comparison.endswith("1 no longer run")
    assert "No failures, but 1 check no longer run" in Path("runs/index.html").read_text()


def test_run_of_a_dataset_is_no_baseline_for_the_tier(record, result, report):
    record([result(1)], history="h")
    record([result(2)], history="h", dataset=("own.csv",))
    record([result(1)], history="h")
    assert report("h", "--fail-on", "regression")[0] == 0


def test_shards_of_one_history_are_each_compared_with_themselves(record, result, report):
    for number in (1, 2, 2, 1):
        night = record([result(number)], shard=f"{number}/2", history="runs")
        assert "no longer run" not in night.comparison
    status, output = report("runs", "-o", "all", "--fail-on=regression")
    assert status == 0
    assert output.startswith("2 checks passed")


def test_cases_dropped_after_crashes_are_no_change(record, result):
    record([result(1, "crashed"), result(2, "unavailable")], history="runs")
    night = record([result(1, "unavailable"), result(2, "crashed")], history="runs")
    assert night.comparison.endswith("no verdict changed")


@pytest.mark.parametrize(("growth", "moved"), [(1, False), (2, True)])
def test_errors_move_toward_the_bound_only_beyond_chance(record, result, growth, moved):
    for seed, factor in enumerate([1, growth]):
        draw = random.Random(seed).uniform
        passes = [result(n, seed=seed, bound_used=factor * draw(0.1, 0.5)) for n in range(1, 200)]
        night = record(passes, seed=seed, history="runs")
    assert ("closer to the bound" in night.comparison) == moved


def test_machines_merge_into_one_matrix(record, result, report):
    for night, outcome in {"before": "passed", "now": "mismatch"}.items():
        record([result(1)], report=f"{night}/desk")
        record([result(1, outcome, device="GPU")], report=f"{night}/lab")
    status, output = report("now/lab", "now/desk", "now/lab", "--baseline=before", "-o", "all.md")
    assert status == 0
    assert "UTC: 1 newly failing\n" in output
    assert "| `elementwise` | 1 passed | **1 failed** |" in Path("all.md").read_text()


def test_shards_share_a_column_and_a_missing_one_is_no_pass(record, result, report):
    for number in (1, 2):
        record([result(number)], shard=f"{number}/2", report=f"shards/{number}")
    assert report("shards", "-o", "all", "--fail-on=failure")[0] == 0
    assert "| `elementwise` | 2 passed |" in Path("all/summary.md").read_text()
    status, output = report("shards/1", "-o", "all", "--fail-on=failure")
    assert status == 1
    assert "shard 2/2 is missing" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "no such folder"),
        (["a", "--baseline=nowhere"], "no such folder"),
        (["a", "b"], "say with -o"),
        (["a", "--fail-on=regression"], "needs a --baseline"),
        (["a", "--fail-on=regresion"], "did you mean"),
        (["a", "-o", "a/run.json/x"], "cannot write"),
    ],
)
def test_bad_usage_exits_with_2(record, result, report, arguments, message):
    for folder in "ab":
        record([result(1)], report=folder)
    status, output = report(*arguments)
    assert status == 2
    assert message in output
