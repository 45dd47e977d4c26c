"""Views in generated cases, findings, known failures and exports."""

import json

import pytest

import kernelproof as kp
from kernelproof.validation.session.catalogue import fitted_cases

VIEWS = ["padded", "permuted", "stepped", "expanded", "reversed"]
KERNELS = """
import numpy as np
import kernelproof as kp

@kp.kernel(kp.Elementwise, backend="numpy", when={"kind": "add"}, strided="any", broadcast=False)
def add(device, op, x, y, out):
    forwards = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in y.strides)
    out.array[...] = x.array + y.array[forwards]
"""
DATASET = """
[[cases]]
op = "elementwise"
kind = "add"
shape = "4x5x6+4x5x6"
memory_pad = "1x0x2x1"
memory_order = ["none", "2x0x1"]
memory_step = ["none", "0x1+-3x1x2+2"]
"""


def cases_of(op, strided, tier):
    kernel = kp.kernel(op, backend="numpy", strided=strided)(lambda device, op, *tensors: None)
    return fitted_cases(kernel.constraints, tier)


@pytest.mark.parametrize("view", VIEWS)
def test_cases_have_the_view_that_is_named_and_no_other(view):
    cases = cases_of(kp.Softmax, [view], "smoke")
    assert {case.view_kinds for case in cases} == {(), (view,)}
    assert all(kp.Case.parse(case.id).views == case.views for case in cases)


def test_each_matrix_is_transposed_alone_and_views_meet_aligned_sizes():
    cases = cases_of(kp.MatMul, "any", "precommit")
    assert len(cases) < 1.5 * len(cases_of(kp.MatMul, True, "precommit"))
    viewed = {tuple(i for i, view in enumerate(c.views) if view.order == (1, 0)) for c in cases}
    assert viewed >= {(0,), (1,), (2,), (0, 1, 2)}
    aligned = [case for case in cases if case.axes.sizes["k"] % 16 == 0]
    assert {kind for case in aligned for kind in case.view_kinds} == set(VIEWS)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    (tmp_path / "cases.toml").write_text(DATASET)
    return tmp_path


def test_a_failure_shrinks_to_the_view_that_causes_it(shell, project):
    done = shell("kernelproof check kernels.py --dataset cases.toml -n 0", project)
    assert done.returncode == 1, done.stdout
    (line,) = [line for line in done.stdout.splitlines() if "smallest:" in line]
    smallest = kp.Case.parse(line.partition("smallest:")[2])
    assert [view.kinds for view in smallest.views] == [(), ("reversed",), ()]
    assert smallest.view_traits()[0] == "input 1 is reversed"


@pytest.mark.parametrize(("view", "code"), [("reversed", 0), ("permuted", 1)])
def test_a_known_failure_may_name_a_view(shell, project, view, code):
    entry = f'[[known]]\nkernel = "add"\nreason = "later"\nwhen = {{ strided = "{view}" }}\n'
    (project / "known.toml").write_text(entry)
    line = "kernelproof check kernels.py --dataset cases.toml --known-failures known.toml -n 0"
    done = shell(line, project)
    assert done.returncode == code, done.stdout


def test_an_export_says_which_views_it_leaves_out(shell, project):
    done = shell("kernelproof export kernels.py --dataset cases.toml -o out", project)
    assert "3 left out: an export cannot hold permuted" in done.stdout
    (case,) = json.loads((project / "out/manifest.json").read_text())["cases"]
    assert case["inputs"][0]["memory_pad"] == [1, 0, 2, 1]
