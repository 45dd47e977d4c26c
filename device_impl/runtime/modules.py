"""The user's own Python modules, of which the client and the worker each import a copy."""

import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType

Settings = Mapping[tuple[str, str], str]
"""By module and name, a description of each global."""

_INSTALLED = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
_as_imported: dict[tuple[str, str], str] = {}


def users_modules() -> Iterator[tuple[ModuleType, str]]:
    """Each with its file."""
    for name, module in list(sys.modules.items()):
        if isinstance(module, ModuleType) and name.split(".")[0] not in ("kernelproof", "__main__"):
            file = vars(module).get("__file__") or ""
            if file.startswith("/") and not file.startswith(_INSTALLED):
                yield module, file


def settings_as_imported() -> Settings:
    """In the worker, before any adapter has changed them."""
    known = {module for module, _ in _as_imported}
    for module, _ in users_modules():
        if module.__name__ not in known:
            for name, value in vars(module).items():
                if not name.startswith("__"):
                    _as_imported[module.__name__, name] = _described(value)
    return _as_imported


def differences(workers: Settings) -> Iterator[str]:
    """In the client: what was patched here, and so is not checked."""
    for (module, name), there in workers.items():
        own = getattr(sys.modules.get(module), "__dict__", {})
        if name in own and (here := _described(own[name])) != there:
            yield (
                f"{module}.{name} is {here} here but {there} in the worker, "
                "which imports the module afresh and is what gets checked"
            )


def _described(value: object) -> str:
    if isinstance(value, FunctionType):
        return f"the function {value.__qualname__}"
    plain = value is None or isinstance(value, int | float | str)
    return repr(value)[:80] if plain else f"a {type(value).__name__}"
