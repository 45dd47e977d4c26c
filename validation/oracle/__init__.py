"""torch oracles. They share no arithmetic with the reference and work out shapes by themselves.

An oracle takes the op and a torch tensor for each input: real values in float64, or plain
integers in their own type. It returns the same for each output. One that has a parameter `specs`
also gets the inputs' descriptions.
"""

import importlib
import inspect
from collections.abc import Callable
from typing import Any


def built_in_oracle(name: str) -> Callable[..., Any]:
    """The oracle in the module of this name. torch is imported only when one is called."""

    def oracle(*args: Any, specs: Any) -> Any:
        return ask(getattr(importlib.import_module(f"{__name__}.{name}"), name), args, specs)

    return oracle


def ask(oracle: Callable[..., Any], args: Any, specs: Any) -> Any:
    wanted = "specs" in inspect.signature(oracle).parameters
    return oracle(*args, specs=specs) if wanted else oracle(*args)
