"""The legal outputs of a function, from the estimate of its reference."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np
import torch

from kernelproof.arithmetic import Arithmetic
from kernelproof.dtypes import Array, DType
from kernelproof.errors import UsageError
from kernelproof.outcomes import Level
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.formats import FORMATS
from kernelproof.reference.bounds.interval import Interval
from kernelproof.reference.bounds.statistics import StatisticalFailure
from kernelproof.tensors import Tensor
from kernelproof.validation.estimate.estimating import estimate
from kernelproof.validation.estimate.limits import Estimate, Limits
from kernelproof.validation.matches.contract import Contract, Function
from kernelproof.validation.matches.function_op import FunctionOp
from kernelproof.validation.oracle.evaluation import one_thread
from kernelproof.validation.oracle.storage import as_torch

_WORTH_A_GPU = 4096  # input elements; on fewer, a CPU is done before a GPU has started


@attrs.frozen(eq=False, kw_only=True)
class Estimated(Expected):
    """`limits` are the level of the `estimate` that decides."""

    estimate: Estimate
    limits: Limits

    @staticmethod
    def of(found: Estimate, dtype: DType, strict: bool) -> "Estimated":
        limits = found.strict if strict else found.lenient
        own: dict[str, Any] = {"estimate": found, "limits": limits, "free": limits.free}
        if not dtype.is_float:
            return Estimated(dtype, np.asarray(limits.exact, dtype.storage), **own)
        exact = np.asarray(limits.exact)
        with np.errstate(all="ignore"):
            value = np.asarray(FORMATS[dtype].round(exact)).astype(dtype.storage)
            real = Interval(exact, exact - limits.below, exact + limits.above)
        return Estimated(dtype, value, limits.lo, limits.hi, real, nan=limits.nan, **own)

    def admits(self, actual: Array) -> Array:
        return np.asarray(self.limits.admits(actual))

    def statistical_failure(self, actual: Array) -> StatisticalFailure | None:
        excess = self.limits.excess(actual)
        return StatisticalFailure("root mean square", excess, actual.size) if excess > 1 else None

    def level_met(self, actual: Array) -> Level:
        with one_thread():
            strict = self.estimate.strict
        is_met = strict is self.limits or (
            strict.admits(actual).all() and strict.excess(actual) <= 1
        )
        return Level.STRICT if is_met else Level.LENIENT


def is_strict(compute: Any) -> bool:
    if compute is not None and compute != DType.F32:
        raise UsageError(f'compute is "F32", which demands the strict limits, not {compute!r}')
    return compute is not None


def expected_outputs(
    reference: Function,
    contract: Contract,
    inputs: Sequence[torch.Tensor],
    arithmetic: Arithmetic,
    strict: bool,
) -> tuple[Expected, ...]:
    """One for each of the contract's outputs."""
    upstream = contract.upstream(inputs[0].device) if contract.wrt else None
    results_of = partial(contract.results_of, reference)
    is_small = sum(tensor.numel() for tensor in inputs) < _WORTH_A_GPU
    device = "cpu" if is_small else None
    found = estimate(results_of, inputs, upstream, contract.wrt, arithmetic, device=device)
    estimates = [*found.outputs, *(found.gradients[index] for index in contract.wrt)]
    pairs = zip(estimates, contract.outputs, strict=False)
    expected = tuple(Estimated.of(each, spec.dtype, strict) for each, spec in pairs)
    return expected + expected[: len(contract.outputs) - len(expected)]


def by_estimate(calc: Calculator, op: FunctionOp, *tensors: Any) -> tuple[Expected, ...]:
    """The reference, as `define_op` takes it, of every declared function."""
    given = [tensor for tensor in tensors if isinstance(tensor, Tensor)]
    contract = op.contract(*(tensor.spec for tensor in given))
    inputs = [as_torch(np.array(tensor.array, order="C"), tensor.spec) for tensor in given]
    reference = op.bound(op.matched.reference)
    with one_thread():
        return expected_outputs(reference, contract, inputs, calc.arithmetic, op.matched.strict)
