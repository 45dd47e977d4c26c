"""The build cache: a private folder whose files are used again while their inputs are unchanged."""

import errno
import fcntl
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, TypeAlias

import platformdirs

from kernelproof.device_impl.runtime.faults import BuildError
from kernelproof.device_impl.runtime.used_files import note_absent, note_used
from kernelproof.device_impl.toolchain.inputs import Inputs, digest_of
from kernelproof.errors import CacheError

Build: TypeAlias = Callable[[Path, Inputs], object]
"""Writes the given file, and tells `Inputs` of each path before it looks at it. It may leave
other files beside the given one."""

# Part of every key, since another release of this package may build in another way.
_RELEASE = sorted(map(digest_of, Path(__file__).parent.glob("*.py")))
_ATTEMPTS = 3
_CODE_SUFFIXES = (".c", ".h", ".s", ".i", ".o", ".a")  # and so .cpp, .hpp, .inc, .so and the like
FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def cache_folder(name: str) -> Path:
    """A folder of the cache, which is made if need be. Raises `CacheError`."""
    named = os.environ.get("KERNELPROOF_CACHE")
    root = _absolute(named or platformdirs.user_cache_dir("kernelproof"))
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        return _private(root / name)
    except OSError as error:
        if named or error.errno in FULL_DISK:
            raise unusable(root, error) from None
    with using_cache(root):
        return _private(_temporary_root() / name)


@contextmanager
def published(path: Path) -> Iterator[Path]:
    """A draft that becomes `path` in one step, so other processes never see half a file."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / path.name
        yield draft
        draft.replace(path)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A folder for a tool to work in, which is removed afterwards."""
    parent = cache_folder("runtime")
    with using_cache(parent.parent), tempfile.TemporaryDirectory(dir=parent) as folder:
        yield Path(folder)


def cached(area: str, key: object, suffix: str, build: Build) -> Path:
    """The file that `build` makes, under a name that follows its contents.

    The `repr` of `key` must hold all that the file depends on, apart from the paths that `build`
    notes. Those are passed on to `note_used`, also if the build is skipped or fails.
    """
    folder = cache_folder(area)
    name = _digest(_RELEASE, key, suffix)
    with using_cache(folder.parent), _locked(folder / f"{name}.json") as record:
        digest, inputs = _read(record, name)
        product = folder / f"{name}-{digest}{suffix}"
        if product.is_file() and digest_of(product) == digest and inputs.are_current():
            _note_used(inputs, folder)
            return product
        record.truncate(0)
        digest, inputs = _build(folder, name, suffix, build)
        if inputs.complete:
            entry = [digest, inputs.states]
            record.write(json.dumps([_digest(name, json.dumps(entry)), entry]).encode())
        return folder / f"{name}-{digest}{suffix}"


def _build(folder: Path, name: str, suffix: str, build: Build) -> tuple[str, Inputs]:
    """Builds, and builds again if an input has changed meanwhile."""
    for abandoned in folder.glob(f"tmp{name}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    for attempts_left in reversed(range(_ATTEMPTS)):
        with tempfile.TemporaryDirectory(prefix=f"tmp{name}", dir=folder) as scratch:
            inputs, draft = Inputs(ignored=scratch), Path(scratch, f"draft{suffix}")
            try:
                build(draft, inputs)
            except BuildError:
                if attempts_left and inputs.changed():  # a half-saved file may be the cause
                    continue
                raise
            finally:
                _note_used(inputs, folder)
            if changed := inputs.changed():
                if attempts_left:
                    continue
                # A script that stands for the compiler may well keep a counter or a log.
                for path in changed:
                    if Path(path).suffix.lower().startswith(_CODE_SUFFIXES):
                        raise BuildError(f"{path} keeps changing while it is being built")
                inputs.complete = False
            digest = digest_of(draft)
            product = folder / f"{name}-{digest}{suffix}"
            shutil.rmtree(product, ignore_errors=True)
            draft.replace(product)
            break
    return digest, inputs


@contextmanager
def _locked(record: Path) -> Iterator[IO[bytes]]:
    """The lock keeps several workers from making the same build."""
    if record.is_dir():
        shutil.rmtree(record)
    with record.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file


def _read(record: IO[bytes], name: str) -> tuple[str, Inputs]:
    """The digest and the inputs of the last build. A damaged record has no digest."""
    record.seek(0)
    with suppress(ValueError, TypeError):
        checksum, entry = json.load(record)
        if checksum == _digest(name, json.dumps(entry)):
            return entry[0], Inputs(states=entry[1])
    return "", Inputs()


def _note_used(inputs: Inputs, folder: Path) -> None:
    note_used(used := [path for path in inputs.users_files() if not _is_cached(path, folder)])
    names = {path.name for path in used}
    # A header of the same name in an earlier folder would take the place of the one that was read.
    note_absent(path for path in map(Path, inputs.states) if path.name in names)


def _is_cached(path: Path, folder: Path) -> bool:
    """The cache itself may be a folder that also holds the user's files."""
    return path.parent.parent == folder.parent and path.parent.name in (folder.name, "runtime")


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:24]


@cache
def _absolute(path: str) -> Path:
    """The same for the life of the process, even if an adapter changes the working folder."""
    return Path(path).absolute()


def _private(folder: Path) -> Path:
    if folder.is_file():
        folder.unlink(missing_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.stat()
    # Code is loaded from here, so nobody else may be able to put any in.
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise OSError(f"others can write to {folder}")
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        raise OSError(f"{folder} is read-only")
    if os.statvfs(folder).f_flag & os.ST_NOEXEC:
        raise OSError(f"code cannot be run from {folder}")
    return folder


@cache
def _temporary_root() -> Path:
    """One that all of the user's processes share, unless somebody else has taken its name."""
    shared = Path(tempfile.gettempdir(), f"kernelproof-{os.getuid()}")
    with suppress(OSError):
        if not shared.is_symlink():
            return _private(shared)
    return Path(tempfile.mkdtemp(prefix="kernelproof-"))


@contextmanager
def using_cache(root: Path) -> Iterator[None]:
    """Reports a failure of the file system as the cache's, so that no kernel is blamed for it."""
    try:
        yield
    except OSError as error:
        raise unusable(root, error) from None


def unusable(root: Path, error: OSError | str) -> CacheError:
    return CacheError(
        f"the build cache {root} cannot be used: {error}; set KERNELPROOF_CACHE to another folder"
    )
