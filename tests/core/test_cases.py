"""Case ids, the built-in tiers and the values that cases hold."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernelproof as kp
from kernelproof.fixtures.inputs import inputs_of
from kernelproof.validation.check.defining import built_in_ops
from kernelproof.validation.session.catalogue import shared_cases

FIRST_OPS = ("im2col", "depthwise_im2col", "elementwise", "pooling", "concatenate")
GENERATORS = (
    *("uniform", "positive", "negative", "small", "extremes", "large", "wide", "subnormal"),
    *("lowest", "special", "distinct", "repeated", "far_mean", "corner_codes", "few_terms"),
)


def test_every_id_gives_its_case_back(built_in_cases):
    for case in built_in_cases("precommit"):
        again = kp.Case.parse(case.id)
        assert (again.op, again.tensors, again.memory_pad) == (
            case.op,
            case.tensors,
            case.memory_pad,
        )


def test_every_op_has_a_huge_case(built_in_cases):
    huge = built_in_cases("huge")
    assert all(max(t.size for t in case.tensors) > 2**31 for case in huge)
    assert {case.op.name for case in huge} == set(built_in_ops())


@pytest.mark.parametrize("op", ["pooling", "matmul"])
def test_each_tier_holds_the_one_before(op):
    assert set(shared_cases(op, "smoke")) < set(shared_cases(op, "precommit"))
    assert set(shared_cases(op, "precommit")) < set(shared_cases(op, "nightly"))


@pytest.mark.parametrize("op", FIRST_OPS)
def test_precommit_has_every_short_width_and_each_axis_long(op):
    shapes = [case.inputs[0].shape for case in shared_cases(op, "precommit")]
    shapes += [
        case.outputs[0].shape for case in shared_cases(op, "precommit") if op == "elementwise"
    ]
    assert {shape[-1] for shape in shapes if shape} >= set(range(1, 36))
    long_axes = {axis for s in shapes if len(s) == 4 for axis in range(4) if s[axis] > 65535}
    assert long_axes == {0, 1, 2, 3}


def test_values_depend_on_id_and_seed_alone():
    case, other = shared_cases("pooling", "smoke")[:2]
    first = inputs_of(case, 5)[0].array.tobytes()
    inputs_of(other, 5)
    assert first == inputs_of(case, 5)[0].array.tobytes() != inputs_of(case, 6)[0].array.tobytes()


def test_every_generator_serves_every_type():
    plain = [dtype for dtype in kp.DType if dtype not in ("QSYMM8_PER_CHANNEL", "BOOL")]
    for name, dtype in itertools.product(GENERATORS, plain):
        fields = "dequantize shape=96" if dtype.is_extra else "concatenate shape=99"
        (tensor,) = inputs_of(kp.Case.parse(f"{fields} dtype={dtype} values={name}"), 0)
        assert tensor.array.dtype == dtype.storage
        at_the_floor = name in ("negative", "lowest") and dtype.limits[0] == 0
        assert tensor.array.any() or at_the_floor, (name, dtype)


def test_every_generator_gives_a_boolean_operand_a_mask():
    class Masked(kp.Op):
        inputs = {"x": "rows n", "mask": kp.Operand("rows n", dtype="BOOL")}

    for name in GENERATORS:
        _, mask = inputs_of(kp.Case.parse(f"masked shape=40x9+40x9 values={name}"), 0)
        assert mask.array.dtype == bool
        assert 0.3 < mask.array.mean() < 0.7, name
    with pytest.raises(kp.InvalidConfiguration, match="does not take BOOL"):
        kp.Case.parse("concatenate shape=99 dtype=BOOL")


@pytest.mark.parametrize("seed", range(8))
def test_repeated_values_stay_apart_in_an_unsigned_type(seed):
    (tensor,) = inputs_of(kp.Case.parse("concatenate shape=99 dtype=U8 values=repeated"), seed)
    assert len(set(tensor.array)) == 3


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.integers(1, 5), min_size=1, max_size=5))
def test_pairwise_brings_every_two_values_together(sizes):
    rows = list(kp.pairwise(*(kp.axis(str(i), *range(n)) for i, n in enumerate(sizes))))
    for a, b in itertools.combinations(range(len(sizes)), 2):
        assert len({(row[str(a)], row[str(b)]) for row in rows}) == sizes[a] * sizes[b]
    assert len(rows) <= 2 * np.prod(sorted(sizes)[-2:])


def test_combinators_compose():
    rows = kp.zip(kp.axis("a", 1, 2), kp.axis("b", 3, 4)) * {"c": 5} + [{"d": 6}]
    assert list(rows) == [{"a": 1, "b": 3, "c": 5}, {"a": 2, "b": 4, "c": 5}, {"d": 6}]
    with pytest.raises(kp.UsageError, match="parts of one size"):
        kp.zip(kp.axis("a", 1), kp.axis("b", 3, 4))
