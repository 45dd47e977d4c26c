"""Writes the inputs of cases for another machine to run."""

import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import attrs

from kernelproof.arithmetic import Arithmetic
from kernelproof.case import Case
from kernelproof.constraints import Constraints
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.loading import is_built_in
from kernelproof.errors import UsageError
from kernelproof.op import op_class
from kernelproof.validation.check.defining import built_in_ops
from kernelproof.validation.check.poison import poisoned_outputs
from kernelproof.validation.check.preparing import prepare
from kernelproof.validation.export.manifest import Exported, write_manifests
from kernelproof.validation.export.raw import write_raw
from kernelproof.validation.session.catalogue import added_cases, fitted_cases, named_cases
from kernelproof.validation.session.options import Options, listed
from kernelproof.validation.session.plan import checks_of
from kernelproof.validation.session.selection import (
    declared_kernels,
    of_selected_ops,
    require_selection,
    validate,
)

_DIGITS = 5

Selection: TypeAlias = list[tuple[Kernel | None, Case]]


def users_kernels(files: Sequence[str]) -> list[Kernel]:
    return [kernel for kernel in declared_kernels(files) if not is_built_in(kernel)]


def arithmetic_of(kernel: Kernel | None) -> Arithmetic:
    """Nothing is known of the device, so it is held to IEEE 754 and the kernel's facts."""
    return Arithmetic().overridden(kernel.facts if kernel else {})


def select(options: Options) -> tuple[Selection, list[str]]:
    """The cases that `check` would run, and notices. Without kernels: dense and not in place."""
    if kernels := users_kernels(options.file):
        return _for_kernels(kernels, options)
    validate(options)
    if options.kernel:
        raise UsageError("--kernel selects among the kernels of a FILE.py, and none is given")
    own = named_cases(options) if options.dataset else added_cases(options)
    ops = () if options.dataset else listed(options.op) or built_in_ops()
    plain = [Constraints(op=op_class(op), strided=False, in_place=False) for op in ops]
    cases = [case for constraints in plain for case in fitted_cases(constraints, options.tier)]
    cases += of_selected_ops(own.cases, options)
    return _exportable([(None, case) for case in dict.fromkeys(cases)], own.notices)


def _for_kernels(kernels: Sequence[Kernel], options: Options) -> tuple[Selection, list[str]]:
    require_selection(kernels, options)
    checks = checks_of(kernels, options)
    taken = dict.fromkeys((c.kernel, c.case) for c in checks if not c.for_want_of_any)
    reasons = Counter(
        (kernel.constraints.refusal(case) if kernel else f"no kernel for {case.op.name}")
        for case, kernel in {c.case: c.kernel for c in checks if c.for_want_of_any}.items()
    )
    left_out = [f"{count} unsupported and left out: {reason}" for reason, count in reasons.items()]
    return _exportable(list(taken), checks.notices + left_out)


def _exportable(selection: Selection, notices: list[str]) -> tuple[Selection, list[str]]:
    """A harness lays tensors out by `memory_pad` alone, and would take other views for dense."""
    kept = [(kernel, case) for kernel, case in selection if {*case.view_kinds} <= {"padded"}]
    if lost := len(selection) - len(kept):
        what = "an export cannot hold permuted, stepped, expanded or reversed tensors"
        if not kept:
            raise UsageError(f"no case can be exported: {what}")
        notices = [*notices, f"{lost} left out: {what}"]
    return kept, notices


def require_empty(folder: Path) -> None:
    """Outputs of an earlier export must never be judged as if they were new."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not an empty folder; remove it or name a new one")


def write_export(folder: Path, selection: Selection, seed: int) -> int:
    """Returns the bytes of all tensors. The manifest comes last, so half an export has none."""
    written = []
    try:
        for count, (kernel, case) in enumerate(selection, start=1):
            name = kernel.name if kernel else None
            exported = Exported(f"{count:0{_DIGITS}}", case.id, name, ())
            (folder / exported.number).mkdir(parents=True)
            prepared = prepare(case, seed)
            checksums = [
                write_raw(folder / exported.input(index), tensor.array)
                for index, tensor in enumerate(prepared.whole.inputs)
            ]
            for index, poison in enumerate(poisoned_outputs(prepared, arithmetic_of(kernel), 0)):
                write_raw(folder / exported.initial(index), poison)
            written.append((attrs.evolve(exported, checksums=checksums), case))
        write_manifests(folder, seed, written)
    except (OSError, UsageError) as error:
        for count in range(1, len(written) + 2):  # so that the same command can be tried again
            shutil.rmtree(folder / f"{count:0{_DIGITS}}", ignore_errors=True)
        if isinstance(error, UsageError):
            raise
        raise UsageError(f"cannot write {error.filename or folder}: {error.strerror}") from None
    return sum(spec.nbytes for _, case in written for spec in case.tensors)
