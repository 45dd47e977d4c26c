"""What a run's options select: kernels, their devices, and ops."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernelproof.case import Case
from kernelproof.device_impl.backends import as_target, backend_of, sanitizers_of
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.lengths import at_each_length, scalable_target
from kernelproof.device_impl.runtime.loading import (
    built_in_kernels,
    is_built_in,
    is_loaded,
    kernels_of,
    load_module,
)
from kernelproof.errors import UsageError, unknown
from kernelproof.fixtures.files.project import project_datasets
from kernelproof.fixtures.files.reading import files_in
from kernelproof.fixtures.files.saving import require_savable
from kernelproof.fixtures.registry import load_installed_packages, registered
from kernelproof.fixtures.values import generator_files
from kernelproof.op import op_class, op_classes
from kernelproof.outcomes import Outcome
from kernelproof.validation.session.options import TIERS, Options, is_named, listed
from kernelproof.validation.session.saving import save_path

_OPTIONAL_FAILURES = (Outcome.UNSUPPORTED, Outcome.UNAVAILABLE, Outcome.LEFT_OUT)


def validate(options: Options) -> None:
    """Refuse values that are wrong whatever the kernels are."""
    if options.tier not in TIERS:
        raise UsageError(unknown("tier", options.tier, TIERS))
    for outcome in listed(options.fail_on):
        if outcome not in _OPTIONAL_FAILURES:
            raise UsageError(unknown("outcome to fail on", outcome, _OPTIONAL_FAILURES))
    for name in ("timeout", "fuzz", "budget"):
        seconds = getattr(options, name)
        if seconds is not None and not (seconds > 0 and math.isfinite(seconds)):
            raise UsageError(f"{name} must be a positive number of seconds, not {seconds}")
    options.part()
    for backend in listed(options.backend):
        as_target(backend)
    for name in ("max_case_bytes", "max_cases"):
        if getattr(options, name) < 1:
            raise UsageError(f"--{name.replace('_', '-')} must be at least 1")
    if options.fuzz and options.budget:
        raise UsageError("a random search has its own time limit; give either --budget or --fuzz")
    if options.fuzz and options.dataset:
        raise UsageError("a random search draws its own cases; give either --dataset or --fuzz")
    if path := save_path(options):
        require_savable(path)


def input_files(options: Options) -> list[Path]:
    """The datasets and known failures that a run reads."""
    by_tier = {} if options.dataset else project_datasets(TIERS, Options.tier)
    given = [*options.dataset, *itertools.chain(*by_tier.values()), options.known_failures]
    paths = map(Path, filter(None, given))
    return [file for path in paths for file in (files_in(path)[0] if path.is_dir() else [path])]


def declared_kernels(files: Sequence[str]) -> list[Kernel]:
    """The kernels of these files, or the built-in ones if the files bring only data."""
    load_installed_packages()
    kernels = []
    for file in map(Path, files):
        before = None if is_loaded(file) else _data()
        kernels += (own := kernels_of(load_module(file)))
        if not own and before == _data():
            raise UsageError(f"no kernel is declared in {file}; see `kernelproof new`")
    return list(dict.fromkeys(kernels)) or built_in_kernels()


def _data() -> list[object]:
    """What a file may bring other than kernels."""
    return [*registered.values(), *generator_files().items(), *op_classes().values()]


def selected_kernels(options: Options) -> list[Kernel]:
    """Those of the options' files that the options select."""
    kernels = declared_kernels(options.file)
    require_selection(kernels, options)
    return selected_from(kernels, options)


def require_selection(kernels: Sequence[Kernel], options: Options) -> None:
    """Each name, op and backend that was asked for must select a kernel."""
    selected = selected_from(kernels, options)
    whole = [name for name in options.kernel if any(name == kernel.name for kernel in kernels)]
    patterns = [*whole, *listed(tuple(name for name in options.kernel if name not in whole))]
    for pattern in patterns:
        if not any(is_named(kernel.name, [pattern]) for kernel in kernels):
            raise UsageError(unknown("kernel", pattern, [kernel.name for kernel in kernels]))
    asked = {"kernel": patterns, "op": listed(options.op), "backend": listed(options.backend)}
    for name, values in asked.items():
        for value in values:
            alone: dict[str, Any] = {name: (value,)}
            if not _selected_kernels(selected, replace(options, **alone)):
                others = [f"--{n} {','.join(v)}" for n, v in asked.items() if v and n != name]
                together = f" together with {' '.join(others)}" * bool(others)
                raise UsageError(f"--{name} {value} selects no kernel{together}{_offer(kernels)}")


def _offer(kernels: Sequence[Kernel]) -> str:
    ops = ", ".join(sorted({kernel.constraints.op.name for kernel in kernels}))
    targets = ", ".join(sorted({target for kernel in kernels for target in kernel.targets}))
    return f"; those declared are for {ops} on {targets}" if kernels else "; none is declared"


def require_distinct_names(kernels: Sequence[Kernel]) -> None:
    by_name: dict[str, Kernel] = {}
    for kernel in kernels:
        op = kernel.constraints.op
        # A notebook's cell may define an op anew, for the kernels that there are.
        if op is not op_class(op.name) and op.__module__ != "__main__":
            raise UsageError(
                f"two ops are named {op.name}, and {kernel.name} ({kernel.file}) would be judged "
                'by the later one; give one another `name = "..."`'
            )
        if (first := by_name.setdefault(kernel.name, kernel)) is not kernel:
            places = " and ".join(dict.fromkeys(str(k.file) for k in (first, kernel) if k.file))
            raise UsageError(f"two kernels are named {kernel.name} ({places}); give one a name=")


def targets_of(kernel: Kernel, options: Options) -> list[str]:
    """A backend's name selects its declared devices, and a named device replaces them.

    A scalable device stands for each of its lengths. Built-in kernels meet those only if they are
    named, or at night; `sampling.py` adds a few checks to the default tier.
    """
    declared = [length for target in kernel.targets for length in at_each_length(target)]
    unnamed = declared
    if is_built_in(kernel) and options.source_of_cases != "nightly":
        unnamed = [target for target in declared if not scalable_target(target)]
    if not options.backend:
        return list(dict.fromkeys(unnamed))
    targets = []
    for asked in map(as_target, listed(options.backend)):
        if asked == backend_of(asked):
            targets += [target for target in unnamed if backend_of(target) == asked]
        elif backend_of(asked) in declared or any(asked in sanitizers_of(t) for t in declared):
            targets += at_each_length(asked)
        else:
            targets += [target for target in at_each_length(asked) if target in declared]
    return list(dict.fromkeys(targets))


def _selected_kernels(kernels: Sequence[Kernel], options: Options) -> list[Kernel]:
    ops = [op_class(name).name for name in listed(options.op)]
    patterns = [*listed(options.kernel), *options.kernel]  # a name may hold a comma
    return [
        kernel
        for kernel in kernels
        if (not ops or kernel.constraints.op.name in ops)
        and (not patterns or is_named(kernel.name, patterns))
        and targets_of(kernel, options)
    ]


def selected_from(kernels: Sequence[Kernel], options: Options) -> list[Kernel]:
    validate(options)
    load_installed_packages()
    require_distinct_names(kernels)
    return _selected_kernels(kernels, options)


def of_selected_ops(cases: Sequence[Case], options: Options) -> list[Case]:
    ops = [op_class(name).name for name in listed(options.op)]
    return [case for case in cases if not ops or case.op.name in ops]
