"""Activate, Norm, Reduce and Gather: what their bounds admit, and what their cases catch."""

from functools import partial
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.arithmetic import Arithmetic
from kernelproof.device_impl.runtime.client import WorkerPool
from kernelproof.device_impl.runtime.loading import kernels_of, load_module
from kernelproof.validation.check.checking import check_case
from kernelproof.validation.check.judging import judge
from kernelproof.validation.check.preparing import prepare
from kernelproof.validation.diagnose.known_bugs.matching import BugMatcher
from kernelproof.validation.session.catalogue import fitted_cases

rows = load_module(Path(__file__).with_name("row_kernels.py"))


def arithmetic_of(kernel):
    return Arithmetic().overridden(kernel.facts)


def mismatch_of(kernel, case, seed=0):
    """On dense tensors and in this process, which is many times quicker than a check."""
    prepared = prepare(case, seed)
    (output,) = prepared.blank_outputs()
    kernel(None, case.op, *prepared.whole.inputs, SimpleNamespace(array=output))
    return judge(prepared, arithmetic_of(kernel), [output]).mismatch


@pytest.mark.parametrize("kernel", rows.RIGHT, ids=lambda kernel: kernel.name)
def test_right_kernel_passes(kernel):
    cases = [case for case in fitted_cases(kernel.constraints, "precommit") if case.size < 10_000]
    assert [case for case in cases[::2] if mismatch_of(kernel, case, seed=1)] == []


ON_VIEWS = [kernel for kernel in rows.FAULTY if kernel.constraints.strided]
DENSE = [kernel for kernel in rows.FAULTY if kernel not in ON_VIEWS]


@pytest.mark.parametrize("kernel", DENSE, ids=lambda kernel: kernel.name)
def test_planted_fault_is_caught_and_named(kernel):
    planned = fitted_cases(kernel.constraints, "precommit")
    judged = ((case, mismatch_of(kernel, case)) for case in planned)
    failures = list(islice((pair for pair in judged if pair[1]), 2))
    assert failures
    for case, mismatch in failures if rows.FAULTY[kernel] else ():
        tried = BugMatcher().matches(prepare(case, 0), mismatch, arithmetic_of(kernel))
        assert rows.FAULTY[kernel] in " ".join(bug for bug in tried if tried[bug]), case


@pytest.mark.parametrize("kernel", ON_VIEWS, ids=lambda kernel: kernel.name)
def test_ignored_stride_is_caught(kernel, request):
    pool = WorkerPool()
    request.addfinalizer(pool.stop)
    worker = pool.worker(kernel, "numpy")
    cases = (case for case in fitted_cases(kernel.constraints, "precommit") if case.size < 3000)
    verdicts = ((case, check_case(kernel, worker, prepare(case, 0), 60)) for case in cases)
    case, verdict = next(pair for pair in verdicts if pair[1].outcome != "passed")
    assert (verdict.outcome, case.view_kinds) == ("mismatch", kernel.constraints.strided)


def test_a_norm_that_centres_its_input_in_place_is_caught():
    @kp.kernel(kp.Norm, backend="numpy", when={"kind": "layer"})
    def centring(device, op, x, out):
        out.array[...] = rows.layer_norm(rows.two_passes, op, x.array)
        x.array[...] -= x.array.mean(-1, keepdims=True)

    (result,) = kp.check(centring, cases=fitted_cases(centring.constraints, "smoke")[:1])
    assert result.outcome == "input_modified", result.message


def test_torch_passes_as_a_users_kernel(examples):
    for kernel in kernels_of(load_module(examples / "torch_transformer_ops.py")):
        assert kp.check(kernel, cases=fitted_cases(kernel.constraints, "smoke")[::4])


def giving(index, **facts):
    def adapter(device, op, x, out):
        out.array[...] = index

    return kp.kernel(kp.Reduce, backend="numpy", **facts)(adapter)


@pytest.mark.parametrize(
    ("values", "facts", "legal"),
    [
        ("1,5,2,5,5", {}, [1, 3, 4]),
        ("1,5,2,5,5", {"ties": "first"}, [1]),
        ("1,5,2,5,5", {"ties": "last"}, [4]),
        ("-1,-0.0,-2,0,-3", {}, [1, 3]),
        ("1,nan,7,nan,2", {}, [1, 2, 3]),
        ("1,nan,7,nan,2", {"nan": "ignore"}, [2]),
        ("1,nan,7,nan,2", {"nan": "propagate", "ties": "first"}, [1]),
        ("0,1e-40,-1,-1,-1", {}, [1]),
        ("0,1e-40,-1,-1,-1", {"flush_subnormals": True}, [0, 1]),
    ],
)
def test_the_legal_indices_of_an_argmax(values, facts, legal):
    kernel = partial(giving, **facts)
    case = kp.Case.parse(f"reduce shape=5 kind=argmax data=[{values}]")
    assert [index for index in range(-1, 6) if not mismatch_of(kernel(index), case)] == legal


@pytest.mark.parametrize("backend", ["reference", "oracle", "simd"])
def test_an_index_outside_its_axis_is_refused(backend):
    with pytest.raises(kp.UsageError, match="indices holds 3, but its axis has 3"):
        kp.run(kp.Gather(), np.ones(3, np.float32), np.array([-3, 3]), backend=backend)


@pytest.mark.parametrize("backend", ["reference", "oracle", "simd", "opencl"])
@pytest.mark.parametrize(("axis", "expected"), [(0, [[3, 4], [1, 2]]), (1, [[2, 1], [4, 3]])])
def test_a_negative_index_counts_from_the_end(backend, axis, expected):
    data = np.array([[1, 2], [3, 4]], np.float32)
    gathered = kp.run(kp.Gather(axis=axis), data, np.array([-1, -2]), backend=backend)
    assert gathered.array.tolist() == expected


def test_a_fused_product_that_is_a_tie_may_round_by_a_tiny_addend():
    x = np.float32(2.491993e27)
    tie = float(x) * 1.5
    above = np.float32(tie)
    below = np.nextafter(above, np.float32(0))
    assert tie - float(below) == float(above) - tie
    case = kp.Case.parse(f"activate shape=1 activation=linear(1.5,-0.75) data=[{x!s}]")
    results = (np.nextafter(below, np.float32(0)), below, above)
    verdicts = [judge(prepare(case, 0), Arithmetic(), [np.array([y])]).outcome for y in results]
    assert verdicts == ["mismatch", "passed", "passed"]
