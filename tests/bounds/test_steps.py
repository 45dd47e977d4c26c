"""The steps of `calc`, from just inside and just outside their bounds."""

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.arithmetic import Arithmetic

f32, U = np.float32, 2.0**-24
IEEE = Arithmetic()


def admits(reference, inputs, result, output="F32", arithmetic=IEEE):
    """Whether `result` is legal for `reference(calc, *inputs)` in every element."""
    inputs = [x if isinstance(x, kp.Tensor) else kp.Tensor(x, "F32") for x in inputs]
    types = [x.dtype for x in inputs], [kp.DType(output)]
    calc = kp.Calculator(arithmetic, inputs[0].dtype).for_types(*types)
    with np.errstate(all="ignore"):
        interval = reference(calc, *inputs)
        expected = calc.store(interval, kp.TensorSpec(interval.shape, output))
        return bool(expected.admits(kp.Tensor(result, output).array).all())


@pytest.mark.parametrize("name", ["sin", "cos"])
@pytest.mark.parametrize(
    ("arithmetic", "x", "inside", "outside"),
    [
        (IEEE, 1, 3.4 * U, 4.6 * U),
        (IEEE, 1001, 1.7 * U, 4.6 * U),
        (Arithmetic(fast_math=True), 1, 6.5 * U, 7.6 * U),
        (Arithmetic(glsl=True), 1, 0.99 * 2**-11, 1.01 * 2**-11),
        (Arithmetic(glsl=True), 10, 9.9 * 2**-12, 10.1 * 2**-12),
    ],
)
def test_sine_and_cosine(name, arithmetic, x, inside, outside):
    step, exact = getattr(kp.Calculator, name), getattr(np, name)(x)
    for sign in (1, -1):
        assert admits(step, [[x]], [exact + sign * inside], arithmetic=arithmetic)
        assert not admits(step, [[x]], [exact + sign * outside], arithmetic=arithmetic)


@pytest.mark.parametrize(
    ("name", "middle", "inside", "outside"),
    [("sin", 1.5, 1, 0.8), ("sin", -7.8, -1, -0.8), ("cos", 3.1, -1, -0.8), ("cos", 1, 0.87, 0.9)],
)
def test_a_wave_reaches_its_crest_between_the_ends_of_an_interval(name, middle, inside, outside):
    def reference(calc, x):
        return getattr(calc, name)(calc.load(x).widened(0.5))

    assert admits(reference, [[middle]], [inside])
    assert not admits(reference, [[middle]], [outside])


def test_the_sine_of_infinity_is_nan():
    assert admits(kp.Calculator.sin, [[np.inf]], [np.nan])
    assert not admits(kp.Calculator.sin, [[np.inf]], [0])


def test_where_takes_one_branch_with_its_errors_and_none_of_the_others():
    def reference(calc, x, mask):
        return calc.where(mask, calc.sqrt(calc.mul(x, 1.0)), -1.0)

    inputs = [[9, -4], kp.Tensor([2, 0], "U8")]
    assert admits(reference, inputs, [3 + 12 * U, -1])
    for wrong in ([3 + 16 * U, -1], [3, -1 + U], [3, np.nan]):
        assert not admits(reference, inputs, wrong)


def test_where_refuses_a_computed_condition():
    with pytest.raises(kp.UsageError, match="by_sign"):
        admits(lambda calc, x: calc.where(calc.load(x), x, 0), [[1]], [1])


@pytest.mark.parametrize("fill", [0, 1, -np.inf])
def test_moved_may_put_constants_among_the_elements(check, own_op, fill):
    def masked(values):
        return np.where(np.arange(8) % 2 == 0, values, fill)

    op = own_op(
        "masked_log",
        lambda calc, a, b: calc.log(calc.add(calc.mul(a, 0.1), 0.1)).moved(masked),
        lambda a, b: a,
    )
    case = f"{op} shape=8+1 data=[-1,-1,-2,-2,1,1,2,2]+[0]"
    assert check(case, lambda op, a, b: masked(np.log(a * f32(0.1) + f32(0.1))))
    assert not check(case, lambda op, a, b: np.log(a * f32(0.1) + f32(0.1)))


