"""`run`: one op on given tensors, on the reference, the oracle or a built-in kernel."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelproof.block_axes import with_blocks_placed
from kernelproof.case import Case
from kernelproof.device_impl.backends import as_target, backend_of
from kernelproof.device_impl.runtime.client import WorkerPool
from kernelproof.device_impl.runtime.fences import Placement
from kernelproof.device_impl.runtime.loading import built_in_kernels
from kernelproof.dtypes import Array
from kernelproof.errors import KernelFailure, Unsupported, UsageError
from kernelproof.op import Op
from kernelproof.outcomes import Outcome
from kernelproof.tensors import Tensor, TensorInfo
from kernelproof.validation.check.preparing import EXACT, PreparedCase

_TIMEOUT_SECONDS = 600
_pool = WorkerPool()


def run(
    op: Op, *inputs: Any, backend: str = "reference", out: TensorInfo | Tensor | None = None
) -> Any:
    """The op's output for these tensors or arrays, or a tuple if it has two.

    `backend` is "reference", "oracle" or `BACKEND[:DEVICE]`. `out` describes the first output.
    Where the op leaves part of it untouched, that part holds zeros, or what `out` holds if it is a
    `Tensor`; `out` itself is not changed.
    """
    if not isinstance(op, Op):
        raise UsageError(f"run takes an op such as kp.Elementwise('add') first, not {op!r}")
    tensors = [given if isinstance(given, Tensor) else Tensor(given) for given in inputs]
    tensors = [with_blocks_placed(op, index, tensor) for index, tensor in enumerate(tensors)]
    specs = tuple(tensor.spec for tensor in tensors)
    case = Case(op, specs, op.infer(specs, out.spec if isinstance(out, Tensor) else out)).checked()
    _check_indices(case, tensors)
    before = [np.zeros(spec.shape, spec.dtype.storage) for spec in case.outputs]
    if isinstance(out, Tensor):
        before[0][...] = out.array
    if backend in ("reference", "oracle"):
        arrays = _by_definition(PreparedCase(case, tensors), backend == "oracle", before)
    else:
        arrays = _on_device(case, as_target(backend), [t.array for t in tensors] + before)
    results = tuple(map(Tensor.of, arrays, case.outputs))
    return results[0] if len(results) == 1 else results


def _check_indices(case: Case, tensors: Sequence[Tensor]) -> None:
    """A kernel would read out of bounds. As in numpy, a negative index counts from the end."""
    for index, tensor in enumerate(tensors):
        if case.axes and (operand := case.axes.signature.operand(index)).below:
            values, extent = tensor.array, case.axes.sizes[operand.below]
            outside = ((values < -extent) | (values >= extent)) & ~np.isin(values, operand.also)
            if outside.any():
                name = case.axes.signature.name(index)
                raise UsageError(f"{name} holds {values[outside][0]}, but its axis has {extent}")


def _by_definition(
    prepared: PreparedCase, by_oracle: bool, outputs: list[Array]
) -> Sequence[Array]:
    if by_oracle and prepared.definition.oracle is None:
        raise Unsupported(f"{prepared.case.op.name} has no oracle")
    for piece, index, expected in prepared.expectations(EXACT):
        values = prepared.by_oracle(piece)[index] if by_oracle else expected.value
        np.copyto(outputs[index][piece.window], values, where=~np.asarray(expected.untouched))
    return outputs


def _on_device(case: Case, target: str, contents: Sequence[Array]) -> Sequence[Array]:
    reason = f"has no kernel for {case.op.name}"
    for kernel in built_in_kernels():
        here = backend_of(target) in map(backend_of, kernel.targets)
        if not here or kernel.constraints.op.name != case.op.name:
            continue
        if refusal := kernel.constraints.refusal(case):
            reason = refusal
            continue
        placement = Placement(alignment=kernel.alignment, overread=kernel.overread)
        worker = _pool.worker(kernel, target)
        execution = worker.run(kernel, case, contents, placement, _TIMEOUT_SECONDS)
        outcome, message = execution.reply.outcome, execution.reply.message
        if outcome is Outcome.PASSED:
            return execution.arrays
        if outcome is not Outcome.UNSUPPORTED:
            raise KernelFailure(f"{kernel.name} on {target}: {outcome}: {message}")
        reason = message
    raise Unsupported(f"{target} {reason}")
