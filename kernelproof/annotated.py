"""Makes a frozen value of an op class that only annotates its parameters."""

import inspect
import types
import typing
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Literal

import attr
import attrs

from kernelproof.errors import UsageError, require
from kernelproof.notation import format_value
from kernelproof.parameters import choice, flag, integer

ALL_VALUES = "all values"
"""The key of a parameter's metadata that lists its values, if they are few."""


def freeze(cls: type, reserved: typing.Container[str]) -> None:
    """Give the class a constructor that checks its parameters, equality and a hash."""
    try:
        annotations = inspect.get_annotations(cls, eval_str=True)
    except NameError as error:
        raise UsageError(f"the annotations of {cls.__name__} cannot be read: {error}") from None
    fields = {
        name: attrs.field(
            default=vars(cls).get(name, attrs.NOTHING),
            converter=_converter(name, kind),
            metadata={ALL_VALUES: _all_values(kind)},
        )
        for name, kind in annotations.items()
        if name not in reserved and ClassVar not in (kind, typing.get_origin(kind))
    }
    try:
        attr.s(cls, these=fields, frozen=True, unsafe_hash=True)
    except ValueError as error:
        raise UsageError(f"the parameters of {cls.__name__}: {error}") from None


def arity_of(outputs: Callable[..., Any]) -> tuple[int, int] | None:
    """The least and the greatest number of inputs, if a method's signature names them all."""
    _, *inputs = inspect.signature(outputs).parameters.values()
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in inputs):
        return None
    return sum(parameter.default is parameter.empty for parameter in inputs), len(inputs)


def _all_values(kind: Any) -> list[Any]:
    """Those of a `bool` or a `Literal`, with or without None. Other types have too many."""
    if typing.get_origin(kind) in (typing.Union, types.UnionType):
        listed = _all_values(typing.get_args(kind)[0])
        return listed and [*listed, None]
    if typing.get_origin(kind) is Literal:
        return list(typing.get_args(kind))
    return [False, True] if kind is bool else []


def _converter(name: str, kind: Any) -> Callable[[Any], Any]:
    """Only such values as a case id can spell are parameters."""
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (typing.Union, types.UnionType) and arguments[1:] == (types.NoneType,):
        return partial(_optional, _converter(name, arguments[0]))
    if origin is Literal:
        return partial(_one_of, name, arguments)
    if origin is tuple and set(arguments) <= {int, ...}:
        return partial(_integers, name, None if ... in arguments else len(arguments) or None)
    if kind in _SCALARS:
        return partial(_SCALARS[kind], name)
    raise UsageError(
        f"the parameter {name} cannot be a {getattr(kind, '__name__', kind)}; annotate it as int, "
        "float, bool, str, Literal[...] or tuple[int, ...], with or without `| None`"
    )


def _optional(convert: Callable[[Any], Any], value: Any) -> Any:
    return None if value is None else convert(value)


def _one_of(name: str, options: tuple[Any, ...], value: Any) -> Any:
    by_spelling = {format_value(option): option for option in options}
    return by_spelling[choice(name, format_value(value), tuple(by_spelling))]


def _integers(name: str, count: int | None, value: Any) -> tuple[int, ...]:
    items = value if isinstance(value, tuple | list) else [value] * (count or 1)
    require(count in (None, len(items)), f"{name} is {count} integers", **{name: value})
    return tuple(integer(name, item) for item in items)


def _number(name: str, value: Any) -> float:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    require(is_number, f"{name} must be a number", **{name: repr(value)})
    return float(value)


def _text(_name: str, value: Any) -> str:
    return format_value(value)


_SCALARS: dict[Any, Callable[[str, Any], Any]] = {
    int: integer,
    float: _number,
    bool: flag,
    str: _text,
}
