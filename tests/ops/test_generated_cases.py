"""The classes that the default tier holds by construction, whatever the op and the kernel."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.fixtures.inputs import inputs_of
from kernelproof.validation.session.catalogue import fitted_cases


def cases_of(op, **declaration):
    kernel = kp.kernel(op, backend="numpy", **declaration)(lambda device, op, *tensors: None)
    return fitted_cases(kernel.constraints, "precommit")


@pytest.fixture(scope="module")
def products():
    return [
        (*c.inputs[0].shape, c.inputs[1].shape[1]) for c in cases_of(kp.MatMul, when={"rank": 2})
    ]


@pytest.mark.parametrize("axis", range(3))
def test_each_octave_of_each_axis_has_an_odd_an_aligned_and_a_remainder_size(products, axis):
    extents = {sizes[axis] for sizes in products}
    for power in range(5, 16):
        octave = [n for n in extents if n.bit_length() == power + 1]
        assert any(n % 2 for n in octave)
        assert any(n % 32 == 0 for n in octave)
        assert any(n % 4 == 0 and n & (n - 1) for n in octave)
    assert max(extents) > 65535


def test_the_axes_are_aligned_large_equal_and_different_together(products):
    for width in (16, 64, 128):
        assert any(not any(n % width for n in sizes) for sizes in products)
    assert any(min(sizes) > 64 and all(n % 16 for n in sizes) for sizes in products)
    assert any(m == k == n > 1 for m, k, n in products)
    for one, long in itertools.permutations(range(3), 2):
        assert any(sizes[one] == 1 and sizes[long] > 256 for sizes in products)


def test_types_and_parameters_meet_in_pairs():
    cases = cases_of(kp.Im2Col, dtypes=["F32", "U8"], when={"kernel": [2, 3], "stride": [1, 2, 3]})
    rows = [
        (c.dtype, c.op.kernel, c.op.stride, c.op.layout, c.op.bias, c.op.ceil_mode) for c in cases
    ]
    for first, second in itertools.combinations(zip(*rows, strict=True), 2):
        assert len(set(zip(first, second, strict=True))) == len(set(first)) * len(set(second))


def test_an_add_is_not_given_thousands_of_cases():
    assert 250 <= len(cases_of(kp.Elementwise, when={"kind": "add"})) < 500


def test_where_is_searched():
    def matrix_by_vector(op, a, b, *_):
        return a.shape[-1] % 32 == 0 and b.shape[1:] in ((), (1,))

    cases = cases_of(kp.MatMul, where=matrix_by_vector)
    assert len(cases) >= 250
    assert {32, 64, 1024, 4096} <= {case.inputs[0].shape[-1] for case in cases}


def test_quantized_products_meet_the_least_codes_under_a_scale_that_shows_them():
    cases = cases_of(kp.MatMul, dtypes=["QSYMM8"], when={"rank": 2, "inputs": 2})
    case = next(c for c in cases if c.values == "corner_codes" and c.outputs[0].size > 20)
    a, b = inputs_of(case, 0)
    assert a.array.min() == b.array.min() == -128
    codes = kp.run(case.op, a, b, out=case.outputs[0]).array
    assert np.mean(np.isin(codes, (-128, 127))) < 0.5


def test_a_subnormal_base_meets_exponents_that_give_a_normal_power():
    cases = [c for c in cases_of(kp.Elementwise) if c.op.kind == "power" and c.dtype == "F32"]
    pairs = [inputs_of(case, 0) for case in cases if case.values == "subnormal"]
    telling = [
        (x.array > 0) & (x.array < 2.0**-126) & (abs(y.array) > 0.1) & (abs(y.array) < 0.8)
        for x, y in pairs
    ]
    assert sum(elements.sum() for elements in telling) >= 5


def test_the_plan_is_the_same_in_every_process(tmp_path):
    code = (
        "from kernelproof.validation.session.catalogue import shared_cases\n"
        "print(*shared_cases('matmul', 'precommit'))"
    )
    plans = {
        subprocess.check_output(
            [sys.executable, "-c", code],
            env=os.environ | {"PYTHONHASHSEED": n, "KERNELPROOF_CACHE": str(tmp_path / n)},
        )
        for n in "12"
    }
    assert len(plans) == 1


def test_an_op_without_a_signature_has_all_its_axes_varied_but_those_that_cannot_be():
    class Projected(kp.Op):
        def outputs(self, points, weights):
            return *points.shape[:2], weights.shape[1]

    def reference(calc, op, points, weights, out):
        return calc.add(calc.dot(points, weights), calc.dot(np.ones(3), weights))

    kp.define_op(Projected, reference=reference, cases=[{"shape": "2x5x3+3x7"}])
    shapes = [(*c.inputs[0].shape, *c.inputs[1].shape) for c in cases_of(Projected)]
    assert [len(set(extents)) > 30 for extents in zip(*shapes, strict=True)] == [1, 1, 0, 0, 1]
    assert {sizes[2:4] for sizes in shapes} == {(3, 3)}
