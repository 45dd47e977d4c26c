import math

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.device_impl.backends.gles.kernels import elementwise, pooling
from kernelproof.device_impl.backends.gles.kernels.launching import GROUP_SIZE, grid_of
from kernelproof.device_impl.backends.gles.kernels.pooling import VARIANTS, variant_of
from kernelproof.ops.window import to_nchw
from kernelproof.validation.session.catalogue import shared_cases


def taken_by(kernel):
    cases = shared_cases(kernel.constraints.op.name, "precommit")
    return [case for case in cases if not kernel.constraints.refusal(case)]


def test_precommit_reaches_every_pooling_variant_of_every_kind_and_type():
    reached = {
        (
            variant_of(case.op, *to_nchw(case.inputs[0].shape, case.op.layout)[2:]),
            case.op.kind,
            case.dtype,
        )
        for case in taken_by(pooling.gles_pooling)
        if case.outputs[0].size
    }
    kinds, dtypes = ("max", "avg", "l2"), ("F32", "F16")
    assert reached == {(v, kind, dtype) for v in VARIANTS for kind in kinds for dtype in dtypes}


def test_precommit_reaches_every_elementwise_variant_in_both_types():
    kinds = ("add", "sub", "mul", "div", "min", "max", "squared_diff", "power", "prelu")
    reached = {(case.op.kind, case.dtype) for case in taken_by(elementwise.gles_elementwise)}
    assert reached == {(kind, dtype) for kind in kinds for dtype in ("F32", "F16")}


@pytest.mark.parametrize(
    ("fields", "variant"),
    [
        ("shape=1x3x7x13 kernel=3x3 stride=1x3 pad=1 memory_pad=0x1x1x0", "3_optimized"),
        ("shape=1x3x7x13 kernel=3x3 stride=1x4 pad=1", "3"),
        ("shape=1x3x300x300", "cooperative"),  # more cells than llvmpipe has loop passes
    ],
)
def test_results_name_the_variant(gles, fields, variant):
    (result,) = kp.check(pooling.gles_pooling, cases=[f"pooling dtype=F16 kind=avg {fields}"])
    assert (result.outcome, result.variant) == ("passed", variant), result.message


@pytest.mark.parametrize("invocations", [1, GROUP_SIZE * 65535, GROUP_SIZE * 65535 + 1, 2**30])
def test_grids_fit_every_device(invocations):
    across, down = grid_of(invocations)
    assert across * down >= invocations
    assert max(math.ceil(across / GROUP_SIZE), down) <= 65535


def test_a_folded_grid_covers_every_element(gles):
    x = np.arange(GROUP_SIZE * 65535 + 7, dtype=np.float32)
    assert np.array_equal(kp.run(kp.Concatenate(), kp.Tensor(x), backend="gles").array, x)


def test_a_quantized_type_is_unsupported(gles):
    x = kp.Tensor(np.zeros((1, 1, 2, 2), np.uint8), "QASYMM8", scale=1.0)
    with pytest.raises(kp.Unsupported, match="QASYMM8"):
        kp.run(kp.Pooling("max", 2), x, backend="gles")
