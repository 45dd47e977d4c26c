"""A kernel that has its shapes compiled in gets few builds, which still find its faults."""

import os

import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime import progress
from kernelproof.validation.builds import builders, schedule

ADD = kp.Source(
    """
    void add(const float *a, const float *b, float *out) {
        for (long i = 0; i < SIZE; i++) out[i] = a[i] + b[i] + (SIZE % 4 == WRONG_REST);
    }
    """,
    "add.c",
)
MOST = 10


@pytest.fixture(autouse=True)
def _few_builds(monkeypatch, available):
    available("simd:avx2")
    monkeypatch.setitem(schedule._ALLOWANCES, "smoke", (MOST, 0))
    monkeypatch.setattr(schedule, "_MANY_BUILDS", 8)
    monkeypatch.setattr(builders, "xdist_workers", lambda: 1)  # others would share the cores


def adding(wrong_rest=4, log=os.devnull):
    @kp.kernel(kp.Elementwise, backend="simd:avx2", when={"kind": "add"}, broadcast=False)
    def add(device, op, a, b, out):
        defines = {"SIZE": out.size, "WRONG_REST": wrong_rest}
        device.launch(ADD, "add", args=[a, b, out], defines=defines)
        with open(log, "a") as file:  # noqa: PTH123
            file.write(f"{os.getpid()}\n" * bool(out.read().any()))

    return add


def sizes(results, outcome):
    return {kp.Case.parse(r.case).outputs[0].size for r in results if r.outcome == outcome}


def test_few_builds_are_chosen_alike_on_any_number_of_cores(monkeypatch, tmp_path):
    runs = []
    for cores in (1, 3):
        monkeypatch.setattr(builders, "cores", lambda cores=cores: cores)
        runs.append(kp.check(adding(log=tmp_path / f"on {cores}"), tier="smoke"))
        processes = set((tmp_path / f"on {cores}").read_text().split())
        assert (len(processes) > 1) == (cores > 1)
    one, three = runs
    assert one.passed
    assert [(r.case, r.outcome) for r in one] == [(r.case, r.outcome) for r in three]
    built, left_out = sizes(one, "passed"), sizes(one, "left_out")
    assert len(built) == MOST
    assert left_out
    assert built.isdisjoint(left_out)  # a case that shares a chosen build runs
    count = sum(result.outcome == "left_out" for result in one)
    assert f"add on simd:avx2: left out {count} of {len(one)} cases" in repr(one)
    assert f"checks passed, {count} left out" in repr(one)


def test_chosen_builds_find_a_fault_in_one_class():
    results = kp.check(adding(wrong_rest=3), tier="smoke")
    assert {size % 4 for size in sizes(results, "mismatch")} == {3}


def test_given_cases_are_never_left_out_and_their_builds_are_shown(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_next_line", 0)
    shapes = [f"{'1x' * ones}{n}" for n in range(1, MOST + 3) for ones in range(3)]
    cases = [f"elementwise shape={shape}+{shape} kind=add" for shape in shapes]
    results = kp.check(adding(), cases=cases, tier="smoke")
    assert [result.outcome for result in results] == ["passed"] * len(cases)
    assert f"building add: 0 of {MOST + 2} builds" in capsys.readouterr().err


def test_dry_runs_leave_nothing_behind_in_the_worker_that_is_judged():
    one = kp.Source("int one(void) { return 1; }", "one.c")
    kept = {}

    @kp.kernel(kp.Elementwise, backend="simd:avx2", when={"kind": "add"})
    def add(device, op, a, b, out):
        out.write((a.read() + b.read()) * kept.setdefault("one", device.launch(one, "one")))

    assert {result.outcome for result in kp.check(add, tier="smoke")} == {"passed"}
