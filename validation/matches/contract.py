"""What a function owes its caller, as one run of its reference shows it."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np
import torch
from torch.utils._pytree import keystr, tree_flatten_with_path

from kernelproof.dtypes import as_dtype
from kernelproof.errors import InvalidConfiguration
from kernelproof.tensors import Shape, TensorSpec
from kernelproof.validation.check.calling import DefinitionError
from kernelproof.validation.matches.writes import Writes, storage_of
from kernelproof.validation.oracle.storage import torch_type

Function: TypeAlias = Callable[..., Any]
"""Takes the input tensors in order. Any other arguments are already bound."""
MayModify: TypeAlias = bool | Literal["backward"]
_BARE = str.maketrans("[", ".", "]'")  # torch writes a path as ['loss'][0]
_ODD = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio, which spreads small numbers over all bits


@attrs.frozen
class Contract:
    """The results are the tensors that the reference returns, then the inputs that it writes."""

    names: tuple[str, ...]
    gradients: tuple[TensorSpec | None, ...]
    """For each input, the description of its gradient if that is wanted."""
    may_modify: tuple[MayModify, ...]
    results: tuple[TensorSpec, ...]
    forms: tuple[tuple[Shape, torch.dtype], ...]
    """Of the results as they are given; `results` describes them as they are judged."""
    labels: tuple[str, ...]
    """The key, field or position of each tensor that is returned."""
    blanks: tuple[str, ...]
    """Those of each None that is returned."""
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
            storages, writes = [*map(storage_of, copies)], Writes()
            with writes if True in may_modify else nullcontext():
                given = labelled(reference(*copies))
        returned = {label: leaf for label, leaf in given.items() if leaf is not None}
        written = tuple(
            index
            for index, (copy, storage) in enumerate(zip(copies, storages, strict=True))
            if may_modify[index] is True
            and (storage in writes.storages or storage != storage_of(copy))
        )
        results = [*returned.values(), *(copies[index] for index in written)]
        for result in results:
            if not isinstance(result, torch.Tensor):
                kinds = "tensors, alone or in a tuple, a list or a dict"
                raise DefinitionError(
                    f"the reference must give {kinds}, not {type(result).__name__}"
                )
        if not results:
            raise DefinitionError("the reference returns no tensor, and writes no `may_modify` one")
        return Contract(
            tuple(names),
            tuple(_spec_of(t) if index in wrt else None for index, t in enumerate(inputs)),
            tuple(may_modify),
            tuple(_spec_of(as_judged(result)) for result in results),
            tuple((tuple(result.shape), result.dtype) for result in results),
            tuple(returned),
            tuple(label for label in given if label not in returned),
            written,
            tuple(bool(wrt) and result.requires_grad for result in results),
        )

    @property
    def wrt(self) -> list[int]:
        return [index for index, spec in enumerate(self.gradients) if spec]

    @property
    def returned(self) -> int:
        return len(self.labels)

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        """All that is judged: the results, then any gradients and the results without those."""
        gradients = tuple(filter(None, self.gradients))
        return self.results + gradients + self.results * bool(gradients)

    @property
    def result_names(self) -> list[str]:
        several = [f"result {label}" for label in self.labels]
        returned = ["the result"] if self.returned == 1 else several
        return returned + [f"the new {self.names[index]}" for index in self.written]

    @property
    def judged_names(self) -> list[str]:
        return self.result_names + [f"the gradient of {self.names[index]}" for index in self.wrt]

    @property
    def output_names(self) -> list[str]:
        plain = [f"{name} under no_grad" for name in self.result_names if self.wrt]
        return self.judged_names + plain

    def results_of(self, reference: Function, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """As they are judged."""
        returned = [leaf for leaf in labelled(reference(*inputs)).values() if leaf is not None]
        results = zip([*returned, *(inputs[i] for i in self.written)], self.forms, strict=True)
        # An estimate takes `item()` for a tensor, which can widen the type of a result.
        return tuple(as_judged(result.to(dtype)) for result, (_, dtype) in results)

    def upstream(self, device: torch.device | str) -> list[torch.Tensor | None]:
        """For each result that has gradients, the one that flows back into it."""
        return [
            torch.from_numpy(_pattern(spec.shape, number)).to(device, torch_type(spec))
            if self.differentiable[number]
            else None
            for number, spec in enumerate(self.results)
        ]


def labelled(returned: Any) -> dict[str, Any]:
    """What a function has returned, flat, by key, field or position."""
    leaves, _ = tree_flatten_with_path(returned)
    return {keystr(path).translate(_BARE).lstrip("."): leaf for path, leaf in leaves}


def as_judged(result: torch.Tensor) -> torch.Tensor:
    """Complex numbers as pairs of reals, and 8-bit floats in F32, which holds them exactly."""
    if result.is_complex():
        return torch.view_as_real(result.resolve_conj())
    return result.float() if result.is_floating_point() and result.itemsize == 1 else result


def _spec_of(tensor: torch.Tensor) -> TensorSpec:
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
