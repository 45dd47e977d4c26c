import itertools
import math
from pathlib import Path

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.constraints import Constraints
from kernelproof.fixtures.completing import Completer
from kernelproof.fixtures.inputs import inputs_of
from kernelproof.fixtures.varying import Varier
from kernelproof.op import op_class
from kernelproof.strides import VIEWS
from kernelproof.validation.check.defining import built_in_ops, definition_of
from kernelproof.validation.check.preparing import PreparedCase
from kernelproof.validation.session.fuzzing import random_cases


def drawn(constraints, count):
    return list(itertools.islice(random_cases(constraints, "a fixed key"), count))


@pytest.mark.parametrize("op", built_in_ops())
def test_reference_and_oracle_agree_on_random_cases(op):
    cases = drawn(Constraints(op=op_class(op)), 20)
    assert len(cases) == 20
    for case in cases:
        assert kp.Case.parse(case.id) == case
        assert PreparedCase(case, inputs_of(case, seed=1)).dispute is None, case.id


def test_cases_keep_to_the_declaration_and_go_beyond_the_tiers():
    when = {"kind": "avg", "layout": "NHWC", "same_quantization": True, "multiple_of": {3: 4}}
    kernel = kp.kernel(kp.Pooling, backend="numpy", dtypes="QASYMM8", when=when)(lambda *_: None)
    cases = drawn(kernel.constraints, 100)
    assert len(set(cases)) == 100
    assert not any(map(kernel.constraints.refusal, cases))
    assert any(case.op.stride.height > 4 for case in cases)
    assert len({case.inputs[0].zero_point for case in cases}) > 10
    assert any(case.data for case in cases)


def test_a_failure_is_shrunk_and_saved_unasked():
    @kp.kernel(kp.Elementwise, backend="numpy", when={"kind": "add"})
    def add(device, op, a, b, out):
        out.array[...] = np.where(a.array < 0, a.array, a.array + b.array)

    assert not kp.check(add, fuzz=60)  # it stops as soon as it has seen enough
    again = kp.check(add, dataset="kernelproof-failures.toml")
    assert [result.outcome for result in again] == ["mismatch"] * len(again)
    assert min(kp.Case.parse(result.case).size for result in again) == 3


def test_a_right_kernel_passes_and_nothing_is_written():
    @kp.kernel(kp.Concatenate, backend="numpy")
    def join(device, op, *tensors):
        tensors[-1].array[...] = np.concatenate([t.array for t in tensors[:-1]], op.axis)

    assert kp.check(join, fuzz=0.2)
    assert not any(Path().iterdir())


@pytest.mark.parametrize("other", [["--list"], ["--dataset", "a.toml"], ["--save", "a.txt"]])
def test_flags_that_contradict_a_search(other, cli):
    assert cli("check", "--fuzz", 1, *other).status == 2


def test_the_other_axes_of_an_empty_case_stay_modest():
    kernel = kp.kernel(kp.Elementwise, backend="numpy", empty=True)(lambda device, op, *_: None)
    completer = Completer(definition_of(kp.Elementwise).cases, kernel.constraints, seed="empty")
    lead = kp.Case.parse("elementwise shape=30x0x40+30x0x40 kind=add")
    varier = Varier(completer, [lead], constants=[4096, 20_000])
    varied = filter(None, (varier.varied(lead, 3) for _ in range(400)))
    empty = [case.outputs[0].shape for case in varied if not case.outputs[0].size]
    assert len(empty) > 100
    assert max(math.prod(filter(None, shape)) for shape in empty) <= 400_000


def test_variations_of_variations_do_not_grow_to_span_gigabytes():
    declare = kp.kernel(kp.Dequantize, backend="numpy", dtypes=["Q4_0"], strided=VIEWS, empty=True)
    constraints = declare(lambda device, op, x, y: None).constraints
    completer = Completer(definition_of(kp.Dequantize).cases, constraints, seed="gaps")
    widest = kp.Case.parse("dequantize shape=50x3x2x5x5x32 dtype=Q4_0 memory_pad=0x0x15x12")
    varier = Varier(completer, [widest], constants=[4096])
    for _ in range(300):
        widest = max(widest, varier.varied(widest, 3) or widest, key=lambda case: case.gap_bytes)
    assert 32 << 20 < widest.gap_bytes <= 64 << 20
