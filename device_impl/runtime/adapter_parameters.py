"""Whether an adapter takes a case's tensors, and what it calls them."""

import inspect
from functools import cache

from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.faults import AdapterError


@cache
def check_signature(kernel: Kernel, inputs: int, outputs: int) -> None:
    signature = inspect.signature(kernel.adapter)
    try:
        signature.bind(*range(2 + inputs + outputs))
    except TypeError:
        raise AdapterError(
            f"the adapter {kernel.name}{signature} must take {2 + inputs + outputs} arguments: "
            f"the device, the op, {inputs} input(s) and {outputs} output(s)"
        ) from None


@cache
def tensor_names(kernel: Kernel, inputs: int, outputs: int) -> list[str]:
    """Each tensor's role, after the adapter's own name for it where it has one."""
    roles = [f"input {i}" for i in range(inputs)] + [f"output {i}" for i in range(outputs)]
    parameters = list(inspect.signature(kernel.adapter).parameters.values())[2:]
    named = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    return [f"{named[i]} ({role})" if i < len(named) else role for i, role in enumerate(roles)]
