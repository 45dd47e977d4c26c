import random
from pathlib import Path

import pytest

from kernelproof.validation.report.stored import Device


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


def test_new_kernel_that_declines_all_its_cases_is_a_regression(record, result, report):
    record([result(1)], history="h")
    record([result(1), result(1, "unsupported", kernel="new", skip="declined")], history="h")
    assert report("h", "--fail-on=regression")[0] == 1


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


def summary():
    return Path("h/summary.md").read_text()


@pytest.mark.parametrize(
    ("backend", "device", "tonight", "status"),
    [
        ("simd:avx512", {}, {"processor": "B", "beyond_processor": ["simd:avx512"]}, 0),
        ("simd:avx512", {}, {"processor": "A", "beyond_processor": []}, 1),
        ("simd:avx2", {}, {"processor": "B", "beyond_processor": ["simd:avx512"]}, 1),
        ("opencl:pocl", {}, {"processor": "B", "beyond_processor": ["simd:avx512"]}, 1),
        ("torch:cuda", {"is_gpu": True}, {"processor": "B", "beyond_processor": []}, 0),
        ("torch:cuda", {"is_gpu": True}, {"processor": "A", "beyond_processor": []}, 1),
    ],
)
def test_other_hardware_is_no_regression_but_a_lost_driver_is(
    record, result, report, backend, device, tonight, status
):
    devices = [Device(backend, "Board", "1.0", **device)]
    before = [result(1, backend="numpy"), result(2, backend=backend), result(3, backend=backend)]
    record(before, history="h", info={"processor": "A", "beyond_processor": [], "devices": devices})
    record(
        [before[0], result(2, "unavailable", backend=backend, device="")], history="h", info=tonight
    )
    assert report("h", "--fail-on=regression")[0] == status
    assert ("2 no longer run" if status else "2 not run on this hardware") in summary()


@pytest.mark.parametrize(
    ("processor", "source", "status"), [("B", "1", 0), ("A", "1", 1), ("B", "2", 1)]
)
def test_feature_that_another_device_lacks(record, result, report, processor, source, status):
    record([result(1), result(2)], history="h", info={"processor": "A", "sources": {"k.py": "1"}})
    tonight = [result(1, device="Other"), result(2, "unsupported", device="Other")]
    record(tonight, history="h", info={"processor": processor, "sources": {"k.py": source}})
    assert report("h", "--fail-on=regression")[0] == status


@pytest.mark.parametrize(
    ("second", "change"),
    [
        ({}, "no verdict changed"),
        ({"kernel": "other"}, "1 no longer run"),
        ({"backend": "gles"}, "1 no longer run"),
        ({"dtype": "F16"}, "1 no longer run"),
    ],
)
def test_cases_may_be_replaced_while_the_kernel_runs_on(record, result, second, change):
    record([result(1, "mismatch"), result(2, **second)], history="h")
    assert record([result(3)], history="h").comparison.endswith(change)
    assert "1 of them failing, made way for other cases" in summary()
    assert "Every check that ran then" not in Path("h/index.html").read_text()


def test_cases_may_go_with_an_edit_but_not_turn_unsupported(record, result):
    record([result(1), result(2), result(3)], history="h", info={"sources": {"k.cl": "1"}})
    tonight = [result(1), result(2, "unsupported", kernel="")]
    night = record(tonight, history="h", info={"sources": {"k.cl": "2"}})
    assert night.comparison.endswith("UTC: 1 no longer run")


def test_machine_that_is_lost_is_not_taken_for_replaced_cases(record, result, report):
    for machine in ("desk", "lab"):
        record([result(1)], report=f"before/{machine}", info={"host": machine})
    record([result(2)], report="now", info={"host": "desk"})
    assert report("now", "--baseline=before", "--fail-on=regression")[0] == 1


@pytest.mark.parametrize("file", ["index.html", "summary.md"])
def test_every_changed_source_is_named(record, result, file):
    headers = [f"part{n}.h" for n in range(12)]
    for digest, only in (("1", "removed.c"), ("2", "added.c")):
        sources = {"k.py": "0", only: "9", **dict.fromkeys(["k.cl", *headers], digest)}
        record([result(1)], history="h", info={"sources": sources})
    changes = Path("h", file).read_text().partition('id="matrix"')[0]
    assert all(name in changes for name in ["k.cl", "removed.c", "added.c", *headers])
    assert "k.py" not in changes


def test_baseline_that_lists_only_its_given_files(record, result):
    record([result(1)], history="h", info={"folder": "", "sources": {"./k.py": "1"}})
    record([result(1)], history="h", info={"sources": {"k.py": "1", "k.cl": "2"}})
    assert "Source files that changed" not in summary()
    assert "no record of 1 source file" in summary()
    assert "None changed" not in Path("h/index.html").read_text()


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
