"""Imports the files that declare kernels, and carries a kernel over to a worker."""

import importlib
import importlib.util
import io
import linecache
import marshal
import pickle
import pkgutil
import sys
import traceback
from functools import cache, partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from kernelproof import device_impl
from kernelproof.device_impl.backends import backends
from kernelproof.device_impl.declaration import Kernel, declared_by_module
from kernelproof.device_impl.runtime import edits
from kernelproof.errors import UsageError


def load_module(file: Path, name: str | None = None) -> ModuleType:
    """Import a user's file once, with its folder on the path as a script's would be."""
    file = file.absolute()
    name = name or file.stem
    while name in sys.modules:
        loaded = getattr(sys.modules[name], "__file__", None)
        if loaded and Path(loaded).resolve() == file.resolve():
            return sys.modules[name]
        name += "_"
    if not file.is_file():
        raise UsageError(f"there is no file {file}")
    if "." not in name and str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    loader = SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    declared_by_module.pop(name, None)
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:  # the user's own code
        del sys.modules[name]
        raise UsageError(_import_failure(file, error)) from error
    return module


def _import_failure(file: Path, error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f"{error.filename or file}:{error.lineno}: {error.msg}"
    frames = _users_frames(error)
    place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else file
    kind = "" if isinstance(error, UsageError) else f"{type(error).__name__}: "
    return f"{place}: {kind}{error}"


def _users_frames(error: BaseException) -> list[traceback.FrameSummary]:
    walked = traceback.walk_tb(error.__traceback__)
    return traceback.StackSummary.extract(
        (frame, line)
        for frame, line in walked
        if not _is_framework(getattr(frame.f_globals.get("__spec__"), "name", ""))
    )


def _is_framework(module: str) -> bool:
    return module.partition(".")[0] in ("kernelproof", "importlib") and ".kernels." not in module


def users_traceback(error: BaseException) -> str:
    """An exception with the frames of the user's own code."""
    lines = traceback.format_exception_only(error) + traceback.format_list(_users_frames(error))
    return "".join(lines).rstrip()


def kernels_of(module: ModuleType) -> list[Kernel]:
    """The kernels that a module declares, also in loops, and those that it imports."""
    imported = [value for value in vars(module).values() if isinstance(value, Kernel)]
    return list(dict.fromkeys([*declared_by_module.get(module.__name__, ()), *imported]))


def is_built_in(kernel: Kernel) -> bool:
    return (kernel.module or "").startswith(f"{device_impl.__name__}.")


@cache
def built_in_kernels() -> list[Kernel]:
    kernels = []
    for backend in backends():
        package = f"{device_impl.__name__}.backends.{backend}.kernels"
        if importlib.util.find_spec(package):
            for found in pkgutil.iter_modules(importlib.import_module(package).__path__):
                module = importlib.import_module(f"{package}.{found.name}")
                kernels += declared_by_module[module.__name__]
    return kernels


def portable(kernel: Kernel) -> bytes:
    """A pickled function that gives the kernel in another process."""
    if kernel.module:
        file = Path(sys.modules[kernel.module].__file__ or "")
        return pickle.dumps(partial(_find, file, kernel.module, kernel.name, kernel.namesakes))
    # A worker may not be able to import the module around a kernel declared in a function.
    home = sys.modules.get(getattr(kernel.adapter, "__module__", ""))
    if home:
        cloudpickle.register_pickle_by_value(home)
    try:
        pickled = io.BytesIO()
        _SourceKeepingPickler(pickled).dump(lambda: kernel)
        return pickled.getvalue()
    except (pickle.PicklingError, TypeError, ValueError) as error:
        if kernel.file is None or "<locals>" in kernel.adapter.__qualname__:
            raise UsageError(
                f"kernel {kernel.name} cannot be sent to a worker ({error}); "
                "declare it at the top level of a file"
            ) from error
        return pickle.dumps(partial(_find, kernel.file, None, kernel.name, kernel.namesakes))
    finally:
        if home:
            cloudpickle.unregister_pickle_by_value(home)


class _SourceKeepingPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Tracebacks in the worker then show the user's own lines, those of a notebook's cells too."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, CodeType):
            return _code_with_source, (marshal.dumps(value), linecache.getlines(value.co_filename))
        return super().reducer_override(value)


def _code_with_source(marshalled: bytes, lines: list[str]) -> CodeType:
    code: CodeType = marshal.loads(marshalled)
    linecache.cache[code.co_filename] = (0, None, lines, code.co_filename)
    return code


def _find(file: Path, module: str | None, name: str, namesakes: int) -> Kernel:
    edits.watch([file])
    declared = declared_by_module[load_module(file, module).__name__]
    if not (named := [kernel for kernel in declared if kernel.name == name]):
        raise UsageError(f"importing {file} in a worker declares no kernel {name}")
    return named[namesakes % len(named)]  # each reload of a module declares them all again
