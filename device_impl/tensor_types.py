"""Reads what a declaration says about its tensors' types and scales."""

from collections.abc import Sequence
from typing import Any

from kernelproof.constraints import by_input
from kernelproof.dtypes import DType, as_dtype
from kernelproof.errors import UsageError
from kernelproof.op import Op, signature_of
from kernelproof.parameters import flag


def read_types(
    op: type[Op], dtypes: Sequence[Any], out_dtypes: Sequence[Any], per_channel: Any
) -> dict[str, Any]:
    """Those arguments of `kernel`, as the fields of `Constraints`."""
    listed, written = (tuple(dict.fromkeys(map(as_dtype, each))) for each in (dtypes, out_dtypes))
    if op.arity == (1, 1):  # the second tensor is the output, whose types `dtypes` may list too
        offered = {second for first in listed for second in op.second_types(first, written)}
        listed = tuple(dict.fromkeys((*listed, *written)))
    else:
        offered = {output for first in listed for output in op.output_types(first)}
    for dtype in written:
        if dtype not in offered:
            raise UsageError(_not_written(op, dtype, listed, written))
    return {"dtypes": listed, "out_dtypes": written, "per_channel": _places(op, per_channel)}


def _not_written(
    op: type[Op], output: DType, listed: Sequence[DType], written: Sequence[DType]
) -> str:
    inputs = ", ".join(dtype for dtype in listed if dtype not in written) or output
    return f"`out_dtypes` lists {output}, which {op.name} does not offer for {inputs} inputs"


def _places(op: type[Op], given: Any) -> tuple[int, ...]:
    if given is not False and not op.per_channel:
        raise UsageError(f"{op.name} has no per-channel scales, so leave out `per_channel`")
    if not isinstance(given, str | list | tuple):
        return (0, 1) * flag("per_channel", given)
    names = by_input(op, "per_channel", dict.fromkeys([given] if isinstance(given, str) else given))
    signature = signature_of(op)
    return tuple(i for i, name in enumerate(signature.inputs if signature else ()) if name in names)
