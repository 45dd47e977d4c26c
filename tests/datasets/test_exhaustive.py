import numpy as np
import pytest

from kernelproof.activation import ACTIVATIONS
from kernelproof.device_impl.runtime.loading import built_in_kernels
from kernelproof.dtypes import DType, bits_of
from kernelproof.fixtures.inputs import inputs_of
from kernelproof.ops.elementwise import KINDS, kind_takes
from kernelproof.validation.session.catalogue import shared_cases


@pytest.fixture(scope="module")
def exhaustive():
    """The precommit tier's exhaustive cases that some built-in kernel takes."""
    cases = [c for c in shared_cases("elementwise", "precommit") if c.values == "exhaustive"]
    return [c for c in cases if any(not k.constraints.refusal(c) for k in built_in_kernels())]


@pytest.mark.parametrize("dtype", [DType.U8, DType.S8, DType.QASYMM8, DType.QASYMM8_SIGNED])
def test_each_8_bit_kind_meets_every_pair(dtype, exhaustive):
    complete = set()
    for case in exhaustive:
        if case.dtype == dtype and case.op.activation is None:
            x, y = (bits_of(tensor.array).astype(int) for tensor in inputs_of(case, seed=0))
            if np.unique(256 * x + y).size == 65536:
                complete.add(case.op.kind)
    assert complete == {kind for kind in KINDS if kind_takes(kind, dtype)}


def test_each_activation_meets_every_f16_value(exhaustive):
    complete = set()
    for case in exhaustive:
        if case.dtype == "F16" and case.op.kind == "add":
            x, y = (tensor.array for tensor in inputs_of(case, seed=0))
            if np.unique(bits_of(x)).size == 65536 and not y.any():  # so the sum is x itself
                complete.add(case.op.activation.name)
    assert complete == set(ACTIVATIONS)
