"""Tells a narrow type from a lost term or a wrong scale, whose errors may be just as small."""

from collections.abc import Callable

import attrs
import numpy as np

from kernelproof import blocks
from kernelproof.arithmetic import Arithmetic
from kernelproof.dtypes import Array
from kernelproof.fixtures.domains import confined
from kernelproof.fixtures.randomness import Random
from kernelproof.reference.bounds.formats import F16
from kernelproof.tensors import Tensor, TensorSpec
from kernelproof.validation.check.preparing import PreparedCase
from kernelproof.validation.check.verdict import Verdict

_LAST_ROUNDINGS = 2  # in ULP of F16, for what follows an exact sum, such as a division


def fails_without_rounding(
    prepared: PreparedCase, arithmetic: Arithmetic, check: Callable[[PreparedCase], Verdict]
) -> bool:
    """Whether the kernel is also wrong on inputs of 1 and -1, whose sums even F16 holds exactly."""
    probe = _with_signs(prepared, 1)
    verdict = check(probe)
    if verdict.mismatch is None:
        return verdict.outcome.failed
    right = _exact(probe, arithmetic, verdict.mismatch.output)
    if np.array_equal(right, np.rint(right)):
        return bool(np.any(verdict.mismatch.wrong & (F16.round(right) == right)))
    if np.all(verdict.mismatch.errors() <= _LAST_ROUNDINGS * F16.ulp(right)):
        return False
    # The sums are exact only if the op adds up the inputs themselves, and not their exponentials
    # or squares. Its result is then affine in the main input.
    opposite, zero = (
        _exact(_with_signs(prepared, factor), arithmetic, verdict.mismatch.output)
        for factor in (-1, 0)
    )
    return bool(np.allclose(right + opposite, 2 * zero, rtol=0, atol=1e-9))


def _with_signs(prepared: PreparedCase, factor: int) -> PreparedCase:
    """Float inputs become 1 or -1 at random, and the main one is multiplied by `factor`."""
    case, random = attrs.evolve(prepared.case, values="small", data=()), Random("signs")
    inputs = list(prepared.whole.inputs)
    for index, tensor in enumerate(inputs):
        if tensor.dtype.is_float or tensor.dtype.is_block:
            signs = random.choice(tensor.shape, [1, -1])
            signs = signs * (factor if index == case.op.main_input() else 1)
            inputs[index] = confined(case, index, _holding(signs, tensor.spec), random)
    return PreparedCase(case, inputs)


def _holding(signs: Array, spec: TensorSpec) -> Tensor:
    if spec.dtype.is_block:
        rows = np.moveaxis(signs, spec.block_axis, -1)
        return Tensor.of(blocks.unscaled(rows, spec.dtype), spec)
    return Tensor.of(np.asarray(signs, spec.dtype.storage), spec)


def _exact(prepared: PreparedCase, arithmetic: Arithmetic, output: int) -> Array:
    expected = prepared.definition.expected(prepared.whole, arithmetic)[output]
    values = expected.value if expected.real is None else expected.real.exact
    return np.broadcast_to(values, expected.value.shape).astype(float)
