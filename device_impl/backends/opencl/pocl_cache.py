"""Keeps PoCL's builds between runs.

PoCL trusts whatever lies in its cache, and aborts on a damaged file. So it works in a folder that
starts out empty, and a program's files are unpacked there from a zip archive, which has checksums.
"""

import fcntl
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path

from kernelproof.device_impl.toolchain.cache import cache_folder, published, using_cache

_ROOM_BYTES = 8 << 20  # for one build; PoCL reports a full disk as the program's error, or aborts


class PoclCache:
    def __init__(self) -> None:
        self._archives = cache_folder("pocl")
        with using_cache(self._archives.parent):
            self.folder = self._free_folder()
        self._programs: dict[Path, set[Path]] = {}
        """For each archive, the folders that PoCL has made for its program."""
        self._archived: dict[Path, set[Path]] = {}
        self._saved_at = 0

    @contextmanager
    def building(self, key: str | None) -> Iterator[None]:
        """Surrounds the build of the program with this key. Without one, nothing is kept."""
        self.require_room()
        before = set(self.folder.glob("*/*/"))
        archive = self._archives / f"{key}.zip"
        with using_cache(self._archives.parent):
            self._unpack(archive)
        yield
        if key and (made := set(self.folder.glob("*/*/")) - before):
            self._programs[archive] = made

    def save(self) -> None:
        """Call this once launches have finished, since PoCL compiles for each new local size."""
        with suppress(OSError):  # the next run will just build again
            # Each file starts as a temporary one in the top folder, which changes that one's time.
            if self._saved_at == self.folder.stat().st_mtime_ns:
                return
            self._saved_at = self.folder.stat().st_mtime_ns
            for archive, folders in self._programs.items():
                if _files_in(folders) - self._archived[archive]:
                    self._unpack(archive)  # another worker may have added to it
                    self._archived[archive] = _files_in(folders)
                    with published(archive) as draft, zipfile.ZipFile(draft, "w") as packed:
                        for file in self._archived[archive]:
                            packed.write(file, file.relative_to(self.folder))

    def require_room(self) -> None:
        with using_cache(self._archives.parent), tempfile.TemporaryFile(dir=self._archives) as file:
            os.posix_fallocate(file.fileno(), 0, _ROOM_BYTES)

    def _free_folder(self) -> Path:
        """Workers are killed and cannot clean up, so each empties a folder that nobody holds."""
        for number in count():
            lock = os.open(self._archives / f"{number}.lock", os.O_WRONLY | os.O_CREAT, 0o600)
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            os.close(lock)
        for earlier in self._archives.glob(f"{number}-*"):
            shutil.rmtree(earlier, ignore_errors=True)
        return Path(tempfile.mkdtemp(prefix=f"{number}-", dir=self._archives))

    def _unpack(self, archive: Path) -> None:
        try:
            with zipfile.ZipFile(archive) as packed:
                files = {self.folder / name: packed.read(name) for name in packed.namelist()}
        except Exception:  # it is missing or damaged, for which zipfile raises many kinds
            files = {}
        self._archived[archive] = set(files)
        for file, data in files.items():
            if not file.exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(data)


def _files_in(folders: set[Path]) -> set[Path]:
    return {path for folder in folders for path in folder.rglob("*") if path.is_file()}


@cache
def pocl_cache() -> PoclCache:
    return PoclCache()
