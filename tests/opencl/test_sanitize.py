"""`--sanitize` with Oclgrind, the one checker that needs no GPU."""

import json

import pytest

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
