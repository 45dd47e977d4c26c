"""Puts the tensors that a function allocates into memory of our choice."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FrameType
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.dlpack import from_dlpack

from kernelproof.dtypes import Array

Allocate: TypeAlias = Callable[[str, int, Array | None], torch.Tensor]
"""Takes a name, a number of bytes and any poison to fill them with; gives them fenced."""

_aten = torch.ops.aten
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_BLANK = {
    *(_aten.empty, _aten.empty_like, _aten.empty_strided, _aten.empty_permuted),
    *(_aten.new_empty, _aten.new_empty_strided),
}
_FILLED = {
    *(_aten.zeros, _aten.zeros_like, _aten.new_zeros, _aten.ones, _aten.ones_like, _aten.new_ones),
    *(_aten.full, _aten.full_like, _aten.new_full),
}
# A fence costs a mapping of memory, and a loop in Python may allocate thousands of times.
_MOST_FENCED = 64
# An autotuner flushes the cache with a buffer of hundreds of megabytes.
_LARGEST_WORKSPACE = 64 << 20


class FencedAllocations(TorchDispatchMode):
    """While it is active, `torch.empty` and its kin give poisoned and fenced memory.

    `poisons` are what the outputs hold before a run. A tensor of the size and type of one of them
    starts out the same, so that the judge knows an element that was never written. Any other is
    filled with `poison_byte`.
    """

    supports_higher_order_operators = True  # such as flex attention; they pass through

    def __init__(
        self, device: torch.device, allocate: Allocate, poisons: Sequence[Array], poison_byte: int
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._device, self._allocate, self._poison_byte = device, allocate, poison_byte
        self._poisons = {(f"torch.{p.dtype.name}", p.nbytes): p for p in reversed(poisons)}
        self._largest = max(_LARGEST_WORKSPACE, *(poison.nbytes for poison in poisons))
        self._fenced: set[int] = set()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes seconds

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or `torch.compile` falls back to eager mode, and its kernels never run

    def __torch_dispatch__(self, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(func, torch._ops.HigherOrderOperator):
            return func(*args, **kwargs)
        if func.namespace != "aten" and self._is_on_the_device(args):
            with self:  # a library's own op allocates too
                key = getattr(torch.DispatchKey, self._device.type.upper())
                return func.redispatch(torch.DispatchKeySet(key), *args, **kwargs)
        if func is _aten.resize_.default and args[0].data_ptr() in self._fenced:
            args[0].set_(args[0].clone())  # fenced memory cannot grow
        result = func(*args, **kwargs)
        is_new = func.overloadpacket in _BLANK | _FILLED and "out" not in kwargs
        if is_new and self._is_on_the_device(result):
            self._move(result, func.overloadpacket)
        return result

    def _is_on_the_device(self, values: Any) -> bool:
        tensors = [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]
        plain = (type(t) in _PLAIN and t.layout is torch.strided for t in tensors)
        return all(plain) and {tensor.device for tensor in tensors} == {self._device}

    def _move(self, tensor: torch.Tensor, factory: Any) -> None:
        size = tensor.untyped_storage().nbytes()
        if not 0 < size <= self._largest or tensor.is_pinned():
            return
        poison = self._poison(tensor.dtype, size) if factory in _BLANK else None
        if len(self._fenced) >= _MOST_FENCED:
            if poison is not None:
                tensor.untyped_storage().copy_(torch.from_numpy(poison).untyped_storage())
            return
        fenced = self._allocate(f"the torch.{factory.__name__} {_place()}", size, poison)
        # Through DLPack the storage starts at the first element, as a new tensor's does.
        storage = from_dlpack(fenced).untyped_storage()
        if poison is None:
            storage.copy_(tensor.untyped_storage())
        tensor.set_(storage, 0, tensor.shape, tensor.stride())
        self._fenced.add(tensor.data_ptr())

    def _poison(self, dtype: torch.dtype, size: int) -> Array:
        like = self._poisons.get((str(dtype), size))
        if like is None:
            return np.full(size, self._poison_byte, np.uint8)
        return like.reshape(-1).view(np.uint8)


def _place() -> str:
    """Where the code that is neither torch's nor ours has asked for memory."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in ("torch", "kernelproof"):
        frame = frame.f_back
    return f"at {Path(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else "in torch"
