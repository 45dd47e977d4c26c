"""`--sanitize` with Oclgrind, the one checker that needs no GPU."""

import json

import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.loading import load_module
from kernelproof.outcomes import Outcome
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.plan import plan
from kernelproof.validation.session.results import Result
from kernelproof.validation.session.status import Status, status_of

ADAPTER = """\
import kernelproof as kp

@kp.kernel(kp.Elementwise, backend="opencl:cpu", when={"kind": "add"}, broadcast=False)
def add(device, op, x, y, z):
    device.launch("add.cl", "add", args=[x, y, z, z.size], grid=z.size, local=8)
"""
# A CPU runs a group's items one after the other, so there the missing barrier changes no value.
SOURCE = """\
kernel void add(global const float *x, global const float *y, global float *z, int n) {
    local float staged[8];
    int i = get_global_id(0), own = get_local_id(0);
    staged[own] = i < n ? x[i] : 0;
    %s
    if (i < n) z[i] = staged[own] + y[i] + (staged[0] > INFINITY);
}
"""
CASES = "op,kind,shape\nelementwise,add,3x7+3x7\nelementwise,add,9+9\n"


@pytest.fixture
def project(opencl, oclgrind, tmp_path):
    (tmp_path / "add.py").write_text(ADAPTER)
    (tmp_path / "cases.csv").write_text(CASES)
    return tmp_path


def test_a_race_that_changes_no_value_is_found_and_replayed(project, shell):
    (project / "add.cl").write_text(SOURCE % "")
    line = "kernelproof check add.py --dataset cases.csv -n 0 --sanitize --report report"
    done = shell(line, project)
    assert done.returncode == 1
    assert "add.cl:4: staged[own] =" in done.stdout
    results = list(map(json.loads, (project / "report/results.jsonl").read_text().splitlines()))
    outcomes = {(result["backend"], result["outcome"]) for result in results}
    assert outcomes == {("opencl:cpu", "passed"), ("opencl:sanitizer", "race")}
    assert shell(results[-1]["replay"], project).returncode == 1
    (project / "add.cl").write_text(SOURCE % "barrier(CLK_LOCAL_MEM_FENCE);")
    assert shell(results[-1]["replay"], project).returncode == 0


@pytest.mark.parametrize(
    ("body", "outcome"), [("if (i < n) z[i] = 0;", "passed"), ("undeclared = 1;", "unsupported")]
)
def test_a_checker_blames_a_kernel_only_for_its_reports(oclgrind, check_add, adder, body, outcome):
    assert check_add(adder(body), backend="opencl:sanitizer").outcome == outcome


def test_an_accepted_unstable_result_covers_a_race_under_the_devices_checker(project):
    (project / "add.cl").write_text(SOURCE % "")
    entry = 'kernel = "add"\nbackend = "opencl:cpu"\noutcome = "unstable"\nreason = "no barrier"'
    (known := project / "known.toml").write_text(f"[[known]]\n{entry}")
    cases = ["elementwise shape=9+9 kind=add"]
    results = kp.check(
        load_module(project / "add.py").add, cases=cases, sanitize=True, known_failures=known
    )
    assert [result.outcome for result in results] == ["passed", "known_failure"]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        (Options(sanitize=True), Status.FAILED),
        (Options(tier="nightly", fail_on=("unavailable",)), Status.PASSED),
    ],
)
def test_a_missing_checker_fails_a_run_only_if_it_was_asked_for(options, status):
    check = {"case": "c", "op": "o", "dtype": "F32", "kernel": "k"}
    results = [
        Result(**check, backend="opencl", device="a CPU", outcome=Outcome.PASSED),
        Result(**check, backend="opencl:sanitizer", device="", outcome=Outcome.UNAVAILABLE),
    ]
    assert status_of(results, options)[0] is status


def test_the_nightly_tier_adds_a_small_and_varied_sample_unasked():
    kernel = kp.kernel(kp.Softmax, backend="opencl", dtypes=["F32", "F16"])(lambda *_: None)
    items = plan([kernel], Options(tier="nightly"))
    sample = [item.case for item in items if item.target == "opencl:sanitizer"]
    assert len(sample) == 16
    assert 1000 < max(case.size for case in sample) <= 30_000
    assert {case.dtype for case in sample} == {"F32", "F16"}
    assert {item.target for item in plan([kernel], Options(tier="smoke"))} == {"opencl"}
