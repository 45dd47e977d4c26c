"""Sees each ATen operation that runs, and writes it down as steps that have rules."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from kernelproof.validation.estimate.backward import between_passes
from kernelproof.validation.estimate.complex import complex_formula
from kernelproof.validation.estimate.formulas import FORMULAS, Formula
from kernelproof.validation.estimate.history import history_of
from kernelproof.validation.estimate.rules import CHOICES, rule_for
from kernelproof.validation.estimate.tape import NARROW, History, NoRule, Ref, Step, narrowest


class Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.steps: list[Step] = []
        self.sizes: list[int] = []
        self._histories: list[History] = []
        # Holding each storage keeps its address from being used again.
        self._storages: dict[int, tuple[int, Any]] = {}
        self._open: list[Any] = []  # the operations whose formulas are being recorded
        self._backward = self._paused = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # otherwise torch imports its compiler, which takes seconds

    def shape_of(self, function: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Any:
        self._paused = True
        try:
            return function(*args, **kwargs).shape
        finally:
            self._paused = False

    def begin_backward(self, outputs: Sequence[Tensor]) -> None:
        refs = [self.ref(output) for output in outputs]
        self.steps += [*between_passes(self.steps, refs)]
        self._backward = True

    def ref(self, tensor: Tensor, history: History | None = None) -> Ref:
        """With a `history`, the tensor is a step's result. One not met before is given data."""
        if tensor.is_complex():
            tensor = torch.view_as_real(tensor.conj() if tensor.is_conj() else tensor)
        storage = tensor.untyped_storage()
        if storage._cdata not in self._storages:
            self._storages[storage._cdata] = len(self.sizes), storage
            self.sizes.append(storage.nbytes() // tensor.element_size())
            self._histories.append(_as_given(tensor.dtype))
            if history is None:
                whole = tensor.detach().as_strided((self.sizes[-1],), (1,), 0)
                self.steps.append(Step("given", None, {"data": whole.clone()}, (self.ref(whole),)))
        number = self._storages[storage._cdata][0]
        self._histories[number] = history = history or self._histories[number]
        offset = int(tensor.storage_offset())
        return Ref(number, tuple(tensor.shape), tensor.stride(), offset, tensor.dtype, history)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        if self._paused or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise NoRule(self._named(func), "draws random numbers")
        if func._schema.is_mutable and (functional := _functional(func)):
            return self._record_formula(func, functional, args, kwargs)
        if func is torch.ops.aten.view.dtype:
            result = func(*args, **kwargs).clone()  # a storage has one type on the tape
        else:
            result = func(*args, **kwargs)
        inputs, outputs = _tensors_in((args, kwargs)), _tensors_in(result)
        if func._schema.is_mutable:
            raise NoRule(self._named(func))
        if _storages_of(outputs) <= _storages_of(inputs):
            return result  # views, or no tensor at all
        if any(x.layout != torch.strided or x.is_quantized for x in (*inputs, *outputs)):
            raise NoRule(self._named(func), "works on sparse or quantized tensors")
        if not inputs or name.startswith("new_") or name.endswith("_like") or name == "zero":
            self._record_data("made", name, outputs)
        elif any(x.is_complex() for x in (*inputs, *outputs)):
            self._record_formula(func, complex_formula(func), args, kwargs, result)
        elif not any(x.numel() for x in outputs) or (
            name not in CHOICES
            and all(self.ref(x).history.certain for x in inputs)
            and not any(x.is_floating_point() for x in outputs)
        ):
            self._record_data("given", name, outputs)
        elif not self._record_step(func, args, kwargs, result):
            self._record_formula(func, self._formula_for(func), args, kwargs, result)
        return result

    def _record_data(self, kind: str, name: str, outputs: Sequence[Tensor]) -> None:
        for output in outputs:
            if "empty" in name:
                output.zero_()  # so that a verdict repeats
            data = torch.view_as_real(output) if output.is_complex() else output
            result = self.ref(data, _as_given(data.dtype))
            self.steps.append(Step(kind, None, {"data": data.detach().clone()}, (result,)))

    def _record_step(self, func: Any, args: Any, kwargs: Any, result: Any) -> bool:
        """Whether the operation has a rule."""
        name, schema = func.overloadpacket.__name__, func._schema.arguments
        named = {argument.name: value for argument, value in zip(schema, args, strict=False)}
        step = Step(name, func, tree_map_only(Tensor, self.ref, named | kwargs), (), self._backward)
        if name in ("_to_copy", "copy") and self._open:
            # A cast inside a formula is torch's doing, and rounds nothing that a kernel must.
            source = step.args["src" if name == "copy" else "self"]
            step = attrs.evolve(step, name="assign", args={"self": source})
        outputs = result if isinstance(result, tuple | list) else (result,)
        if not rule_for(step, [x.dtype for x in _tensors_in(result)]):
            return False
        self._append(step, outputs)
        return True

    def _append(self, step: Step, outputs: Sequence[Tensor | None]) -> None:
        def written(output: Tensor) -> Ref:
            dtype = output.dtype.to_real() if output.is_complex() else output.dtype
            history = history_of(step, dtype)
            if output.untyped_storage()._cdata in self._storages:
                history = _joined(history, self.ref(output).history)
            return self.ref(output, history)

        results = tuple(None if output is None else written(output) for output in outputs)
        self.steps.append(attrs.evolve(step, results=results))

    def _formula_for(self, func: Any) -> Formula | None:
        if func.namespace == "prims":
            return func.impl_aten  # type: ignore[no-any-return]
        if func.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd):
            return func.decompose  # type: ignore[no-any-return]
        formula = FORMULAS.get(func.overloadpacket.__name__) if func.namespace == "aten" else None
        if formula is None:
            return decomposition_table.get(func)
        return lambda *args, **kwargs: formula(*tree_map_only(Tensor, _widened, args), **kwargs)

    def _record_formula(
        self, func: Any, formula: Formula | None, args: Any, kwargs: Any, result: Any = None
    ) -> Any:
        """Records the formula's steps, and that their results are the operation's."""
        if formula is None or func in self._open:
            raise NoRule(self._named(func))
        outer = self._open
        self._open = outer if func._schema.is_mutable else [*outer, func]
        try:
            with self:
                computed = formula(*args, **kwargs)
        finally:
            self._open = outer
        if computed is NotImplemented:
            raise NoRule(self._named(func))
        if func._schema.is_mutable:
            tree_map_only(Tensor, self.ref, (args, kwargs))  # what they held before the write
            result = func(*args, **kwargs)
        for source, output in zip(tree_leaves(computed), tree_leaves(result), strict=True):
            if source is not None and output is not None and source.numel() == output.numel():
                self._append(Step("assign", None, {"self": self.ref(source)}, ()), [output])
        return result

    def _named(self, func: Any) -> str:
        """The operation as the reference called it, rather than a step of its formula."""
        outermost = self._open[0] if self._open else func
        return f"{outermost.overloadpacket}" + " (in its backward pass)" * self._backward


