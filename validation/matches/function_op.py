"""The op that a torch reference defines. Its outputs are found by running the reference."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, ClassVar

import attrs
import torch

from kernelproof.device_impl.runtime import processes
from kernelproof.device_impl.runtime.loading import users_traceback
from kernelproof.errors import InvalidConfiguration, UsageError
from kernelproof.fixtures.sizes import fitted
from kernelproof.notation import format_shape, format_value
from kernelproof.op import Op, signature_of
from kernelproof.signature import Axes, Extents, Signature, parameter_names
from kernelproof.tensors import TensorSpec
from kernelproof.validation.check.calling import DefinitionError
from kernelproof.validation.matches.binding import bound
from kernelproof.validation.matches.contract import Contract, Function
from kernelproof.validation.matches.work import WorkCounter
from kernelproof.validation.oracle.storage import torch_type

_PLAIN_EXTENTS = (8, 64, 2, 256)
_COST_WITH_BACKWARD = 3  # a backward pass takes about twice the steps of the forward one
_SMALL_VOLUME, _SHORT_AXIS = 20_000, 128  # such a case is quicker on real tensors than on meta ones


@attrs.frozen(eq=False)
class Matched:
    """What `matches` was told about the op."""

    reference: Callable[..., Any]
    backward: tuple[str, ...]
    """The inputs whose gradients are judged, if they are floats."""
    strict: bool
    sizes: Mapping[str, Extents]
    where: Callable[..., object] | None


class FunctionOp(Op):
    name = ""
    estimated = True
    requantizes = False
    matched: ClassVar[Matched]

    def outputs(self, *inputs: TensorSpec) -> tuple[TensorSpec, ...]:
        return self.contract(*inputs).outputs

    def tensor_names(self, *inputs: TensorSpec) -> Sequence[str]:
        contract = self.contract(*inputs)
        return [*contract.names, *contract.output_names]

    def contract(self, *inputs: TensorSpec) -> Contract:
        """Raises `InvalidConfiguration` for shapes that mean nothing to the reference."""
        try:
            return _trial(self, inputs).contract
        except DefinitionError:
            raise
        except Exception as error:  # the user's own code
            shapes = "+".join(format_shape(spec.shape) for spec in inputs)
            values = "".join(f" {n}={format_value(v)}" for n, v in self.arguments().items())
            case = f"{self.name} shape={shapes} dtype={inputs[self.main_input()].dtype}{values}"
            if self.is_wanted(*inputs) and not self._works_on_plain_shapes(inputs):
                problem = f"the reference fails on '{case}' and on plainer shapes"
                raise DefinitionError(f"{problem}: {users_traceback(error)}") from None
            raise InvalidConfiguration(f"the reference raises {error!r} on '{case}'") from None

    def inputs_among(self, tensors: Sequence[TensorSpec]) -> Sequence[TensorSpec]:
        """Of a case's inputs and outputs. It takes a search only if their number can vary."""
        least, greatest = self.arity
        for count in range(least, greatest or len(tensors)):
            with suppress(UsageError):
                if self.default_outputs(*tensors[:count]) == tuple(tensors[count:]):
                    return tensors[:count]
        return tensors[:greatest]

    def estimate_cost(self, *inputs: TensorSpec) -> int:
        trial = _trial(self, inputs)
        return trial.work * (_COST_WITH_BACKWARD if trial.contract.wrt else 1)

    def is_wanted(self, *inputs: TensorSpec) -> bool:
        """What the declaration's `where` says."""
        if (where := self.matched.where) is None:
            return True
        known = {"dtype": inputs[self.main_input()].dtype, **self.axes_of(inputs).sizes}
        known |= self.arguments()
        return bool(where(*(known.get(name, 1) for name in parameter_names(where))))

    def bound(self, function: Callable[..., Any]) -> Function:
        """The function or the reference with the op's parameters."""
        return bound(function, signature(self), self.arguments())

    def axes_of(self, inputs: Sequence[TensorSpec]) -> Axes:
        return signature(self).bind(self, [spec.shape for spec in inputs])

    def _works_on_plain_shapes(self, inputs: Sequence[TensorSpec]) -> bool:
        """Otherwise the fault lies with the type or a parameter, whose cases must not vanish."""
        axes = self.axes_of(inputs)
        for extent in _PLAIN_EXTENTS:
            sizes = {axis: _nearest(extent, self.matched.sizes.get(axis)) for axis in axes.free}
            with suppress(Exception):
                _trial(self, tuple(map(TensorSpec.resized, inputs, axes.shapes(self, sizes))))
                return True
        return False


def signature(op: FunctionOp | type[FunctionOp]) -> Signature:
    found = signature_of(op)
    assert found
    return found


def _nearest(extent: int, allowed: Extents | None) -> int:
    if isinstance(allowed, tuple):
        return min(allowed, key=lambda n: abs(n - extent))
    return fitted(extent, allowed) if allowed else extent


@attrs.frozen
class _Trial:
    contract: Contract
    work: int
    """How many elements the reference's steps give in all; 0 for a small case."""


@lru_cache(maxsize=20_000)
def _trial(op: FunctionOp, inputs: tuple[TensorSpec, ...]) -> _Trial:
    """One run of the reference. A large case runs on meta tensors, which have no elements."""
    own, indices = signature(op), range(len(inputs))
    names = [
        own.name(i) + str(i) * (own.arity[1] is None and i >= own.arity[0] - 1) for i in indices
    ]
    may_modify = [own.operand(index).may_modify for index in indices]
    wrt = [i for i in indices if own.name(i) in op.matched.backward and inputs[i].dtype.is_float]

    def on(device: str) -> Contract:
        tensors = plain_inputs(op, inputs, device)
        return Contract.of(op.bound(op.matched.reference), tensors, names, may_modify, wrt)

    extents = op.axes_of(inputs).sizes.values()
    is_small = math.prod(extents) <= _SMALL_VOLUME and max(extents, default=0) <= _SHORT_AXIS
    # A worker meets only cases that fit in memory, and meta tensors need seconds of imports.
    if is_small or processes.in_worker:
        return _Trial(on("cpu"), 0)
    with suppress(Exception), WorkCounter() as counter:
        return _Trial(on("meta"), counter.elements)
    with WorkCounter() as counter:  # the reference may look at values, or use a tensor of its own
        return _Trial(on("cpu"), counter.elements)


def plain_inputs(op: FunctionOp, inputs: Sequence[TensorSpec], device: str) -> list[torch.Tensor]:
    """Tensors that hold one legal value all over."""
    own, sizes, tensors = signature(op), op.axes_of(inputs).sizes, []
    for index, spec in enumerate(inputs):
        operand = own.operand(index)
        least, greatest = operand.domain(sizes) or (-math.inf, math.inf)
        wanted = sizes[operand.below] - 1 if operand.below else 1
        value = min(max(wanted, least), greatest)
        tensors.append(torch.full(spec.shape, value, dtype=torch_type(spec), device=device))
    return tensors
