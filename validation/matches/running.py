"""Calls a function without gradients and with them, and holds it to its contract."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import attrs
import torch

from kernelproof.device_impl.runtime.faults import Fault
from kernelproof.notation import format_shape
from kernelproof.outcomes import Outcome
from kernelproof.validation.matches.contract import Contract, Function, as_judged, labelled


class BrokenContract(Fault):
    """A result of the wrong form, or a changed input."""

    def __init__(self, outcome: Outcome, origin: str, message: str) -> None:
        super().__init__(outcome, message)
        self._origin = origin

    @property
    def origin(self) -> str:
        return self._origin


@attrs.frozen
class Call:
    function: Function
    contract: Contract
    inputs: Sequence[torch.Tensor]
    upstream: Sequence[torch.Tensor | None]

    def checked_outputs(self) -> list[torch.Tensor]:
        """Copies of the contract's outputs. The inputs are left as they were, whatever happens."""
        before = [tensor.detach().clone() for tensor in self.inputs]
        plain = self._checked(before, backward=False)
        return self._checked(before, backward=True) + plain if self.contract.wrt else plain

    def bare(self) -> torch.Tensor:
        """The same work as a training step does, with nothing checked: what a benchmark times.

        Gives the first result.
        """
        with torch.set_grad_enabled(bool(self.contract.wrt)):
            leaves, arguments = self._arguments(backward=True)
            results = self._results(self.function(*arguments), arguments)
            if self.contract.wrt:
                self._gradients(results, leaves)
        first: torch.Tensor = results[0]
        return first

    def _checked(self, before: Sequence[torch.Tensor], backward: bool) -> list[torch.Tensor]:
        try:
            with torch.set_grad_enabled(backward):
                leaves, arguments = self._arguments(backward)
                results = self._results(self.function(*arguments), arguments)
                self._check_forms(results)
                # A result may lie in an input's memory, which a backward pass may overwrite.
                outputs = [as_judged(result.detach()).clone() for result in results]
                if backward:
                    outputs += [gradient.clone() for gradient in self._gradients(results, leaves)]
            self._check_inputs(before, backward)
        except BaseException:
            with suppress(RuntimeError):  # after a stray access a GPU takes no further work
                self._restore(before, range(len(before)))
            raise
        self._restore(before, [i for i, may in enumerate(self.contract.may_modify) if may])
        return outputs

    def _restore(self, before: Sequence[torch.Tensor], indices: Iterable[int]) -> None:
        for index in indices:
            # torch does not write to an expanded axis, whose first index stands for all.
            firsts = tuple(slice(None if stride else 1) for stride in self.inputs[index].stride())
            self.inputs[index].data[firsts] = before[index][firsts]

    def _arguments(self, backward: bool) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        """The leaves of the graph, and the arguments, which lie in the inputs' own memory."""
        arguments, leaves = [tensor.data for tensor in self.inputs], []
        for index in self.contract.wrt if backward else ():
            if self.contract.may_modify[index]:  # torch lets nobody write to a leaf
                leaves.append(arguments[index].data.requires_grad_())
                arguments[index] = _Alias.apply(leaves[-1])  # type: ignore[no-untyped-call]
            else:
                leaves.append(arguments[index].requires_grad_())
        return leaves, arguments

    def _results(self, given: Any, arguments: Sequence[torch.Tensor]) -> list[Any]:
        contract = self.contract
        written = [arguments[index] for index in contract.written]
        leaves = labelled(given)
        tensors = {label: leaf for label, leaf in leaves.items() if leaf is not None}
        if tensors.keys() == {*contract.labels} and tensors:
            return [tensors[label] for label in contract.labels] + written
        # Other results are paired in order, since libraries add None for what is turned off.
        is_alike = leaves.keys() == {*contract.labels, *contract.blanks}
        if len(tensors) == contract.returned > 0 and (is_alike or isinstance(given, Mapping)):
            own, plain = (", ".join(labels) for labels in (tensors, contract.labels))
            message = f"gives tensors at ({own}), but the reference at ({plain})"
            raise BrokenContract(Outcome.MISMATCH, "the places of the results", message)
        returned = list(tensors.values())
        if not returned:  # it has worked in place
            returned = [a for a, may in zip(arguments, contract.may_modify, strict=True) if may]
        if len(returned) > contract.returned:
            returned = [r for r in returned if not any(r is argument for argument in written)]
        return returned + written

    def _check_forms(self, results: Sequence[Any]) -> None:
        contract, device = self.contract, self.inputs[0].device
        if len(results) != len(contract.results):
            count = len(results) - len(contract.written)
            message = f"gives {count} result(s), but the reference {contract.returned}"
            hint = "; if it writes them in place, declare `may_modify`" * (not count)
            raise BrokenContract(Outcome.MISMATCH, "the number of results", message + hint)
        named = zip(contract.result_names, results, contract.forms, strict=True)
        for name, result, (shape, dtype) in named:
            if not isinstance(result, torch.Tensor):
                message = f"{name} is a {type(result).__name__}, not a tensor"
                raise BrokenContract(Outcome.MISMATCH, f"the class of {name}", message)
            forms = {
                "shape": (format_shape(result.shape), format_shape(shape)),
                "type": (result.dtype, dtype),
                "device": (result.device, device),
            }
            for aspect, (actual, expected) in forms.items():
                if actual != expected:
                    message = f"{name} has the {aspect} {actual}, not {expected}"
                    raise BrokenContract(Outcome.MISMATCH, f"the {aspect} of {name}", message)

    def _gradients(
        self, results: Sequence[torch.Tensor], leaves: Sequence[torch.Tensor]
    ) -> Sequence[torch.Tensor]:
        pairs = zip(map(as_judged, results), self.upstream, strict=True)
        flowing = [(result, dy) for result, dy in pairs if dy is not None and result.requires_grad]
        if not flowing and any(self.contract.differentiable):
            message = "gives no gradients: its results do not require any, unlike the reference's"
            raise BrokenContract(Outcome.MISMATCH, "the lack of gradients", message)
        if not flowing:
            return [torch.zeros_like(leaf) for leaf in leaves]
        roots, upstream = zip(*flowing, strict=True)
        return torch.autograd.grad(roots, leaves, upstream, materialize_grads=True)

    def _check_inputs(self, before: Sequence[torch.Tensor], backward: bool) -> None:
        for index, (name, may) in enumerate(
            zip(self.contract.names, self.contract.may_modify, strict=True)
        ):
            old, new = before[index], self.inputs[index].detach()
            if may is True or (may and backward) or not (changed := _changed(new, old)).any():
                continue
            run = " when asked for gradients" if backward else " under no_grad"
            place = tuple(changed.nonzero()[0].tolist())
            message = (
                f"changed {int(changed.sum())} of {changed.numel()} elements of {name}{run}; first "
                f"at ({', '.join(map(str, place))}): {old[place].item():g} became "
                f"{new[place].item():g}; if it may do that, declare `may_modify`"
            )
            raise BrokenContract(Outcome.INPUT_MODIFIED, name + run, message)


class _Alias(torch.autograd.Function):
    """The same memory as a tensor that is no leaf and no view, so that it may be written."""

    @staticmethod
    def forward(_context: Any, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.data

    @staticmethod
    def backward(_context: Any, gradient: torch.Tensor) -> torch.Tensor:
        return gradient


def _changed(new: torch.Tensor, old: torch.Tensor) -> torch.Tensor:
    """By their bits, since NaN does not equal itself."""
    bits = getattr(torch, f"int{8 * old.element_size()}", old.dtype)
    return new.view(bits) != old.view(bits)
