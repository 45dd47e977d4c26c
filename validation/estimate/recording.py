"""Runs a reference in its own types, forward and backward, and records its steps."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from kernelproof.errors import UsageError
from kernelproof.validation.estimate.recorder import Recorder
from kernelproof.validation.estimate.rewriting import Rewriting
from kernelproof.validation.estimate.tape import Ref, Step, Tape


def record(
    reference: Callable[..., Any],
    inputs: Sequence[Tensor],
    upstream: Sequence[Tensor | None] | None,
    wrt: Sequence[int],
) -> Tape:
    """The tape's results are the outputs, and then the gradients of the inputs in `wrt`."""
    # The reference may need a real number, as for `round`. Any other error comes again.
    with suppress(Exception):
        return _record(reference, inputs, upstream, wrt, follows_items=True)
    return _record(reference, inputs, upstream, wrt, follows_items=False)


def _record(
    reference: Callable[..., Any],
    inputs: Sequence[Tensor],
    upstream: Sequence[Tensor | None] | None,
    wrt: Sequence[int],
    follows_items: bool,
) -> Tape:
    recorder = Recorder()
    with torch.inference_mode(False), torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
        leaves = [x.detach().clone().requires_grad_(i in wrt) for i, x in enumerate(inputs)]
        copies = [leaf.clone() for leaf in leaves]  # a leaf cannot be changed in place
        with recorder:
            with Rewriting(recorder.shape_of, follows_items):
                outputs = _tensors(reference(*copies))
            results = [output.detach().clone() for output in outputs]
            if upstream is not None and wrt:
                recorder.begin_backward(outputs)
                results += _gradients(outputs, upstream, [leaves[i] for i in wrt])
    floats = {x.dtype for x in inputs if x.is_floating_point()}
    wide = torch.float64 if floats == {torch.float64} else torch.float32
    refs = [recorder.ref(x) for x in results]
    return Tape(_needed(recorder.steps, refs), recorder.sizes, refs, wide)


def _needed(steps: Sequence[Step], results: Sequence[Ref]) -> list[Step]:
    needed, storages = [], {result.storage for result in results}
    for step in reversed(steps):
        if any(ref and ref.storage in storages for ref in step.results):
            needed.append(step)
            storages.update(operand.storage for operand in step.operands)
    return needed[::-1]


def _tensors(returned: Any) -> list[Tensor]:
    outputs = list(returned) if isinstance(returned, tuple | list) else [returned]
    for output in outputs:
        if not isinstance(output, Tensor) or output.is_complex():
            what = "a complex tensor" if isinstance(output, Tensor) else type(output).__name__
            raise UsageError(f"the reference must return a real tensor or several, not {what}")
    return outputs


def _gradients(
    outputs: Sequence[Tensor], upstream: Sequence[Tensor | None], leaves: Sequence[Tensor]
) -> list[Tensor]:
    pairs = [
        (output, gradient.to(output.device))
        for output, gradient in zip(outputs, upstream, strict=True)
        if gradient is not None and output.requires_grad
    ]
    if not pairs:
        return [torch.zeros_like(leaf) for leaf in leaves]
    roots, gradients = zip(*pairs, strict=True)
    return list(torch.autograd.grad(roots, leaves, gradients, materialize_grads=True))
