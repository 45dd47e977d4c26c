"""Operations on complex numbers, which some rotary embeddings use, as steps on their parts."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from kernelproof.validation.estimate.formulas import Formula

_PART_BY_PART = ("clone", "index", "index_select", "gather", "repeat", "neg", "sum")


def complex_formula(operation: Any) -> Formula | None:
    name = operation.overloadpacket.__name__
    if name in _PART_BY_PART:
        return partial(_part_by_part, operation)
    return _FORMULAS.get(name)


def _parts(z: Tensor | complex) -> tuple[Any, Any]:
    if not isinstance(z, Tensor):
        return z.real, z.imag
    if not z.is_complex():
        return z * 1.0, torch.zeros_like(z * 1.0)
    real, imaginary = torch.view_as_real(z.conj() if z.is_conj() else z).unbind(-1)
    return real, -imaginary if z.is_conj() else imaginary


def _part_by_part(operation: Any, *args: Any, **kwargs: Any) -> Tensor:
    def of_part(part: int) -> Any:
        parts = tree_map_only(Tensor, lambda z: _parts(z)[part] if z.is_complex() else z, args)
        return operation(*parts, **kwargs)

    return _complex(of_part(0), of_part(1))


def _complex(real: Tensor, imaginary: Tensor) -> Tensor:
    return torch.view_as_complex(torch.stack(torch.broadcast_tensors(real, imaginary), -1))


def _polar(size: Tensor, angle: Tensor) -> Tensor:
    return _complex(size * angle.cos(), size * angle.sin())


def _product(z: Tensor, w: Tensor | complex) -> Tensor:
    (a, b), (c, d) = _parts(z), _parts(w)
    return _complex(a * c - b * d, a * d + b * c)


def _cast(z: Tensor, dtype: torch.dtype | None = None, **_: Any) -> Tensor:
    real, imaginary = _parts(z)
    return _complex(real, imaginary) if dtype is None or dtype.is_complex else torch.clone(real)


_FORMULAS: dict[str, Formula] = {
    "complex": _complex,
    "polar": _polar,
    "mul": _product,
    "_to_copy": _cast,
}
