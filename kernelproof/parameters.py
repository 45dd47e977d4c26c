"""The kinds of value that op parameters hold, and converters that check and widen them."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from kernelproof.errors import InvalidConfiguration, require, unknown


class Pair(NamedTuple):
    height: int
    width: int


class Pad(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int


UNIT = Pair(1, 1)
NO_PAD = Pad(0, 0, 0, 0)


def integer(name: str, value: Any, least: int | None = None) -> int:
    if type(value) is int and (least is None or value >= least):
        return value  # planning comes here a million times
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    require(whole, f"{name} must be an integer", **{name: value})
    require(least is None or value >= least, f"{name} must be at least {least}", **{name: value})
    return int(value)


def flag(name: str, value: Any) -> bool:
    require(value in (True, False), f"{name} must be true or false", **{name: value})
    return bool(value)


def choice(name: str, value: Any, choices: Sequence[str]) -> str:
    for known in choices:
        if known.lower() == str(value).lower():
            return known
    raise InvalidConfiguration(unknown(name, value, choices))


def _integers(name: str, value: Any, least: int) -> list[int]:
    items = value if isinstance(value, tuple | list | np.ndarray) else [value]
    return [integer(name, item, least) for item in items]


def pair(name: str, value: int | Sequence[int]) -> Pair:
    if type(value) is Pair and min(value) > 0:
        return value  # planning comes here a million times
    items = _integers(name, value, least=1)
    require(len(items) in (1, 2), f"{name} is one integer or (height, width)", **{name: value})
    return Pair(items[0], items[-1])


def as_pad(value: int | Sequence[int]) -> Pad:
    if type(value) is Pad and min(value) >= 0:
        return value
    items = _integers("pad", value, least=0)
    require(
        len(items) in (1, 2, 4),
        "pad is one integer, (height, width) or (top, bottom, left, right)",
        pad=value,
    )
    return Pad(*items) if len(items) == 4 else Pad(items[0], items[0], items[-1], items[-1])


def as_kernel(value: int | Sequence[int]) -> Pair:
    return pair("kernel", value)


def as_stride(value: int | Sequence[int]) -> Pair:
    return pair("stride", value)


def as_dilation(value: int | Sequence[int]) -> Pair:
    return pair("dilation", value)


def as_groups(value: int) -> int:
    return integer("groups", value, least=1)


def as_axis(value: int) -> int:
    return integer("axis", value)


def as_layout(value: str) -> str:
    return choice("layout", value, ("NCHW", "NHWC"))


def as_bias(value: bool) -> bool:
    return flag("bias", value)
