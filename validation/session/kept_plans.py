"""Keeps the generated cases of built-in ops in the build cache, since generating takes seconds."""

import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import attrs
import numpy as np

import kernelproof
from kernelproof.case import Case
from kernelproof.constraints import Constraints
from kernelproof.device_impl.toolchain.cache import cached
from kernelproof.device_impl.toolchain.inputs import digest_of
from kernelproof.errors import CacheError
from kernelproof.fixtures.building import OpCases
from kernelproof.fixtures.generating import generated_cases
from kernelproof.op import built_in_classes
from kernelproof.validation.check.defining import definition_of

_ROOT = Path(kernelproof.__file__).parent
# Read on import, so that it describes the code that runs even if the package is replaced meanwhile.
_GENERATOR = [
    (str(file), digest_of(file))
    for pattern in ("*.py", "ops/*.py", "fixtures/*.py", "fixtures/ops/*.py")
    for file in sorted(_ROOT.glob(pattern))
]


def kept_cases(
    source: OpCases, constraints: Constraints, tier: str, filed: Sequence[Case]
) -> list[Case]:
    """What `generated_cases` gives. Those that a user's code has a say in are made anew."""

    def generate(draft: Path, _inputs: object) -> None:
        cases = generated_cases(source, constraints, tier, filed)
        draft.write_bytes(pickle.dumps([(attrs.astuple(c, recurse=False), c.id) for c in cases]))

    if _is_ours(constraints):
        with suppress(CacheError):  # a run that builds nothing needs no cache
            key = _GENERATOR, sys.version, np.__version__, constraints, tier, filed
            file = cached("plans", key, ".pickle", generate)
            return [_restored(*case) for case in pickle.loads(file.read_bytes())]
    return generated_cases(source, constraints, tier, filed)


def _is_ours(constraints: Constraints) -> bool:
    op = constraints.op
    home = getattr(definition_of(op).reference, "__module__", None)
    is_built_in = op is built_in_classes().get(op.name)
    return is_built_in and home == f"kernelproof.reference.ops.{op.name}" and not constraints.where


def _restored(fields: tuple[object, ...], case_id: str) -> Case:
    case = Case(*fields)  # type: ignore[arg-type]
    vars(case)["id"] = case_id
    return case
