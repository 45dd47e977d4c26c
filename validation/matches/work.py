"""Measures how much a reference computes, which may be far more than it takes and gives."""

from contextlib import suppress
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

_MOST_REAL_ELEMENTS = 1 << 28


class WorkCounter(TorchDispatchMode):
    """Counts the elements that the steps give, and takes no step that would exhaust the memory."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.elements = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes seconds

    def __torch_dispatch__(self, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.is_view:
            return func(*args, **kwargs)
        tensors = _tensors_in((args, kwargs))
        if tensors and not any(tensor.is_meta for tensor in tensors):
            size = 0
            with suppress(Exception):  # its size may depend on values
                metas = tree_map_only(torch.Tensor, lambda t: t.to("meta"), (args, kwargs))
                size = _size_of(func(*metas[0], **metas[1]))
            if size > _MOST_REAL_ELEMENTS:
                raise MemoryError(f"{func} would give {size:,} elements")
        result = func(*args, **kwargs)
        self.elements += _size_of(result)
        return result


def _tensors_in(values: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def _size_of(result: Any) -> int:
    return sum(tensor.numel() for tensor in _tensors_in(result))
