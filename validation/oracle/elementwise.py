from collections.abc import Callable

import torch

from kernelproof.ops.elementwise import Elementwise
from kernelproof.validation.oracle import integers
from kernelproof.validation.oracle.activation import activated

_FUNCTIONS: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
    "min": torch.minimum,
    "max": torch.maximum,
    "squared_diff": lambda x, y: torch.square(x - y),
    "power": torch.pow,
    "prelu": lambda x, y: torch.where(x > 0, x, x * y),
    "and": torch.logical_and,
    "or": torch.logical_or,
}


def elementwise(op: Elementwise, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    if x.is_floating_point():
        return activated(op.activation, _FUNCTIONS[op.kind](x, y))
    wrapped = _modulo_word(op, x, y)
    if op.overflow == "wrap" or op.kind in ("div", "min", "max"):
        return integers.narrowed(wrapped, x.dtype)
    # A result that wrapped is a multiple of the type's range away from even a rough estimate.
    limits = torch.iinfo(x.dtype)
    estimate = _FUNCTIONS[op.kind](x.double(), y.double()).double()
    lost = (estimate - integers.narrowed(wrapped, x.dtype).double()) / 2.0**limits.bits
    least, greatest = integers.widened(torch.tensor([limits.min, limits.max], dtype=x.dtype))
    clamped = torch.where(lost > 0.5, greatest, torch.where(lost < -0.5, least, wrapped))
    return integers.narrowed(clamped, x.dtype)


def _modulo_word(op: Elementwise, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    a, b = integers.widened(x), integers.widened(y)
    if op.kind in ("min", "max"):
        return torch.where(
            (integers.sort_key(x) < integers.sort_key(y)) == (op.kind == "min"), a, b
        )
    if op.kind == "prelu" and x.dtype == torch.uint64:
        return a.expand(torch.broadcast_shapes(a.shape, b.shape)).clone()
    if op.kind != "div":
        return _FUNCTIONS[op.kind](a, b).long()
    if x.dtype == torch.uint64:
        return integers.unsigned_quotient(a, torch.where(b == 0, 1, b))
    # Dividing the least value by -1 would kill the process.
    divisor = torch.where((b == 0) | (b == -1), 1, b)
    return torch.where(b == -1, -a, torch.div(a, divisor, rounding_mode=op.int_division))
