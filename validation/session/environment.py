"""What a result depends on besides the kernel and the device."""

import contextlib
import hashlib
import platform
import subprocess
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

_PACKAGES = (
    *("kernelproof", "numpy", "ml_dtypes", "torch", "triton", "onnxruntime", "pyopencl", "ziglang"),
)


def versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "system": platform.platform()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = ["git", "rev-parse", "--short=10", "HEAD"]
        git = subprocess.run(command, capture_output=True, text=True, check=True, timeout=10)
        found["commit"] = git.stdout.strip()
    return found


def fingerprints(files: Iterable[str]) -> dict[str, str]:
    """Of those files that exist here."""
    present = [file for file in files if Path(file).is_file()]
    return {file: hashlib.sha256(Path(file).read_bytes()).hexdigest()[:12] for file in present}