def _as_given(dtype: torch.dtype) -> History:
    return History(narrowest([dtype]), certain=not dtype.is_floating_point)


def _joined(written: History, old: History) -> History:
    """Of a storage that may still hold some of its old values."""
    narrow, certain = narrowest([written.narrow, old.narrow]), written.certain and old.certain
    return attrs.evolve(written, narrow=narrow, certain=certain, cast_from=None)


def _functional(func: Any) -> Formula | None:
    """The form of an in-place or `out=` operation that returns a new tensor."""
    outs = {argument.name for argument in func._schema.arguments if argument.is_out}
    name = func.overloadpacket.__name__
    if not outs:
        name = name.replace("__i", "__") if name.endswith("__") else name.removesuffix("_")
    packet = getattr(getattr(torch.ops, func.namespace), name, None)
    if packet is None or (packet is func.overloadpacket and not outs):
        return None
    return lambda *args, **kwargs: packet(*args, **{k: kwargs[k] for k in kwargs.keys() - outs})


def _widened(x: Tensor) -> Tensor:
    return x.float() if x.dtype in NARROW else x


def _tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _storages_of(tensors: Sequence[Tensor]) -> set[int]:
    return {x.untyped_storage()._cdata if x.layout == torch.strided else id(x) for x in tensors}
