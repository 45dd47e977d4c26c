"""The tensors of one call of `assert_matches`, and how to make that call with others."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.nn import Module
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_leaves, tree_unflatten

from kernelproof.errors import UsageError, unknown
from kernelproof.notation import format_shape
from kernelproof.validation.matches.contract import MayModify


class Arguments:
    """By the reference's names: those in lists too, and then the state of two modules."""

    def __init__(self, function: Any, reference: Any, args: Any, kwargs: Any) -> None:
        found, self._structure = tree_flatten_with_path((args, kwargs))
        self._leaves = [leaf for _, leaf in found]
        self._places = [i for i, leaf in enumerate(self._leaves) if isinstance(leaf, torch.Tensor)]
        given = [self._leaves[place] for place in self._places]
        if not (given and callable(function) and callable(reference)):
            raise UsageError("assert_matches takes the function, its reference, then their tensors")
        parameters = _parameters(reference)
        for name in kwargs.keys() & {"rtol", "atol"} - {p.name for p in parameters}:
            raise UsageError(f"assert_matches takes no {name}: it estimates each element's limits")
        known = dict(enumerate(p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD))
        self.names = []
        for _, argument, *within in (found[place][0] for place in self._places):
            number: Any = getattr(argument, "idx", None)
            name = getattr(argument, "key", None) or known.get(number, f"argument {number}")
            self.names.append(f"{name}{keystr(tuple(within))}")
        self._state = _shared_state(function, reference)
        self.names += self._state
        self.tensors = [*given, *self._state.values()]
        # Parameters require gradients by default, also where only the forward pass is meant.
        trains = torch.is_grad_enabled() and (
            any(t.requires_grad for t in given) or (bool(self._state) and _are_indices(given))
        )
        self.wrt = [i for i, tensor in enumerate(self.tensors) if trains and tensor.requires_grad]

    def call(self, function: Callable[..., Any], *tensors: torch.Tensor) -> Any:
        given = dict(zip(self._places, tensors, strict=False))
        leaves = [given.get(place, leaf) for place, leaf in enumerate(self._leaves)]
        args, kwargs = tree_unflatten(leaves, self._structure)
        if not (self._state and isinstance(function, Module)):
            return function(*args, **kwargs)
        state = dict(zip(self._state, tensors[len(given) :], strict=True))
        return torch.func.functional_call(function, state, args, kwargs)

    def marked(self, names: str | Sequence[str], written: Sequence[int]) -> tuple[MayModify, ...]:
        """For each tensor, whether it is named or written by the reference."""
        listed = [names] if isinstance(names, str) else names
        for name in listed:
            if name not in self.names:
                raise UsageError(unknown("tensor in `may_modify`", name, self.names))
        return tuple(name in listed or i in written for i, name in enumerate(self.names))

    def require_all_weights(self, reference: Callable[..., Any]) -> None:
        """A backward pass must not pass for right while a weight's gradient goes unseen."""
        if not self.wrt:
            return
        returned = self.call(reference, *(tensor.detach().clone() for tensor in self.tensors))
        for weight in _weights_behind(returned):
            raise UsageError(
                f"the reference uses a tensor of shape {format_shape(weight.shape)} that requires "
                "a gradient but is no argument, so its gradient cannot be judged. Pass it as an "
                "argument, or give two modules whose parameters have the same names and values, "
                "or freeze it with requires_grad_(False)"
            )


def _parameters(reference: Callable[..., Any]) -> list[inspect.Parameter]:
    with suppress(ValueError):  # most of torch's own functions do not tell
        own = reference.forward if isinstance(reference, Module) else reference
        return list(inspect.signature(own).parameters.values())
    return []


def _are_indices(tensors: Sequence[torch.Tensor]) -> bool:
    """An embedding has no argument that could ask for the backward pass."""
    return not any(tensor.is_floating_point() for tensor in tensors)


def _shared_state(function: Any, reference: Any) -> dict[str, torch.Tensor]:
    """The parameters and buffers that two modules have alike."""
    if not (isinstance(function, Module) and isinstance(reference, Module)):
        return {}
    own, plain = (dict([*m.named_parameters(), *m.named_buffers()]) for m in (function, reference))
    return {name: tensor for name, tensor in plain.items() if _is_alike(own.get(name), tensor)}


def _is_alike(own: torch.Tensor | None, plain: torch.Tensor) -> bool:
    if own is None or (own.dtype, own.device) != (plain.dtype, plain.device):
        return False
    return own.equal(plain)


def _weights_behind(returned: Any) -> Iterator[torch.Tensor]:
    """The leaves of the results' graph."""
    waiting, seen = [getattr(leaf, "grad_fn", None) for leaf in tree_leaves(returned)], set()
    while waiting:
        if (node := waiting.pop()) and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
            if hasattr(node, "variable"):
                yield node.variable
