"""The bounds of dot products, from just inside and just outside."""

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.arithmetic import Arithmetic
from kernelproof.validation.check.judging import judge
from kernelproof.validation.check.preparing import prepare

LONG = "matmul shape=32x4096+4096x32"
U = 2.0**-24


def verdict(case, compute, **facts):
    """On `compute(a, b)`, which gets the inputs in float64."""
    prepared = prepare(kp.Case.parse(case), 0)
    result = compute(*(tensor.array.astype(float) for tensor in prepared.whole.inputs))
    stored = np.asarray(result).astype(prepared.case.dtype.storage)
    return judge(prepared, Arithmetic(**facts), [stored])


def off_by(steps):
    """So many times the most that one F32 rounding can add."""
    return lambda a, b: a @ b + steps * U * (abs(a) @ abs(b))


def narrowed(a, b):
    return a.astype(np.float16).astype(float) @ b.astype(np.float16).astype(float)


@pytest.mark.parametrize(("steps", "outcome"), [(99, "passed"), (-99, "passed"), (101, "mismatch")])
def test_each_term_may_add_one_rounding(steps, outcome):
    assert verdict("matmul shape=3x100+100x3", off_by(steps)).outcome == outcome


def test_an_f64_accumulator_admits_f32_products_but_no_f32_sums():
    def summed_in(dtype):
        return lambda a, b: np.float32(a[:, :, None] * b).cumsum(1, dtype)[:, -1]

    case = "matmul shape=9x4000+4000x9 values=positive"
    outcomes = [verdict(case, summed_in(t), accumulate="F64").outcome for t in (float, np.float32)]
    assert outcomes == ["passed", "mismatch"]


def test_an_f64_accumulator_admits_a_softmax_with_f32_exponentials():
    def softmax(x):
        powers = np.exp2(np.float32(x - x.max(-1, keepdims=True)) * np.float32(np.log2(np.e)))
        return powers / powers.sum(-1, float, keepdims=True)

    assert verdict("softmax shape=50x99 values=wide", softmax, accumulate="F64").outcome == "passed"
    assert verdict("softmax shape=50x99", softmax, accumulate="F64").outcome == "passed"


def test_whole_numbers_admit_no_error():
    case = "matmul shape=2x5000+5000x2 values=small"
    assert verdict(case, np.matmul).outcome == "passed"
    assert verdict(case, lambda a, b: a @ b + 1e-3).outcome == "mismatch"


def test_variance_catches_narrow_factors_that_the_worst_case_admits():
    assert "variance" in verdict("matmul shape=32x2048+2048x32", narrowed).message
    assert verdict(LONG, narrowed, multiply="TF32").outcome == "passed"


@pytest.mark.parametrize(("steps", "words"), [(7, ""), (10, "too high"), (-10, "too low")])
def test_drift_is_caught(steps, words):
    found = verdict(LONG, off_by(steps))
    assert found.outcome == ("mismatch" if words else "passed")
    assert words in found.message


@pytest.mark.parametrize(
    ("case", "facts"),
    [
        (f"{LONG} values=wide", {}),
        ("matmul shape=31x4096+4096x32", {}),
        (LONG, {"truncated": frozenset(["F32"])}),
        (LONG, {"multiply": "TF32"}),
    ],
)
def test_errors_are_not_tested_together_where_they_need_not_be_independent(case, facts):
    assert verdict(case, off_by(1000), **facts).outcome == "passed"


def test_a_bound_that_admits_zeros_is_flagged():
    case = "matmul shape=2x9000+9000x2 dtype=F16"
    assert verdict(case, np.matmul, accumulate="F16").weak
    assert not verdict(case, np.matmul).weak


def test_a_partial_sum_may_overflow_only_where_one_can():
    for data, outcome in (("[3e38,3e38,-3e38]", "passed"), ("[3e38,-3e38,0]", "mismatch")):
        case = f"matmul shape=3+3 data={data}+[1,1,1]"
        assert verdict(case, lambda *_: np.inf).outcome == outcome


def test_a_bias_may_be_added_after_rounding_to_the_tensors_type():
    case = "matmul shape=2+2+1 dtype=F16 data=[2048,1]+[1,1]+[-2048]"
    outcomes = [verdict(case, lambda *_, value=value: value).outcome for value in (0, 1, 3)]
    assert outcomes == ["passed", "passed", "mismatch"]


def test_padding_may_be_skipped_beside_an_infinite_weight():
    case = "conv2d shape=1x1x1x2+1x1x1x2 pad=0x0x1x0 data=[1,2]+[inf,1]"
    results = ([1, np.inf], [np.nan, np.inf], [1, 2])
    outcomes = [verdict(case, lambda *_, r=r: np.reshape(r, (1, 1, 1, 2))).outcome for r in results]
    assert outcomes == ["passed", "passed", "mismatch"]


@pytest.mark.parametrize(
    ("tiny", "large", "outcome"), [(2.0**-24, 2.0**15, "passed"), (2.0**-14, 2.0**5, "mismatch")]
)
def test_a_subnormal_factor_costs_a_matrix_unit_its_leading_zeros(tiny, large, outcome):
    """Terms of 2^-9 cancel. Lined up as 2^-14 * 2^15, they push one of 2^-24 out of the sum."""
    data = f"[{tiny},{tiny},{2.0**-12}]+[{large},{-large},{2.0**-12}]"
    case = f"matmul shape=1x3+3x1 dtype=F16 data={data}"
    assert verdict(case, lambda a, b: a[:, :2] @ b[:2]).outcome == outcome
