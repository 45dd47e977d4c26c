"""The limits of functions: by type, by device and by the kernel's facts."""

import re
from pathlib import Path

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.arithmetic import Arithmetic
from kernelproof.facts import loosening

f32 = np.float32
FAST, EMBEDDED = Arithmetic(fast_math=True), Arithmetic(embedded=True)
MEDIUMP = Arithmetic(glsl=True)


def ulp_above(step, dtype, arithmetic, *operands):
    """How many values above the nearest one are legal results of a step."""
    calc, tensors = kp.Calculator(arithmetic, dtype), [kp.Tensor([x], dtype) for x in operands]
    with np.errstate(all="ignore"):
        expected = calc.store(getattr(calc, step)(*tensors), tensors[0].spec)
    bits = expected.value.view(f"u{expected.value.itemsize}")
    above = (bits + np.arange(1, 200, dtype=bits.dtype)).view(expected.value.dtype)
    return int(expected.admits(above).argmin())


@pytest.mark.parametrize(
    ("step", "dtype", "arithmetic", "operands", "ulp"),
    [
        ("div", "F32", Arithmetic(), (3, 2), 2),
        ("div", "F32", EMBEDDED, (3, 2), 3),
        ("sqrt", "F32", Arithmetic(), (9,), 3),
        ("sqrt", "F32", EMBEDDED, (9,), 4),
        ("exp", "F32", Arithmetic(), (0,), 3),
        ("exp", "F32", EMBEDDED, (0,), 4),
        ("exp", "F16", Arithmetic(), (0,), 2),
        ("exp", "F16", EMBEDDED, (0,), 3),
        ("pow", "F16", EMBEDDED, (3, 2), 5),
        ("div", "F64", Arithmetic(), (1, 3), 0),
        ("sqrt", "F64", Arithmetic(), (2,), 0),
        ("rsqrt", "F64", Arithmetic(), (4,), 3),  # one of them is for numpy's own error
        ("exp", "F32", FAST, (0,), 3),
        ("exp", "F32", FAST, (80,), 96),
        ("exp", "BF16", FAST, (80,), 1),
        ("exp", "F64", FAST, (80,), 4),
        ("log", "F32", FAST, (1.5,), 12),
        ("exp", "F16", MEDIUMP, (8,), 18),
        ("log", "F16", MEDIUMP, (1.5,), 31),
        ("div", "F16", MEDIUMP, (3, 2), 2),
    ],
)
def test_limit(step, dtype, arithmetic, operands, ulp):
    assert ulp_above(step, dtype, arithmetic, *operands) == ulp


def fast_exp(x):
    return np.exp2((x * f32(np.log2(np.e))).astype(float)).astype(f32)


def logistic(exp):
    return lambda op, a, b: 1 / (1 + exp(-(a.astype(f32) + b.astype(f32))))


LOGISTIC = "elementwise shape=3000+3000 kind=add activation=logistic"


def test_a_gpus_exp_needs_fast_math(check):
    case = f"{LOGISTIC} values=wide"
    assert check(case, logistic(fast_exp), fast_math=True)
    assert not check(case, logistic(fast_exp))
    assert not check(case, logistic(lambda x: fast_exp(x) * f32(1.00001)), fast_math=True)


def test_a_kernel_can_disclaim_its_devices_fast_math():
    declared = kp.kernel(kp.Softmax, backend="numpy", fast_math=False)(lambda *_: None)
    assert ulp_above("exp", "F32", FAST.overridden(declared.facts), 80) <= 3


def test_fast_division_gives_zero_for_a_huge_divisor(check):
    for divisor, facts, passes in ((1e38, True, True), (1e38, False, False), (1e37, True, False)):
        case = f"elementwise shape=1+1 kind=div data=[1e30]+[{divisor}]"
        assert check(case, lambda *_: 0, fast_math=facts).passed == passes


