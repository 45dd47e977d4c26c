"""What the benchmark's functions are built from. Its kernels are models written in torch."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import attrs
import torch
from torch import Tensor

Run = Callable[..., Any]
TYPES = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}
ALL, NARROW, F32 = tuple(TYPES), ("F16", "BF16"), ("F32",)


@attrs.frozen
class Kernel:
    name: str
    run: Run
    wrong: bool = False
    f32_inside: bool = False
    """Whether its author would declare `compute="F32"`."""
    types: Sequence[str] = ALL
    """For a wrong kernel, the types in which its fault changes the results."""


@attrs.frozen
class Draw:
    """Makes one case's tensors."""

    dtype: torch.dtype
    device: str
    generator: torch.Generator

    def __call__(self, *shape: int, mean: float = 0, spread: float = 1) -> Tensor:
        values = torch.randn(shape, generator=self.generator, dtype=torch.float64)
        return (values * spread + mean).to(self.device, self.dtype)

    def below(self, end: int, *shape: int) -> Tensor:
        return torch.randint(end, shape, generator=self.generator).to(self.device)

    def few(self, *shape: int) -> Tensor:
        """Small integers, so with many ties and exact zeros."""
        return (self.below(5, *shape) - 2).to(self.dtype)

    def constant_rows(self, rows: int, n: int) -> Tensor:
        return self(rows, 1).expand(rows, n).contiguous()


@attrs.frozen
class Function:
    name: str
    reference: Run
    cases: Callable[[Draw], Mapping[str, Sequence[Tensor]]]
    kernels: Sequence[Kernel]


def variants(
    model: Run, right: Sequence[str], wrong: Mapping[str, Sequence[str]], f32_inside: bool = True
) -> list[Kernel]:
    """The kernels that `model(how, ...)` is for each name. `wrong` gives each fault's types."""
    return [
        *(Kernel(how, partial(model, how), False, f32_inside) for how in right),
        *(Kernel(how, partial(model, how), True, f32_inside, wrong[how]) for how in wrong),
    ]


def _widened(values: Sequence[Any]) -> list[Any]:
    return [x.float() if isinstance(x, Tensor) and x.is_floating_point() else x for x in values]


def in_f32(formula: Run) -> Run:
    """Loads into F32 and rounds once at the end. The gradient is autograd's."""

    def run(*args: Any) -> Any:
        dtype = next(x.dtype for x in args if isinstance(x, Tensor))
        result = formula(*_widened(args))
        several = result if isinstance(result, tuple) else (result,)
        return tuple(y.to(dtype) if y.is_floating_point() else y for y in several)

    return run


def by_hand(model: Run) -> Run:
    """`model(how, dtype, *inputs)` works in F32, and gives its output and its backward function."""

    class Written(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, how: str, *inputs: Tensor) -> Any:
            output, ctx.gradients = model(how, inputs[0].dtype, *_widened(inputs))
            ctx.count = len(inputs)
            return output.to(inputs[0].dtype)

        @staticmethod
        def backward(ctx: Any, upstream: Tensor) -> Any:
            gradients = ctx.gradients(upstream.float())
            return None, *gradients, *[None] * (ctx.count - len(gradients))

    return Written.apply


def running_sum(x: Tensor, dim: int, dtype: torch.dtype, lanes: int = 1) -> Tensor:
    """Adds one term after another in each lane, with an accumulator of this type. Keeps `dim`."""
    terms = torch.nn.functional.pad(x.movedim(dim, -1), (0, -x.shape[dim] % lanes))
    total = torch.zeros(*terms.shape[:-1], lanes, dtype=dtype, device=x.device)
    for part in terms.to(dtype).split(lanes, -1):
        total = total + part
    return total.float().sum(-1, keepdim=True).movedim(-1, dim)


def through(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.to(dtype).to(x.dtype)


def as_if_dense(x: Tensor) -> Tensor:
    """What a kernel reads if it ignores the stride of the last axis."""
    room = x.untyped_storage().nbytes() // x.element_size() - x.storage_offset()
    last = sum((size - 1) * stride for size, stride in zip(x.shape[:-1], x.stride(), strict=False))
    return x.as_strided(x.shape, (*x.stride()[:-1], 1)) if last + x.shape[-1] <= room else x
