"""Tells which tensors a reference writes."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

# These update their running statistics, though their schemas do not say so.
_BATCH_NORMS = ("native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm")


class Writes(TorchDispatchMode):
    """A tensor's version would not do, since a write through its `data` leaves that as it was."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.storages: set[int] = set()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes seconds

    def __torch_dispatch__(self, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(func, torch._ops.OpOverload):
            schema = func._schema.arguments
            given = dict(zip((argument.name for argument in schema), args, strict=False)) | kwargs
            names = [own.name for own in schema if own.alias_info and own.alias_info.is_write]
            if func.overloadpacket.__name__ in _BATCH_NORMS and given["training"]:
                names = ["running_mean", "running_var"]
            written = tree_leaves([given.get(name) for name in names])
            self.storages.update(storage_of(t) for t in written if isinstance(t, torch.Tensor))
        return func(*args, **kwargs)


def storage_of(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)
