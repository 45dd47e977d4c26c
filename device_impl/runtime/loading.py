"""Imports the files that declare kernels, and carries a kernel over to a worker."""

import importlib
import importlib.util
import io
import linecache
import marshal
import os
import pickle
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import attrs
import cloudpickle

from kernelproof import device_impl
from kernelproof.device_impl.backends import backends
from kernelproof.device_impl.declaration import Kernel, declared_by_module, require_applied
from kernelproof.device_impl.runtime.process_state import default_state
from kernelproof.device_impl.runtime.users_modules import is_users, users_modules
from kernelproof.errors import NotPortable, UsageError


@attrs.frozen
class _Home:
    """How a worker imports the module that declares a kernel."""

    file: Path
    import_path: list[str]
    environment: dict[str, str]
    """The variables that importing it has set."""


_homes: dict[Kernel, _Home] = {}
_loaded: dict[str, ModuleType] = {}
"""By file, the user's modules that `load_module` has brought in."""
_added_paths: list[str] = []


class _SharedByFile(MetaPathFinder, Loader):
    """Gives a module that is loaded already wherever an import leads to the same file."""

    def find_spec(self, name: str, path: Any, _target: Any = None) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        if spec is None or _real(spec.origin) not in _loaded:
            return None
        spec.loader = self
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _loaded[_real(spec.origin)]

    def exec_module(self, module: ModuleType) -> None:
        pass


def _real(file: object) -> str:
    return os.path.realpath(file) if isinstance(file, str) else ""


def _module_of(file: Path) -> ModuleType | None:
    real = _real(str(file))
    module = _loaded.get(real) or sys.modules.get(file.stem)
    return module if _real(getattr(module, "__file__", None)) == real else None


def is_loaded(file: Path) -> bool:
    return _module_of(file) is not None


def load_module(file: Path) -> ModuleType:
    """Import a user's file once, as if it were a script and no other file had been loaded."""
    file = file.absolute()
    if not file.is_file():
        raise UsageError(f"there is no file {file}")
    if known := _module_of(file):
        return known
    with _alone(file.resolve().parent), default_state():
        name = file.stem
        while name in sys.modules:
            name += "_"
        return _execute(file, name)


@contextmanager
def _alone(folder: Path) -> Iterator[None]:
    """Hides what earlier files have imported or set, and notes what this one does."""
    earlier = {id(module) for module in _loaded.values()}
    hidden = {name: module for name, module in sys.modules.items() if id(module) in earlier}
    for name in hidden:
        del sys.modules[name]
    path, environment, before = _own_path(), dict(os.environ), set(sys.modules)
    sys.path[:] = [str(folder), *path]
    sys.meta_path.insert(0, finder := _SharedByFile())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        changed = dict(os.environ.items() - environment.items())
        for name in sys.modules.keys() - before:
            file = getattr(sys.modules[name], "__file__", None)
            if file and is_users(file):
                _loaded[_real(file)] = sys.modules[name]
                home = _Home(Path(file), list(sys.path), changed)
                _homes.update(dict.fromkeys(declared_by_module.pop(name, ()), home))
        # A reference may import a sibling when it is first called.
        _added_paths[:] = dict.fromkeys(p for p in [*sys.path, *_added_paths] if p not in path)
        sys.path[:] = [*path, *_added_paths]
        sys.modules.update({name: m for name, m in hidden.items() if name not in sys.modules})
        os.environ.clear()
        os.environ.update(environment)


def _own_path() -> list[str]:
    return [entry for entry in sys.path if entry not in _added_paths]


def _execute(file: Path, name: str) -> ModuleType:
    loader = SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    declared_by_module.pop(name, None)
    try:
        loader.exec_module(module)
    except (KeyboardInterrupt, NotPortable):
        raise
    except BaseException as error:  # such as the one of sys.exit or of pytest.importorskip
        del sys.modules[name]
        raise UsageError(_import_failure(file, error)) from error
    return module


