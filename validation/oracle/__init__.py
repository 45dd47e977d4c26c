"""torch oracles. They share no arithmetic with the reference and work out shapes by themselves.

An oracle takes the op and a torch tensor for each input: real values in float64, or plain
integers in their own type. It returns the same for each output. One that has a parameter `specs`
also gets the inputs' descriptions, and one that has `out_specs` the outputs'. For an FP8 output it
may return the codes, in their own type.
"""

import importlib
import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any


def built_in_oracle(name: str) -> Callable[..., Any]:
    """The oracle in the module of this name. torch is imported only when one is called."""

    def oracle(*args: Any, specs: Any, out_specs: Any) -> Any:
        module = importlib.import_module(f"{__name__}.{name}")
        return ask(getattr(module, name), args, specs, out_specs)

    return oracle


def ask(oracle: Callable[..., Any], args: Any, specs: Any, out_specs: Any = ()) -> Any:
    wanted, known = _parameters(oracle), {"specs": specs, "out_specs": out_specs}
    return oracle(*args, **{name: value for name, value in known.items() if name in wanted})


@lru_cache
def _parameters(oracle: Callable[..., Any]) -> frozenset[str]:
    return frozenset(inspect.signature(oracle).parameters)
