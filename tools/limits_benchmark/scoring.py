"""Runs one function's kernels on its cases, and asks each rule for its verdict."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor

from kernelproof.arithmetic import Arithmetic
from kernelproof.validation.estimate.estimating import estimate
from kernelproof.validation.estimate.limits import Estimate, Limits
from tools.limits_benchmark.parts import TYPES, Draw, Function, Kernel, Run

_DEFAULT_RTOL = {torch.float32: 1.3e-6, torch.float16: 1e-3, torch.bfloat16: 1.6e-2}


@attrs.frozen
class Result:
    """One output or gradient of one kernel, with all that the rules compare it to."""

    kernel: Kernel
    actual: Tensor
    eager: Tensor
    exact: Tensor
    """What the reference gives on float64 copies of the inputs."""
    estimate: Estimate

    def close_to(self, wanted: Tensor, rtol: float | None = None, atol: float = 1e-5) -> bool:
        """No rule is held to the elements where the reference itself gives NaN."""
        if not wanted.is_floating_point():
            return torch.equal(self.actual, wanted)
        rtol = rtol or _DEFAULT_RTOL[self.actual.dtype]
        close = self.actual.double().isclose(wanted.double(), rtol, atol)
        return bool((close | wanted.isnan() | self.exact.isnan()).all())

    def within(self, limits: Limits) -> bool:
        actual = (self.actual.double() if self.actual.is_floating_point() else self.actual).numpy()
        return bool(np.all(limits.admits(actual))) and limits.excess(actual) <= 1


def _twice_eager(result: Result) -> bool:
    """As in FlashAttention's tests, with one rounding to spare for where eager torch is exact."""
    if not result.actual.is_floating_point():
        return result.close_to(result.eager)
    exact = result.exact
    error = (result.eager - exact).nan_to_num(0, 0, 0).abs().max()
    rounding = exact.nan_to_num(0, 0, 0).abs().max() * torch.finfo(result.actual.dtype).eps
    return result.close_to(exact, 1e-300, float(2 * error + rounding))


OURS = 'estimated limits, with `compute="F32"` where the kernel means to'
RULES: dict[str, Callable[[Result], bool]] = {
    "`assert_close` to the reference in the same type": lambda r: r.close_to(r.eager),
    "`assert_close` to the reference in float64": lambda r: r.close_to(r.exact.to(r.eager.dtype)),
    "`allclose` with 1e-2": lambda r: r.close_to(r.eager, 1e-2, 1e-2),
    "at most twice the error of eager torch": _twice_eager,
    "estimated limits, nothing declared": lambda r: r.within(r.estimate.lenient),
    OURS: lambda r: r.within(r.estimate.strict if r.kernel.f32_inside else r.estimate.lenient),
}


def _outputs(run: Run, inputs: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    outputs = run(*leaves)
    several = list(outputs) if isinstance(outputs, tuple) else [outputs]
    return several, [x for x in leaves if x.requires_grad]


def _results(run: Run, inputs: Sequence[Tensor], upstream: Sequence[Tensor | None]) -> list[Tensor]:
    outputs, leaves = _outputs(run, inputs)
    roots, given = zip(
        *(p for p in zip(outputs, upstream, strict=True) if p[1] is not None), strict=True
    )
    return [x.detach().cpu() for x in (*outputs, *torch.autograd.grad(roots, leaves, given))]


def _doubled(tensors: Sequence[Any]) -> list[Any]:
    return [x.double() if x is not None and x.is_floating_point() else x for x in tensors]


def results_of(function: Function, dtype: str, seed: int, device: str) -> dict[str, list[Result]]:
    """By the case's name and the result's number."""
    draw = Draw(TYPES[dtype], device, torch.Generator().manual_seed(seed))
    arithmetic = Arithmetic(fast_math=device == "cuda")
    results: dict[str, list[Result]] = {}
    for name, inputs in function.cases(draw).items():
        # Gradients with a mean of zero hide some faults, and others hide other faults.
        upstream = [
            draw(*y.shape, mean=0.5 * (seed % 2)) if y.requires_grad else None
            for y in _outputs(function.reference, inputs)[0]
        ]
        found = estimate(function.reference, inputs, upstream, None, arithmetic, seed, device)
        estimates = [*found.outputs, *found.gradients.values()]
        eager = _results(function.reference, inputs, upstream)
        exact = _results(function.reference, _doubled(inputs), _doubled(upstream))
        for kernel in function.kernels:
            if dtype in kernel.types:
                actual = _results(kernel.run, inputs, upstream)
                for number, parts in enumerate(zip(actual, eager, exact, estimates, strict=True)):
                    results.setdefault(f"{name}, result {number}", []).append(
                        Result(kernel, *parts)
                    )
    return results


def failures(function: Function, dtype: str, seed: int, device: str) -> dict[tuple[str, str], str]:
    """For each rule and each kernel that it fails, where it first does."""
    failed: dict[tuple[str, str], str] = {}
    for where, results in results_of(function, dtype, seed, device).items():
        for result in results:
            for rule, passes in RULES.items():
                if (rule, result.kernel.name) not in failed and not passes(result):
                    failed[rule, result.kernel.name] = where
    return failed
