"""What a function owes its caller, as one run of its reference shows it."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from kernelproof.dtypes import as_dtype
from kernelproof.errors import InvalidConfiguration
from kernelproof.tensors import Shape, TensorSpec
from kernelproof.validation.check.calling import DefinitionError
from kernelproof.validation.oracle.storage import torch_type

Function: TypeAlias = Callable[..., Any]
"""Takes the input tensors in order. Any other arguments are already bound."""
MayModify: TypeAlias = bool | Literal["backward"]
_ODD = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio, which spreads small numbers over all bits


@attrs.frozen
class Contract:
    """The results are the tensors that the reference returns, then the inputs that it writes."""

    names: tuple[str, ...]
    gradients: tuple[TensorSpec | None, ...]
    """For each input, the description of its gradient if that is wanted."""
    may_modify: tuple[MayModify, ...]
    results: tuple[TensorSpec, ...]
    written: tuple[int, ...]
    differentiable: tuple[bool, ...]
    """For each result, whether gradients flow back from it."""

    @staticmethod
    def of(
        reference: Function,
        inputs: Sequence[torch.Tensor],
        names: Sequence[str],
        may_modify: Sequence[MayModify],
        wrt: Sequence[int],
    ) -> "Contract":
        """The reference runs on copies. `wrt` are the inputs whose gradients are wanted."""
        with torch.enable_grad():
            copies = [t.detach().requires_grad_(i in wrt).clone() for i, t in enumerate(inputs)]
            versions = [copy._version for copy in copies]
            returned = tensors_in(reference(*copies))
        changed = (i for i, copy in enumerate(copies) if copy._version != versions[i])
        written = tuple(index for index in changed if may_modify[index] is True)
        results = [*returned, *(copies[index] for index in written)]
        if not results:
            raise DefinitionError("the reference returns no tensor, and writes no `may_modify` one")
        return Contract(
            tuple(names),
            tuple(_spec_of(t) if index in wrt else None for index, t in enumerate(inputs)),
            tuple(may_modify),
            tuple(map(_spec_of, results)),
            written,
            tuple(bool(wrt) and result.requires_grad for result in results),
        )

    @property
    def wrt(self) -> list[int]:
        return [index for index, spec in enumerate(self.gradients) if spec]

    @property
    def returned(self) -> int:
        return len(self.results) - len(self.written)

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        """All that is judged: the results, then any gradients and the results without those."""
        gradients = tuple(filter(None, self.gradients))
        return self.results + gradients + self.results * bool(gradients)

    @property
    def result_names(self) -> list[str]:
        numbered = [f"result {number}" for number in range(self.returned)]
        returned = ["the result"] if self.returned == 1 else numbered
        return returned + [f"the new {self.names[index]}" for index in self.written]

    @property
    def output_names(self) -> list[str]:
        gradients = [f"the gradient of {self.names[index]}" for index in self.wrt]
        plain = [f"{name} under no_grad" for name in self.result_names if gradients]
        return self.result_names + gradients + plain

    def results_of(self, reference: Function, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return *tensors_in(reference(*inputs)), *(inputs[index] for index in self.written)

    def upstream(self, device: torch.device | str) -> list[torch.Tensor | None]:
        """For each result that has gradients, the one that flows back into it."""
        return [
            torch.from_numpy(_pattern(spec.shape, number)).to(device, torch_type(spec))
            if self.differentiable[number]
            else None
            for number, spec in enumerate(self.results)
        ]


def tensors_in(returned: Any) -> list[Any]:
    """What a function has returned, as a flat list. Libraries give None for what is turned off."""
    return [leaf for leaf in tree_leaves(returned) if leaf is not None]


def _spec_of(tensor: Any) -> TensorSpec:
    if not isinstance(tensor, torch.Tensor):
        raise DefinitionError(f"the reference must give tensors, not {type(tensor).__name__}")
    try:
        return TensorSpec(tensor.shape, as_dtype(tensor.dtype))
    except InvalidConfiguration:
        raise DefinitionError(f"results and gradients of {tensor.dtype} cannot be judged") from None


def _pattern(shape: Shape, number: int) -> np.ndarray[Any, Any]:
    """Values between -0.5 and 1.5 that BF16 holds exactly, none of them 0 or 1.

    Their mean is not zero, so a long sum of gradients grows until a narrow accumulator stalls.
    Each depends only on its indices, so a case keeps its values when it is shrunk.
    """
    hashed = np.full(1, number + 1, np.uint64)
    for depth, extent in enumerate(reversed(shape)):
        indices = np.arange(extent, dtype=np.uint64).reshape(-1, *[1] * depth)
        hashed = hashed + indices * np.uint64(pow(_ODD, depth + 1, 2**64))
    for _ in range(2):
        hashed = (hashed ^ (hashed >> np.uint64(31))) * np.uint64(_ODD)
    return (((hashed >> np.uint64(57)).astype(np.float32) - 31.5) / 64).reshape(shape)
