"""Matmul with block weights: what its bounds admit, and what its cases catch."""

from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.arithmetic import Arithmetic
from kernelproof.device_impl.runtime.loading import load_module
from kernelproof.validation.check.judging import judge
from kernelproof.validation.check.preparing import prepare
from kernelproof.validation.diagnose.known_bugs.matching import BugMatcher
from kernelproof.validation.session.catalogue import fitted_cases

planted = load_module(Path(__file__).with_name("block_kernels.py"))


def arithmetic_of(kernel):
    return Arithmetic().overridden(kernel.facts)


def verdict_of(kernel, case, seed=0):
    """In this process, which is many times quicker than a check."""
    prepared = prepare(case, seed)
    (output,) = prepared.blank_outputs()
    kernel(None, case.op, *prepared.whole.inputs, SimpleNamespace(array=output))
    return judge(prepared, arithmetic_of(kernel), [output])


def failures_of(kernel):
    """The smoke tier is the start of the default one, and takes less time to generate."""
    for tier in ("smoke", "precommit"):
        for case in fitted_cases(kernel.constraints, tier):
            if (verdict := verdict_of(kernel, case)).outcome != "passed":
                yield case, verdict


@pytest.mark.parametrize("tier", ["smoke", pytest.param("precommit", marks=pytest.mark.slow)])
@pytest.mark.parametrize("kernel", planted.RIGHT, ids=lambda kernel: kernel.name)
def test_right_kernel_passes(kernel, tier):
    cases = fitted_cases(kernel.constraints, tier)
    verdicts = {case.id: verdict_of(kernel, case, seed=1) for case in cases}
    assert {id_: v.message for id_, v in verdicts.items() if v.outcome != "passed"} == {}


@pytest.mark.parametrize("kernel", planted.FAULTY, ids=lambda kernel: kernel.name)
def test_planted_fault_is_caught_and_named(kernel):
    ((case, verdict),) = islice(failures_of(kernel), 1)
    assert verdict.outcome == "mismatch"
    if words := planted.FAULTY[kernel]:
        tried = BugMatcher().matches(prepare(case, 0), verdict.mismatch, arithmetic_of(kernel))
        assert words in " ".join(bug for bug in tried if tried[bug]), case


def test_a_failure_is_shrunk_to_one_block_and_shown_in_real_values():
    case = "matmul shape=2x2x96+2x96x3 dtype=F16+Q4_0 memory_pad=0+1+0"

    @kp.kernel(kp.MatMul, backend="numpy", dtypes=["F16", "Q4_0"], strided=True)
    def no_offset(device, op, a, b, out):
        weights = b.codes() * np.repeat(b.scales(), 32, axis=-1).astype(np.float32)
        out.array[...] = a.array @ weights.T if weights.ndim < 3 else a.array @ weights.mT

    (finding,) = kp.check(no_offset, cases=[case]).findings
    assert "leaves out the offset of 8" in finding.diagnosis[0]
    smallest = finding.example.shrunk
    assert kp.Case.parse(smallest.case).inputs[1].size == 32
    assert {text for row in smallest.inputs[1].rows for text in row} == {"0"}  # stored as 8
    assert not kp.check(no_offset, cases=[smallest.case])


# The tail's spare blocks meet activations of zero, but a scale of NaN still spoils the sum.
_PAIRS = kp.Source(
    """
    typedef struct { _Float16 scale; signed char codes[32]; } block;
    void dot(const float *a, const block *b, float *out, int blocks) {
        float sum = 0;
        for (int i = 0; i < (blocks + SPARE) / (SPARE + 1) * (SPARE + 1) * 32; i++)
            sum += (i < blocks * 32 ? a[i] : 0) * b[i / 32].codes[i % 32] * (float)b[i / 32].scale;
        *out = sum;
    }""",
    "pairs.c",
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spare", "overread", "outcomes"),
    [(0, 0, set()), (1, 0, {"out_of_bounds"}), (1, 34, {"mismatch"})],
)
def test_a_read_past_the_last_block_is_caught(spare, overread, outcomes):
    sizes = {"m": 1, "n": 1}

    @kp.kernel(
        kp.MatMul,
        backend="simd",
        dtypes=["F32", "Q8_0"],
        when={"rank": 2},
        sizes=sizes,
        overread=overread,
    )
    def dot(device, op, a, b, out):
        device.launch(_PAIRS, "dot", args=[a, b, out, b.shape[0] // 32], defines={"SPARE": spare})

    cases = fitted_cases(dot.constraints, "smoke")[:6]
    assert {failure.outcome for failure in kp.check(dot, cases=cases).failures} == outcomes


@pytest.mark.slow
@pytest.mark.parametrize(("tensor", "view"), [(0, "stepped"), (1, "padded"), (1, "expanded")])
def test_an_ignored_stride_is_caught(tensor, view):
    @kp.kernel(kp.MatMul, backend="numpy", dtypes=["F32", "Q4_0"], when={"rank": 2}, strided=view)
    def dense_only(device, op, a, b, out):
        t = (a, b.bytes)[tensor]
        as_dense = np.resize(t.buffer.array[t.offset :], t.shape)
        read = [
            SimpleNamespace(array=as_dense if i == tensor else own.array, dtype=own.dtype)
            for i, own in enumerate((a, b))
        ]
        planted.dequantizes_first(device, op, *read, out)

    cases = [case for case in fitted_cases(dense_only.constraints, "smoke") if case.size < 9000]
    in_view = [
        case for case in cases if case.views[tensor].kinds and min(case.inputs[tensor].shape) > 1
    ]
    assert kp.check(dense_only, cases=[case for case in cases if not case.view_kinds][:2])
    assert kp.check(dense_only, cases=in_view[:1]).failures
