"""`kp.run`, against results worked out by hand and against torch's own ceil mode."""

import itertools
import subprocess
import sys

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.validation.check import cutting, preparing
from kernelproof.validation.check.defining import built_in_ops
from kernelproof.validation.session.catalogue import shared_cases

BACKENDS = ["reference", "oracle", "opencl", "simd", "simd:neon"]


def counting(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)


def codes(values, scale, zero_point, dtype="QASYMM8"):
    return kp.Tensor(values, dtype, scale=scale, zero_point=zero_point)


WORKED = [
    (kp.Im2Col(2), [counting(1, 1, 2, 3)], None, [[[1, 2, 4, 5], [2, 3, 5, 6]]]),
    (kp.Im2Col(3, pad=1), [codes([[[[7]]]], 1, 128)], None, [[[128] * 4 + [7] + [128] * 4]]),
    (
        kp.DepthwiseIm2Col(2, dilation=2, bias=True),
        [counting(1, 1, 3, 3)],
        None,
        [[[[1, 3, 7, 9, 1]]]],
    ),
    (kp.Elementwise("sub"), [np.uint8([3]), np.uint8([4])], None, [255]),
    (kp.Elementwise("sub", "saturate"), [np.uint8([3]), np.uint8([4])], None, [0]),
    (kp.Elementwise("div", int_division="floor"), [np.int32([-7]), np.int32([2])], None, [-4]),
    (
        kp.Pooling("avg", 2, 2, ceil_mode=True),
        [counting(1, 1, 1 + 2, 3)],
        None,
        [[[[3, 4.5], [7.5, 9]]]],
    ),
    (
        kp.Elementwise("add", activation="relu"),
        [codes([-20, 20], 1, 0, "QASYMM8_SIGNED"), codes([5, 5], 1, 0, "QASYMM8_SIGNED")],
        kp.TensorInfo(zero_point=-10),
        [-10, 15],
    ),
    (kp.Concatenate(), [codes([10], 1, 0), codes([200], 2, 0)], kp.TensorInfo(scale=2), [5, 200]),
    (
        kp.Concatenate(only=1),
        [counting(2), counting(1)],
        kp.Tensor(np.float32([7, 8, 9])),
        [7, 8, 1],
    ),
]


@pytest.mark.parametrize("backend", BACKENDS)
def test_worked_examples(backend):
    for op, inputs, out, expected in WORKED:
        assert kp.run(op, *inputs, backend=backend, out=out).array.tolist() == expected, op


@pytest.mark.parametrize("backend", BACKENDS)
def test_ceil_mode_drops_the_windows_that_torch_drops(backend):
    import torch

    for size, kernel, stride in itertools.product((4, 5, 7), (1, 2, 3), (2, 3)):
        image, pad = counting(1, 2, size, size + 1), kernel // 2
        window = torch.from_numpy(image), kernel, stride, pad
        op = kp.Pooling("max", kernel, stride, pad, ceil_mode=True)
        largest = torch.nn.functional.max_pool2d(*window, ceil_mode=True)
        np.testing.assert_array_equal(
            kp.run(op, image, backend=backend).array, largest, strict=True
        )
        mean = torch.nn.functional.avg_pool2d(*window, ceil_mode=True)
        actual = kp.run(op.replace(kind="avg"), image, backend=backend).array
        np.testing.assert_array_max_ulp(actual, mean.numpy(), 3)


def test_two_outputs_come_as_a_tuple():
    values, indices = kp.run(kp.Pooling("max", 2, indices=True), counting(1, 2, 2, 2))
    assert (values.array.ravel().tolist(), indices.array.ravel().tolist()) == ([4, 8], [3, 7])


def test_meaningless_and_unsupported_are_told_apart():
    with pytest.raises(kp.InvalidConfiguration, match=r"larger than the padded input.*\(9, 9\)"):
        kp.run(kp.Im2Col(9), counting(1, 1, 2, 2), backend="opencl:no such device")
    with pytest.raises(kp.Unsupported, match="does not take F64"):
        kp.run(kp.Elementwise("add"), np.ones(2), np.ones(2), backend="gles")


@pytest.mark.parametrize("op", built_in_ops())
def test_case_cut_into_pieces_gives_the_same_results(op, monkeypatch):
    cut = 0
    for case in shared_cases(op, "smoke")[::2]:
        whole = preparing.prepare(case, 0)
        with monkeypatch.context() as patch:
            patch.setattr(cutting, "PIECE_ELEMENTS", case.size // 5)
            pieces = preparing.PreparedCase(case, whole.whole.inputs)
        outputs = pieces.blank_outputs()
        for piece, index, expected in pieces.expectations(preparing.EXACT):
            outputs[index][piece.window] = expected.value
        with np.errstate(all="ignore"):
            for _, index, expected in whole.expectations(preparing.EXACT):
                assert np.all(expected.admits(outputs[index]) | expected.untouched), case.id
        cut += len(pieces.pieces) > 1
    assert cut >= 10


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, kernelproof as kp; kp.kernel; kp.Pooling; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "pyopencl", "pytest"} & set(loaded)