def test_moved_refuses_to_compute():
    with pytest.raises(kp.UsageError, match="moves elements"):
        admits(lambda calc, x: calc.exp(x).moved(np.negative), [[1]], [1])


CUBE = np.arange(24).reshape(2, 3, 4) ** 2


@pytest.mark.parametrize("name", ["max", "min"])
@pytest.mark.parametrize(("axis", "keepdims"), [(-1, False), ((0, 2), True), (None, False)])
def test_extremes_keep_the_error_of_their_element(name, axis, keepdims):
    def reference(calc, x):
        return getattr(calc, name)(calc.load(x).widened(0.25), axis, keepdims)

    exact = getattr(np, name)(CUBE, axis, keepdims=keepdims)
    legal = [admits(reference, [CUBE], exact + error) for error in (-0.26, -0.25, 0.25, 0.26)]
    assert legal == [False, True, True, False]


@pytest.mark.parametrize(
    ("nan", "legal"), [("any", [1, 1, 0]), ("ignore", [0, 1, 0]), ("propagate", [1, 0, 0])]
)
def test_a_minimum_follows_the_rule_for_nan(nan, legal):
    row, arithmetic = [3, np.nan, 5], Arithmetic(nan=nan)
    found = [admits(kp.Calculator.min, [row], r, arithmetic=arithmetic) for r in (np.nan, 3, 5)]
    assert found == legal


@pytest.mark.parametrize(
    ("name", "axis", "inside", "outside"),
    [("sum", (0, 2), 6, 8), ("sum", None, 21, 25), ("mean", (0, -1), 12, 15)],
)
def test_a_sum_over_several_axes_counts_all_its_terms(name, axis, inside, outside):
    def reference(calc, x):
        return getattr(calc, name)(x, axis)

    x = np.full((2, 3, 4), 1.75)
    exact = getattr(np, name)(x, axis)
    assert admits(reference, [x], exact * (1 + inside * U))
    assert not admits(reference, [x], exact * (1 + outside * U))


def bf16(*values):
    return kp.Tensor(values, "BF16")


@pytest.mark.parametrize(("facts", "legal"), [({}, False), ({"accumulate": "BF16"}, True)])
def test_a_step_in_the_accumulators_type_does_not_round_to_the_tensors(facts, legal):
    def cancelled(calc, x):
        return calc.sub(calc.add(x, 256.0), 256.0)

    def wide(calc, x):
        return cancelled(calc.accumulator, x)

    assert admits(cancelled, [bf16(0.5)], [0], "BF16")
    assert admits(wide, [bf16(0.5)], [0], "BF16", Arithmetic(**facts)) == legal


@pytest.mark.parametrize(
    ("types", "output", "legal"),
    [
        ("BF16+F32", "BF16", True),
        ("F32+BF16", "BF16", True),
        ("S32+BF16", "BF16", True),
        ("BF16+BF16", "F32", True),
        ("BF16+F32", "F32", False),
        ("F32+BF16", "F32", False),
        ("F32+F32", "BF16", False),
    ],
)
def test_the_types_of_all_tensors_decide_what_a_step_may_round_to(
    check, own_op, types, output, legal
):
    op = own_op(
        "add_and_subtract",
        lambda calc, a, b: calc.sub(calc.add(a, b), a),
        lambda a, b: kp.TensorSpec(a.shape, output),
    )
    case = f"{op} shape=1+1 dtype={types} data=[256]+[0.5]"
    assert check(case, lambda *_: 0.5)
    assert check(case, lambda *_: 0).passed == legal


def test_a_narrow_input_may_be_computed_in_until_a_wider_one_comes_in():
    def scaled(calc, x, weight):
        return calc.mul(x, calc.add(weight, 1.0))

    def tenth(calc, x, weight):
        return calc.mul(x, 0.1)

    assert admits(scaled, [[3], bf16(2**-9)], [3])
    assert not admits(tenth, [[1], bf16(1)], bf16(0.1).array)
