"""What a result depends on besides the kernel and the device."""

import contextlib
import os
import platform
import subprocess
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path

from kernelproof.device_impl.runtime.used_files import ABSENT, PACKAGE, fingerprint

_PACKAGES = (
    *("kernelproof", "numpy", "ml_dtypes", "torch", "triton", "onnxruntime", "pyopencl", "ziglang"),
)
_distributions = cache(metadata.packages_distributions)


def versions(packages: Iterable[str] = ()) -> dict[str, str]:
    found = {"python": platform.python_version(), "system": platform.platform()}
    for package in (*_PACKAGES, *packages):
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = ["git", "rev-parse", "--short=10", "HEAD"]
        git = subprocess.run(command, capture_output=True, text=True, check=True, timeout=10)
        found["commit"] = git.stdout.strip()
    return found


def fingerprints(files: Iterable[str]) -> dict[str, str]:
    """Of those files that exist here."""
    return {file: digest for file in files if (digest := fingerprint(file))}


def short_name(file: str | Path, folder: Path) -> str:
    """Relative where that is possible, so that it means the same in another checkout."""
    path = Path(os.path.abspath(folder / file))  # noqa: PTH100
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)


def identified(
    used: Mapping[str, str], folder: Path, known: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """What a worker has used: the files' fingerprints, and the versions of packages not `known`."""
    files = {short_name(n, folder): d for n, d in used.items() if d not in (PACKAGE, ABSENT)}
    modules = [name for name, digest in used.items() if digest == PACKAGE and name not in known]
    packages = [package for module in modules for package in _distributions().get(module, ())]
    return files, {package: metadata.version(package) for package in packages}
