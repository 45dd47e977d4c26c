"""Keeps process-wide settings that users' code makes away from the reference and the oracle.

That code runs in the judging process too: a kernel's file is imported there, and under pytest so
are the user's own tests.
"""

import ctypes
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

_libm = ctypes.CDLL("libm.so.6")
_FE_DFL_ENV = ctypes.c_void_p(-1)
_FENV_BYTES = 64


@contextmanager
def default_state(folder: Path | None = None) -> Iterator[None]:
    """Work under the defaults, in this folder. Afterwards all is as it was before."""
    mode = ctypes.create_string_buffer(_FENV_BYTES)  # rounding, and the flushing of subnormals
    _libm.fegetenv(mode)
    with ExitStack() as restore:
        restore.callback(_libm.fesetenv, mode)
        _libm.fesetenv(_FE_DFL_ENV)
        restore.enter_context(redirect_stdout(sys.stdout))
        restore.enter_context(redirect_stderr(sys.stderr))
        restore.callback(os.chdir, Path.cwd())
        os.chdir(folder or ".")
        restore.enter_context(np.errstate(all="ignore"))
        restore.enter_context(np.printoptions(legacy=False))
        restore.enter_context(warnings.catch_warnings())
        warnings.filters = [rule for rule in warnings.filters if rule[0] != "error"]
        if torch := sys.modules.get("torch"):
            _default_torch(torch, restore)
        yield


def _default_torch(torch: Any, restore: ExitStack) -> None:
    restore.callback(torch.set_default_dtype, torch.get_default_dtype())
    torch.set_default_dtype(torch.float32)
    if torch.get_default_device().type != "cpu":
        restore.enter_context(torch.device("cpu"))
