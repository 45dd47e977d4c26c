"""The cases that come from a kernel itself: its history, its constants and its branches."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.launch import Program
from kernelproof.validation.session import explorer
from kernelproof.validation.session.catalogue import fitted_cases
from kernelproof.validation.session.exploring import BUDGETS, Exploration
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.runner import Runner
from kernelproof.validation.session.source_constants import constants_of

# An op without an oracle spares each run torch.
OP = """
import numpy as np

import kernelproof as kp


class Double(kp.Op):
    inputs = {"x": "rows n"}
    outputs = {"y": "rows n"}


kp.define_op(Double, reference=lambda calc, op, x, y: calc.add(x, x))
"""
IN_PYTHON = """
KEPT, HEIGHTS, BLOCK = {}, {}, 3 * 59
double = kp.kernel(Double, backend="numpy")


@double
def keeps_values(device, op, x, y):
    y.array[...] = 2 * KEPT.setdefault(x.shape, x.array.copy())


@double
def keeps_height(device, op, x, y):
    height = HEIGHTS.setdefault(x.shape[1], -(-len(x) // 64) * 64)
    y.array[...] = 2 * x.array[np.arange(len(x)) % height]


def factor(rows):
    return 2 + (rows == 2 * BLOCK)


@double
def at_two_blocks(device, op, x, y):
    y.array[...] = factor(len(x)) * x.array


@double
def at_one_total(device, op, x, y):
    y.array[...] = (2 + (x.size == 75 << 6) * (min(x.shape) > 1)) * x.array


@double
def right(device, op, x, y):
    if x.size < 0:
        y.array[...] = 0
    y.array[...] = 2 * x.array
"""
IN_C = """
@kp.kernel(Double, backend="simd")
def in_c(device, op, x, y):
    device.launch("double.c", "twice", args=[x, y, *x.shape], defines={"PANEL": 43})
"""
SOURCE = """#include "double.h"
void of_another_kernel(float *y) { y[0] = 0; }
void twice(const float *x, float *y, int rows, int n) {
    for (int i = 0; i < rows * n; i++) y[i] = 2 * x[i];
    if (rows == ROWS && n == 2 * PANEL + 1)
        FAULT;
    if (rows < 0) {
        y[0] = 0;
        y[1] = 0;
    }
}
"""


def command(folder, *arguments):
    environment = {n: v for n, v in os.environ.items() if not n.startswith("PYTEST_")}
    environment["PYTHONPATH"] = f"{Path(kp.__file__).parents[1]}{os.pathsep}{folder}"
    words = [sys.executable, "-m", "kernelproof", *arguments]
    return subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)


def check(folder, *arguments):
    done = command(folder, "check", "kernels.py", "--report=run", *arguments)
    assert done.returncode in (0, 1), done.stderr
    lines = (folder / "run/results.jsonl").read_text().splitlines()
    return done.stdout, list(map(json.loads, lines))


def write_c_kernel(folder, fault, target="simd"):
    (folder / "kernels.py").write_text(OP + IN_C.replace('"simd"', f'"{target}"'))
    (folder / "double.c").write_text(SOURCE.replace("FAULT", fault))
    (folder / "double.h").write_text("#include <stdlib.h>\nenum { ROWS = (1 << 4) + 7 };\n")


def info_of(folder):
    return json.loads((folder / "run/run.json").read_text())


@pytest.fixture(scope="module")
def in_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    (folder / "kernels.py").write_text(OP + IN_PYTHON)
    return folder, *check(folder)


@pytest.mark.parametrize("name", ["keeps_values", "keeps_height", "at_two_blocks", "at_one_total"])
def test_the_exploration_alone_finds_the_fault(in_python, name):
    folder, _, results = in_python
    (added,) = (entry["cases"] for entry in info_of(folder)["coverage"] if entry["kernel"] == name)
    own = [result for result in results if result["kernel"] == name and result["case"] in added]
    assert {result["outcome"] for result in own} == {"passed", "mismatch"}


def test_lines_that_never_ran_are_listed(in_python):
    folder, printed, results = in_python
    assert {result["outcome"] for result in results if result["kernel"] == "right"} == {"passed"}
    line = (OP + IN_PYTHON).splitlines().index("        y.array[...] = 0") + 1
    told = f"right on numpy: reached 2 of 3 branches (66%); never ran: kernels.py:{line}"
    assert told in printed
    assert told in (folder / "run/index.html").read_text()


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [("y[0] += 1", "mismatch"), pytest.param("abort()", "crashed", marks=pytest.mark.slow)],
)
def test_a_branch_that_needs_two_constants_is_found(tmp_path, fault, outcome):
    write_c_kernel(tmp_path, fault)
    _, results = check(tmp_path)
    failed = {(r["case"].split()[1], r["outcome"]) for r in results if r["outcome"] != "passed"}
    assert failed == {("shape=23x87", outcome)}
    if outcome == "mismatch":
        assert info_of(tmp_path)["coverage"][0]["never_ran"] == {"double.c": [8, 9]}


def test_a_case_that_is_found_under_emulation_has_each_access_checked(tmp_path, emulator):
    write_c_kernel(tmp_path, "(void)((volatile char *)x)[-1]", emulator)
    _, results = check(tmp_path)
    ran = [r for r in results if r["outcome"] not in ("passed", "unsupported")]
    assert {(r["case"].split()[1], r["outcome"]) for r in ran} == {("shape=23x87", "out_of_bounds")}
    assert all("byte offset -1 of x" in r["message"] for r in ran)
    (coverage,) = info_of(tmp_path)["coverage"]
    assert coverage["reached"] == coverage["branches"] - 1  # `rows < 0` never holds


def test_the_summary_says_why_exploring_stopped(tmp_path, monkeypatch):
    write_c_kernel(tmp_path, "")
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['ziglang'] = None")
    monkeypatch.setenv("CC", "gcc")
    printed, results = check(tmp_path)
    assert {result["outcome"] for result in results} == {"passed"}
    (line,) = (line for line in printed.splitlines() if "not measured: " in line)
    assert line.endswith("pip install ziglang")


def overlooks_one_zero_point(device, op, a, b, y):
    if a.scale == b.scale == y.scale and a.zero_point == y.zero_point:
        y.array[...] = np.minimum(a.array, b.array)
    else:
        real = np.minimum(*((t.array - float(t.zero_point)) * t.scale for t in (a, b)))
        y.array[...] = np.clip(np.rint(real / y.scale) + y.zero_point, 0, 255)


def loses_nan_when_long(device, op, a, b, y):
    if y.size > 30_000:
        y.array[...] = np.nan_to_num(a.array + b.array, posinf=np.inf, neginf=-np.inf)
    else:
        y.array[...] = a.array + b.array


@pytest.mark.parametrize(
    ("adapter", "dtype", "kind"),
    [
        (overlooks_one_zero_point, "QASYMM8", "min"),
        pytest.param(loses_nan_when_long, "F32", "add", marks=pytest.mark.slow),
    ],
)
def test_a_fault_that_needs_a_second_condition_on_its_path_is_found(adapter, dtype, kind):
    kernel = kp.kernel(kp.Elementwise, backend="numpy", dtypes=[dtype], when={"kind": kind})(
        adapter
    )
    planned = [case for case in fitted_cases(kernel.constraints, "precommit") if case.size < 10_000]
    assert kp.check(kernel, cases=planned)
    with Runner(Options(), Path.cwd()) as runner:
        results = runner.run(Exploration(kernel, "numpy", planned)).results
    assert {result.outcome for result in results} == {"passed", "mismatch"}


def test_a_case_that_does_not_fit_in_memory_is_not_run_to_find_its_branches(monkeypatch, tmp_path):
    @kp.kernel(kp.Elementwise, backend="numpy", dtypes=["F32"], when={"kind": "add"}, strided=True)
    def add(device, op, a, b, dst):
        (tmp_path / str(a.strides[0] > 10**7)).touch()
        dst.array[...] = a.array + b.array

    monkeypatch.setattr(explorer, "memory_bytes", lambda: 10**8)
    monkeypatch.setitem(BUDGETS, "precommit", explorer.Budget(6, 0, 0, 0, 0))
    wide = kp.Case.parse("elementwise shape=2x3+2x3 kind=add memory_pad=0x0x0x10000000")
    planned = [*fitted_cases(add.constraints, "smoke"), wide]
    with Runner(Options(), Path.cwd()) as runner:
        results = runner.run(Exploration(add, "numpy", planned)).results
    assert {result.outcome for result in results} == {"passed"}
    assert [file.name for file in tmp_path.iterdir()] == ["False"]


@pytest.mark.parametrize("lost", [0, 5])
@pytest.mark.slow
def test_a_resumed_run_has_each_case_once(tmp_path, lost):
    (tmp_path / "kernels.py").write_text(OP + IN_PYTHON)
    _, results = check(tmp_path, "--kernel=right")
    info = info_of(tmp_path) | {"finished": False, "counts": {}}
    (tmp_path / "run/run.json").write_text(json.dumps(info))
    kept = results[3 : len(results) - lost]
    (tmp_path / "run/results.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in kept))
    _, resumed = check(tmp_path, "--resume")
    assert sorted(r["case"] for r in resumed) == sorted(r["case"] for r in results)
    assert info_of(tmp_path)["status"] == "passed"
    assert info_of(tmp_path)["coverage"] == info["coverage"]


def test_constant_expressions_count_and_comments_do_not():
    text = """// 77
        #define WIDE (4 * LANES)
        const size_t limit = (size_t)1 << 12;
        void f(int n) { if (n > 3 * WIDE || n == 0x1F0u || n > limit / 2) puts("99"); }"""
    found = constants_of([Program((kp.Source(text),), defines=(("LANES", "24"),))])
    assert found >= {24, 96, 288, 496, 4096, 2048}
    assert not found & {77, 99}


def test_a_kernel_that_meets_few_cases_is_told_so(tmp_path):
    kernels = """
@kp.kernel(Double, backend="numpy", sizes={"rows": 2, "n": 3})
def narrow(device, op, x, y): ...


@kp.kernel(Double, backend="numpy")
def wide(device, op, x, y): ...
"""
    (tmp_path / "kernels.py").write_text(OP + kernels)
    told = command(tmp_path, "check", "kernels.py", "--list").stderr
    assert "narrow meets only" in told
    assert "wide" not in told
