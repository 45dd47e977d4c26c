"""Passes a case's tensors and parameters to a function, whose own signature may be any."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from kernelproof.device_impl.declaration import Kernel
from kernelproof.errors import UsageError
from kernelproof.signature import Signature


def bound(
    function: Callable[..., Any], signature: Signature, parameters: dict[str, Any]
) -> Callable[..., Any]:
    """A function of the tensors alone. It passes None for an optional one that is left out."""
    arguments = _passing(function, signature, parameters)

    def call(*tensors: Any) -> Any:
        args, kwargs = arguments([*tensors, *[None] * (len(signature.inputs) - len(tensors))])
        return function(*args, **kwargs)

    return call


def name_of(function: Any) -> str:
    if isinstance(function, Kernel):
        return function.name
    function = getattr(function, "func", function)  # of a `functools.partial`
    if isinstance(owner := getattr(function, "__self__", None), type):  # an autograd `apply`
        return owner.__name__
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def require_callable(
    role: str, function: Callable[..., Any], signature: Signature, parameters: Sequence[str]
) -> None:
    if not callable(function):
        raise UsageError(f"the {role} must be a function, not {function!r}")
    args, kwargs = _passing(function, signature, dict.fromkeys(parameters))([*signature.inputs])
    try:
        if own := _signature_of(function):
            own.bind(*args, **kwargs)
    except TypeError as error:
        takes = ", ".join([*signature.inputs, *parameters])
        raise UsageError(f"the {role} must take ({takes}), not {own}: {error}") from None


def _passing(
    function: Callable[..., Any], signature: Signature, parameters: dict[str, Any]
) -> Callable[[list[Any]], tuple[list[Any], dict[str, Any]]]:
    """Gives a call's arguments: by name where the function has such parameters, else in order."""
    own = _signature_of(function)
    listed = own.parameters.values() if own else ()
    keywords = {p.name for p in listed if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    if keywords >= {*signature.inputs, *parameters}:
        return lambda tensors: ([], dict(zip(signature.inputs, tensors, strict=True)) | parameters)
    if not own or keywords >= {*parameters} or any(p.kind is p.VAR_KEYWORD for p in listed):
        return lambda tensors: (tensors, parameters)
    return lambda tensors: ([*tensors, *parameters.values()], {})


def _signature_of(function: Callable[..., Any]) -> inspect.Signature | None:
    with suppress(ValueError):  # most of torch's own functions do not tell
        return inspect.signature(function)
    return None
