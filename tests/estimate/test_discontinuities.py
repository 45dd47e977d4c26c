"""Where rounding decides between far-apart results, each is right, and nothing else is."""

import math

import pytest
import torch

import kernelproof as kp

TIED = torch.tensor([[1.0, 5, 3, 5, 3, 0]])


def admitted(result, reference, *inputs):
    try:
        kp.assert_matches(lambda *_: result, reference, *inputs)
    except AssertionError:
        return False
    return True


def test_argmax_may_be_any_tied_index():
    right = [i for i in range(-1, 7) if admitted(torch.tensor([i]), lambda x: x.argmax(1), TIED)]
    assert right == [1, 3]


@pytest.mark.parametrize(
    ("indices", "in_order", "in_any_order"),
    [
        ([1, 3, 2], True, True),
        ([3, 1, 4], True, True),
        ([4, 1, 3], False, True),
        ([1, 1, 2], False, False),
        ([1, 2, 4], False, False),
        ([1, 3, 0], False, False),
    ],
)
def test_top_k_may_break_ties_but_not_repeat_an_index(indices, in_order, in_any_order):
    result = torch.tensor([indices], dtype=torch.int32)
    assert admitted(result, lambda x: x.topk(3).indices.int(), TIED) == in_order
    assert admitted(result, lambda x: x.topk(3, sorted=False).indices.int(), TIED) == in_any_order


def test_a_stable_sort_has_one_order():
    result = torch.tensor([[5, 0, 4, 2, 1, 3]])
    assert admitted(result, lambda x: x.argsort(), TIED)
    assert not admitted(result, lambda x: x.argsort(stable=True), TIED)


def test_keys_within_a_rounding_are_tied():
    x = torch.tensor([1.0, 1.0078125, 0.9], dtype=torch.bfloat16)
    right = [i for i in range(3) if admitted(torch.tensor(i), lambda x: x.sigmoid().argmax(), x)]
    assert right[:2] == [0, 1]
    assert not admitted(torch.tensor(0), lambda x: x.sigmoid().argmax(), x.float())


@pytest.mark.parametrize("reference", [lambda x: x.amax(1), lambda x: x.max(1).values])
def test_a_maximum_may_give_its_gradient_to_any_tied_element(reference):
    def through(column):
        return lambda x: reference(x).detach() + (x - x.detach())[:, column]

    x = TIED.clone().requires_grad_()
    for right in (through(1), through(3), lambda x: x.amax(1)):
        kp.assert_matches(right, reference, x)
    with pytest.raises(AssertionError, match="gradient"):
        kp.assert_matches(through(2), reference, x)


def test_a_kink_may_have_either_slope():
    x = torch.tensor([-1.0, 0, 2], requires_grad=True)
    kp.assert_matches(lambda x: x * (x >= 0), torch.relu, x)
    with pytest.raises(AssertionError, match="gradient"):
        kp.assert_matches(lambda x: x + (-x).relu().detach(), torch.relu, x)


def test_many_kinks_in_one_sum_may_all_take_the_other_slope():
    generator = torch.Generator().manual_seed(0)
    x, w = (torch.randint(-1, 2, (60, 4), generator=generator).float() for _ in range(2))
    kp.assert_matches(
        lambda x, w: (x @ w.T) * (x @ w.T >= 0),
        lambda x, w: (x @ w.T).relu(),
        x.requires_grad_(),
        w,
    )


def test_a_rounding_on_its_edge_may_go_either_way():
    def quantized(x):
        return (x / 0.1).round().to(torch.int8)

    def codes(*numbers):
        return torch.tensor(numbers, dtype=torch.int8)

    x = torch.tensor([0.25, 0.27])
    assert admitted(codes(2, 3), quantized, x)
    assert admitted(codes(3, 3), quantized, x)
    assert not admitted(codes(4, 3), quantized, x)
    assert not admitted(codes(3, 2), quantized, x)


def test_only_a_computed_comparison_has_an_edge():
    x, both = torch.tensor([0.5, 0.75]), torch.tensor([True, True])
    assert admitted(both, lambda x: x.exp().log() > 0.5, x)
    assert not admitted(both, lambda x: x > 0.5, x)


@pytest.mark.parametrize("fill", [-math.inf, -1e9, -1e4])
@pytest.mark.parametrize("given", [0, math.nan])
def test_a_wholly_masked_row_may_hold_anything(fill, given):
    def reference(x):
        return x.masked_fill(torch.tensor([[True], [False]]), fill).softmax(1)

    x = torch.zeros(2, 2)
    assert admitted(torch.tensor([[given, given], [0.5, 0.5]]), reference, x)
    assert not admitted(torch.tensor([[0.5, 0.5], [given, given]]), reference, x)


@pytest.mark.filterwarnings("ignore:.* were not judged")
def test_a_step_may_overflow_only_where_the_reference_does():
    def length(x):
        return x.square().sum().sqrt()

    def widened(x):
        return length(x.float()).half()

    x = torch.tensor([300.0, 400], dtype=torch.float16)
    kp.assert_matches(widened, length, x)
    kp.assert_matches(length, length, x)
    with pytest.raises(AssertionError, match="inf"):
        kp.assert_matches(length, widened, x)


def test_a_result_that_overflows_is_infinite():
    x = torch.tensor([300.0], dtype=torch.float16)
    right = [
        y for y in (math.inf, -math.inf, math.nan, 65504) if admitted(x * 0 + y, torch.square, x)
    ]
    assert right == [math.inf]


def test_any_result_is_right_where_the_reference_means_nothing():
    x = torch.tensor([-1.0, 4])
    assert admitted(torch.tensor([7.0, 2]), torch.sqrt, x)
    assert not admitted(torch.tensor([math.nan, math.nan]), torch.sqrt, x)
