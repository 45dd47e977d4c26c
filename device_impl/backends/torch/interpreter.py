"""Runs Triton kernels on CPU tensors through Triton's interpreter, with nothing to set up.

Triton's own switch, TRITON_INTERPRET, must be set before anything imports Triton. So launches are
diverted here instead, which also works in a process that has long defined its kernels.
"""

import math
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import import_module
from typing import Any
from unittest import mock

import numpy as np

from kernelproof.device_impl.backends.torch.interpreter_mends import library_functions, mends
from kernelproof.errors import MissingFeature


def import_triton() -> None:
    with suppress(ImportError):
        import_module("triton.runtime.interpreter")


@contextmanager
def interpreting(most_programs: float = math.inf) -> Iterator[None]:
    """Does nothing unless Triton has been imported. A larger launch raises `MissingFeature`."""
    with ExitStack() as patches:
        if triton := sys.modules.get("triton"):
            own = import_module("triton.runtime.interpreter")
            launcher = _Launcher(own, most_programs)
            replacements = [
                *mends(own),
                # There is nothing to time, so the first configuration wins.
                (triton.runtime.Autotuner, "do_bench", lambda *_args, **_kwargs: [1.0] * 3),
            ]
            for kind in (triton.JITFunction, own.InterpretedFunction):
                replacements.append((kind, "run", _as_method(launcher.launch)))
                replacements.append((kind, "__call__", _as_method(launcher.call)))
            for owner, name, replacement in replacements:
                patches.enter_context(mock.patch.object(owner, name, replacement))
        yield


def _as_method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda kernel, /, *args, **kwargs: function(kernel, args, kwargs)


class _Launcher:
    def __init__(self, interpreter: Any, most_programs: float) -> None:
        self._interpreter, self._most_programs = interpreter, most_programs
        self._rewritten = cache(lambda fn: interpreter.InterpretedFunction(fn).rewrite())
        self._undo: ExitStack | None = None
        self._entered: set[str] = set()

    def launch(self, kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        grid, warmup = kwargs.pop("grid"), kwargs.pop("warmup")
        if warmup:
            return

        def checked_grid(arguments: dict[str, Any]) -> tuple[int, ...]:
            self._enter(kernel.fn)
            extents = tuple(map(int, grid(arguments) if callable(grid) else grid))
            if math.prod(extents) > self._most_programs:
                limit = f"over {self._most_programs:,} programs"
                raise MissingFeature(f"too slow for Triton's interpreter ({limit}); use torch:cuda")
            return extents

        function = self._rewritten(kernel.fn)
        run = self._interpreter.GridExecutor(function, kernel.arg_names, checked_grid)
        try:
            with np.errstate(all="ignore"), ExitStack() as self._undo:
                run(*args, **kwargs)
        except self._interpreter.InterpreterError as error:
            raise _unwrapped(error) from error.__cause__
        finally:
            self._undo = None
            self._entered.clear()

    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A call from one Triton function to another."""
        self._enter(function.fn)
        return self._rewritten(function.fn)(*args, **kwargs)

    def _enter(self, function: Any) -> None:
        """For the rest of the launch, give a function's module the interpreter's language."""
        if self._undo is None:
            raise RuntimeError(f"{function.__name__} is called outside of a kernel")
        if function.__module__ not in self._entered:
            self._entered.add(function.__module__)
            self._undo.callback(self._interpreter._patch_lang(function).restore)
            # Triton 3.6 reads a loop's bounds in a way that numpy 2.4 refuses.
            tensor = self._interpreter.tl.tensor
            self._undo.enter_context(mock.patch.object(tensor, "__index__", _as_index))
            names = function.__globals__
            for name, replacement in library_functions(self._interpreter, names).items():
                self._undo.callback(names.__setitem__, name, names[name])
                names[name] = replacement


def _as_index(tensor: Any) -> int:
    return int(tensor.handle.data.item())


def _unwrapped(error: Exception) -> BaseException:
    """What is no fault of the kernel: its own refusal, or a step that the interpreter lacks."""
    cause = error.__cause__
    if isinstance(cause, NotImplementedError):
        return MissingFeature(f"Triton's interpreter lacks a step ({cause}); use torch:cuda")
    frames = traceback.extract_tb(cause.__traceback__) if cause else []
    if cause and frames[-1].name.endswith("static_assert"):
        errors = import_module("triton.compiler.errors")
        refusal: Exception = errors.CompileTimeAssertionFailure(None, None, str(cause))
        return refusal
    return error.with_traceback(cause.__traceback__) if cause else error