def _import_failure(file: Path, error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f"{error.filename or file}:{error.lineno}: {error.msg}"
    frames = [frame for frame in _users_frames(error) if is_users(frame.filename)]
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
    require_applied([getattr(module, "__file__", "")])
    imported = [value for value in vars(module).values() if isinstance(value, Kernel)]
    file = getattr(module, "__file__", None)
    loaded = [kernel for kernel, home in _homes.items() if str(home.file) == file]
    declared = loaded or declared_by_module.get(module.__name__, [])
    return list(dict.fromkeys([*declared, *imported]))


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


def environment_of(kernel: Kernel) -> dict[str, str]:
    """The variables that the kernel's own file sets, which no other kernel sees."""
    return _homes[kernel].environment if kernel in _homes else {}


def import_path_of(kernel: Kernel) -> list[str]:
    """pytest puts the folders of all test files on the path. The kernel's own must come first."""
    if kernel in _homes:
        return _homes[kernel].import_path
    own = [entry for entry in sys.path if kernel.file and entry == str(kernel.file.parent)]
    return [*own, *sys.path]


def portable(kernel: Kernel) -> bytes:
    """A pickled function that gives the kernel in another process."""
    if kernel.module:
        file = _homes[kernel].file if kernel in _homes else _file_of(kernel.module)
        return pickle.dumps(partial(_find, file, kernel.module, kernel.name, kernel.namesakes))
    # A worker may not be able to import the module around a kernel declared in a function.
    # Nor can it find one that was loaded by hand.
    home = sys.modules.get(getattr(_function_of(kernel), "__module__", ""))
    if (home_file := getattr(home, "__file__", None)) and not is_users(home_file):
        home = users_modules().get(str(kernel.file))  # the function is a library's
    by_hand = (m for m in _modules_used_by(kernel) if not _is_importable(m))
    by_value = {*filter(None, [home]), *by_hand}
    for module in by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickled = io.BytesIO()
        _SourceKeepingPickler(pickled).dump(lambda: kernel)
        return pickled.getvalue()
    except (pickle.PicklingError, TypeError, ValueError) as error:
        if kernel.file is None or "<locals>" in getattr(kernel.function, "__qualname__", ""):
            raise UsageError(
                f"kernel {kernel.name} cannot be sent to a worker ({error}); "
                "declare it at the top level of a file"
            ) from error
        return pickle.dumps(partial(_find, kernel.file, None, kernel.name, kernel.namesakes))
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)


def _function_of(kernel: Kernel) -> Any:
    return getattr(kernel.function, "func", kernel.function)  # of a `functools.partial`


def _modules_used_by(kernel: Kernel) -> set[ModuleType]:
    """The user's modules that stand, or lend a function or class, beside the adapter."""
    beside = getattr(_function_of(kernel), "__globals__", {}).values()
    names = {v.__name__ for v in beside if isinstance(v, ModuleType)}
    names |= {v.__module__ for v in beside if isinstance(v, FunctionType | type)}
    names.discard("__main__")  # under runpy, the launching script may have that name too
    return {module for module in users_modules().values() if module.__name__ in names}


def _is_importable(module: ModuleType) -> bool:
    top = module.__name__.partition(".")[0]
    return any(finder.find_spec(top, None) for finder in sys.meta_path)


@lru_cache(maxsize=16)  # each failure asks, and it takes a look at every module
def import_roots(kernel: Kernel) -> list[Path]:
    """The folders, beside its own, that pytest or a script had to put on the path for a kernel."""
    if kernel in _homes or not kernel.file:
        return []
    files = {Path(module.__file__ or ""): module.__name__ for module in _modules_used_by(kernel)}
    files.pop(kernel.file, None)
    roots = {f.parents[n.count(".") + (f.stem == "__init__")] for f, n in files.items()}
    return sorted(root for root in roots - {kernel.file.parent} if str(root) in sys.path)


def _file_of(module: str) -> Path:
    return Path(getattr(sys.modules[module], "__file__", None) or "")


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
    """In the worker."""
    module = module or file.stem
    if "." not in module and str(file.resolve().parent) not in sys.path:
        sys.path.insert(0, str(file.resolve().parent))
    while module in sys.modules and _file_of(module) != file:
        module += "_"
    if module not in sys.modules:
        _execute(file, module)
    declared = declared_by_module[module]
    if not (named := [kernel for kernel in declared if kernel.name == name]):
        raise UsageError(f"importing {file} in a worker declares no kernel {name}")
    return named[namesakes % len(named)]  # each reload of a module declares them all again
