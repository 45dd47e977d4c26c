"""What an adapter is given for a view, and what is caught around it."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import kernelproof as kp

ADD = "elementwise shape=2x3x4+2x3x4 dtype=F32 kind=add"
STRIDES = {
    "memory_order=1x0+none+none": (12, 1, 3),
    "memory_order=1x2x0+none+none": (1, 8, 2),
    "memory_step=2+none+none": (24, 8, 2),
    "memory_step=0x1+none+none": (4, 0, 1),
    "memory_step=-1x1x-2+none+none": (-24, 8, -2),
    "memory_order=1x0 memory_step=-1x1 memory_pad=0x0x1x2": (24, -1, 6),
}


def result_of(adapter, case, backend="numpy", strided="any"):
    kernel = kp.kernel(kp.Elementwise, backend=backend, strided=strided)(adapter)
    (result,) = kp.check(kernel, cases=[case])
    return result


def add(device, op, x, y, out):
    out.array[...] = x.array + y.array


@pytest.mark.parametrize(("view", "strides"), STRIDES.items())
def test_strides_and_offset_lead_to_the_elements(view, strides):
    def by_hand(device, op, x, y, out):
        assert x.strides == strides
        places = x.offset + np.tensordot(x.strides, np.indices(x.shape), 1)
        out.array[...] = x.buffer.array[places] + y.array

    assert result_of(by_hand, f"{ADD} {view}").outcome == "passed"
    assert set(view.split()) <= set(kp.Case.parse(f"{ADD} {view}").id.split())


@pytest.mark.parametrize("step", [2, -2])
@pytest.mark.parametrize("place", ["between", "below", "above"])
def test_a_write_beside_the_elements_is_caught(step, place):
    def scribble(device, op, x, y, out):
        add(device, op, x, y, out)
        lowest = out.array[..., :: step // 2]
        offset = {"between": 1, "below": -1, "above": 47}[place]
        as_strided(lowest, (2,), (4 * offset,))[1] = 0

    result = result_of(scribble, f"{ADD} memory_step=none+none+{step}")
    assert result.outcome == "out_of_bounds"


@pytest.mark.parametrize("offset", [-1, 47])
def test_guard_pages_lie_against_the_lowest_and_the_highest_element(offset):
    def peek(device, op, x, y, out):
        add(device, op, x, y, out)
        float(as_strided(x.array[..., ::-1], (2,), (4 * offset,))[1])

    assert result_of(peek, f"{ADD} memory_step=-2+none+none").outcome == "out_of_bounds"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("memory_step=0", "written cannot have a memory_step of 0"),
        ("memory_step=0+none+none in_place=0", "written cannot have a memory_step of 0"),
        ("memory_order=2x1", "each of the last axes once"),
        ("memory_order=0x2x3x1", "more axes than its tensor"),
        ("memory_step=two", "memory_step"),
    ],
)
def test_a_bad_view_is_explained(fields, message):
    with pytest.raises(kp.UsageError, match=message):
        kp.Case.parse(f"{ADD} {fields}")


def test_the_data_of_an_expanded_input_must_repeat():
    case = "elementwise shape=2x2+2x2 dtype=F32 kind=add memory_step=0x1+none+none data="
    assert result_of(add, f"{case}[1,2,1,2]+[1,2,3,4]").outcome == "passed"
    with pytest.raises(kp.UsageError, match="input 0 must repeat"):
        result_of(add, f"{case}[1,2,3,4]+[1,2,3,4]")


def test_an_expanded_input_repeats_in_a_case_that_is_judged_in_pieces():
    case = "elementwise shape=900x800+900x800 dtype=F32 kind=add memory_step=0x1+0+none"
    assert result_of(add, case).outcome == "passed"


def test_a_kernel_meets_only_the_views_that_it_names():
    result = result_of(add, f"{ADD} memory_order=1x0", strided=True)
    assert (result.outcome, result.message) == ("unsupported", "does not take permuted tensors")


def test_torch_takes_every_view_but_reversed():
    kernel = kp.kernel(kp.Elementwise, backend=["numpy", "torch"], strided="any")(add)
    results = list(kp.check(kernel, cases=[f"{ADD} {view}" for view in STRIDES]))
    assert len(results) == 2 * len(STRIDES)
    for result in results:
        lacking = result.backend.startswith("torch") and "-" in result.case
        assert result.outcome == ("unsupported" if lacking else "passed")
    with pytest.raises(kp.UsageError, match="torch has no reversed tensors"):
        kp.kernel(kp.Elementwise, backend="torch", strided=["reversed"])(add)