@pytest.mark.parametrize(("dtype", "factor"), [("F16", 1.04), ("BF16", 1.35)])
def test_a_plain_limit_does_not_count_in_a_narrow_types_ulp(check, dtype, factor):
    case, rough = f"{LOGISTIC} dtype={dtype}", logistic(lambda x: f32(factor) * np.exp(x))
    assert not check(case, rough, ulp={"exp": 106})
    assert check(case, rough, ulp={"exp": {dtype: 106}})


@pytest.mark.parametrize("activation", ["elu", "soft_relu"])
def test_nor_does_it_in_an_activation(check, activation):
    def rough(op, a, b):
        return (np.expm1(-2) if activation == "elu" else np.log1p(np.exp(-2))) * 1.3

    case = f"elementwise shape=1+1 dtype=BF16 kind=add activation={activation} data=[-1]+[-1]"
    assert not check(case, rough, ulp={"exp": 106, "log": 106})


def test_a_rough_f32_result_may_be_rounded_to_the_narrow_type():
    rough = Arithmetic(ulp=(("exp", None, 5.75 * 2**13),))
    calc = kp.Calculator(rough, "F16")
    assert calc.exp(kp.Tensor([0], "F16")).hi == 1 + 6 * 2**-10


@pytest.mark.parametrize(
    ("ulp", "words"), [({"exp": {"S8": 3}}, "type in ulp"), ({"exp": {"F16": 0}}, "at least 0.5")]
)
def test_a_bad_limit_is_named(ulp, words):
    with pytest.raises((kp.UsageError, kp.InvalidConfiguration), match=words):
        kp.kernel(kp.Softmax, backend="numpy", ulp=ulp)


@pytest.mark.parametrize("dtype", ["F32", "BF16", "F16"])
def test_bf16_is_flushed_where_f32_is(dtype):
    calc = kp.Calculator(Arithmetic(flushed=frozenset({"F32"})), dtype)
    tiny = kp.Tensor([kp.DType(dtype).finfo.smallest_normal / 4], dtype)
    assert (calc.mul(tiny, 1024.0).lo == 0) == (dtype != "F16")


@pytest.mark.parametrize(
    ("facts", "listed"),
    [
        ({"ulp": {"exp": 8, "log": 3, "div": 1}}, ["ulp exp=8"]),
        ({"ulp": {"exp": {"F16": 3, "F32": 3}}}, ["ulp exp=3 in F16"]),
        ({"accumulate": "F64", "fast_math": False, "flush_subnormals": False}, []),
        ({"accumulate": "BF16", "multiply": "TF32"}, ["accumulate=BF16", "multiply=TF32"]),
        ({"fast_math": True, "flush_subnormals": True}, ["fast_math", "flush_subnormals"]),
    ],
)
def test_only_facts_that_widen_the_bounds_are_caveats(check, facts, listed):
    (result,) = check("elementwise shape=1+1 kind=add", lambda op, a, b: a + b, **facts)
    assert result.loosened_by == listed


def test_a_caveat_depends_on_the_device_and_the_types():
    facts = {"fast_math": True, "accumulate": "F32", "ulp": (("div", None, 2),)}
    assert loosening(facts, FAST, ["F32"]) == []
    assert loosening(facts, FAST, ["F64"]) == ["ulp div=2", "accumulate=F32"]


@pytest.mark.parametrize("dtype", ["F16", "BF16"])
def test_the_examples_advice_admits_partial_sums_in_the_tensors_type(check, dtype):
    def split_k(op, a, b):
        halves = (a[:, k].astype(f32) @ b[k].astype(f32) for k in (slice(4), slice(4, None)))
        return sum(half.astype(a.dtype).astype(f32) for half in halves)

    example = (Path(__file__).parents[2] / "examples" / "torch_ops.py").read_text()
    advised = re.search(rf'dtypes="{dtype}" with[\s#]+accumulate="(\w+)"', example)[1]
    cases = [f"matmul shape=40x8+8x40 dtype={dtype} values={v}" for v in ("uniform", "wide")]
    assert check(cases, split_k, accumulate=advised)
    assert not check(cases, split_k)
