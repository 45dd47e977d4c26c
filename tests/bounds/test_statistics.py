"""Errors with a common cause raise no alarm, and a real drift beside them still does."""

import numpy as np
import pytest

U = 2.0**-24


def in_order(a, b, start=0):
    total = np.float32(start)
    for k in range(a.shape[1]):
        total = total + a[:, k, None] * b[k]
    return total


def rounded_down(exact):
    nearest = exact.astype(np.float32)
    return np.where(nearest > exact, np.nextafter(nearest, np.float32(-np.inf)), nearest)


@pytest.mark.parametrize("seed", [8, 9])
@pytest.mark.parametrize(
    "linear",
    [lambda op, a, b, bias: in_order(a, b) + bias, lambda op, a, b, bias: in_order(a, b, bias)],
    ids=["bias_last", "bias_first"],
)
def test_sums_that_share_a_bias_pass(check, linear, seed):
    assert check(["matmul shape=66000x4+4x2+2", "matmul shape=66000x1+1x3+3"], linear, seed)


@pytest.mark.parametrize("shape", ["32x4+4x32+32", "9000x2+2x2+2"])
def test_rounding_down_is_caught_beside_a_bias(check, shape):
    def linear(op, a, b, bias):
        total = bias
        for k in range(a.shape[1]):
            total = rounded_down(total + a[:, k, None].astype(float) * b[k])
        return total

    (result,) = check(f"matmul shape={shape}", linear)
    assert "too low" in result.message


def test_one_downward_rounding_is_caught_among_many_biases(check):
    def linear(op, a, b, bias):
        return rounded_down(in_order(a, b).astype(float) + bias)

    (result,) = check("matmul shape=200x4+4x200+200", linear)
    assert "too low" in result.message


def with_ones(a):
    return np.concatenate([a[:, 1:], np.ones_like(a[:, :1])], axis=1)


def same(a):
    return a


# How a reference makes its two factors from the inputs, and the inputs' shapes.
REPEATS = {
    "one_row": (lambda a: np.broadcast_to(a[:1], a.shape), same, "3000x4+4x8"),
    "few_rows": (lambda a: a[np.arange(len(a)) % 20], same, "40000x3+3x8"),
    "column_of_ones": (with_ones, same, "90000x3+3x2"),
    "one_term": (lambda a: a[:, [0] * 4000], lambda b: b[[0] * 4000], "40x2+2x40"),
}


@pytest.mark.parametrize("name", REPEATS)
def test_sums_of_repeated_values_pass(check, own_op, name):
    left, right, shape = REPEATS[name]
    op = own_op(
        name,
        lambda calc, a, b: calc.dot(calc.load(a).moved(left), calc.load(b).moved(right)),
        lambda a, b: (a.shape[0], b.shape[1]),
    )
    for seed in range(3):
        assert check(f"{op} shape={shape}", lambda op, a, b: in_order(left(a), right(b)), seed)


def test_magnitudes_are_not_taken_for_centred_values(check, own_op):
    op = own_op(
        "dot_of_magnitudes",
        lambda calc, a, b: calc.dot(abs(calc.load(a)), abs(calc.load(b))),
        lambda a, b: (a.shape[0], b.shape[1]),
    )

    def in_f16(op, a, b):
        return np.add.accumulate(abs(a.T[:, :, None] * b[:, None]))[-1]

    assert check(f"{op} shape=32x1500+1500x32 dtype=F16", in_f16, accumulate="F16")


MOVES = {
    "flattened": np.ravel,
    "transposed": np.transpose,
    "tiled": lambda y: np.tile(y, (300, 1)),
    "masked": lambda y: np.where(np.tri(*y.shape, dtype=bool), y, -np.inf),
}


@pytest.mark.parametrize("name", MOVES)
def test_moved_sums_are_still_tested_together(check, own_op, name):
    move = MOVES[name]
    op = own_op(
        f"{name}_dot",
        lambda calc, a, b: calc.dot(a, b).moved(move),
        lambda a, b: move(np.zeros((a.shape[0], b.shape[1]))).shape,
    )
    case = f"{op} shape=48x256+256x50"
    assert check(case, lambda op, a, b: move(in_order(a, b)))
    (result,) = check(case, lambda op, a, b: move(a @ b + 9 * U * (abs(a) @ abs(b))))
    assert "too high" in result.message
