"""Guesses, before anything runs, which cases share the builds of a Triton kernel."""

from collections.abc import Hashable

from kernelproof.case import Case

_SPECIAL_MULTIPLE = 16


def likely_build(selector: str, case: Case) -> Hashable:
    """Triton builds for each type, and for numbers that are 1 or multiples of 16."""
    if selector != "cuda":  # the interpreter builds nothing
        return None
    kinds = [(n == 1, n % _SPECIAL_MULTIPLE == 0) for spec in case.inputs for n in spec.shape]
    return case.op, case.view_kinds, *(spec.dtype for spec in case.tensors), *kinds
