"""`assert_matches`: one call of a function on the caller's own tensors, in the caller's process."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, ClassVar

import attrs
import torch

from kernelproof.arithmetic import Arithmetic
from kernelproof.case import Case
from kernelproof.device_impl.backends import part_of
from kernelproof.device_impl.runtime.faults import Breach, Fault
from kernelproof.device_impl.runtime.fences import Role
from kernelproof.dtypes import Array, DType, as_dtype
from kernelproof.facts import read_facts
from kernelproof.notation import format_shape
from kernelproof.op import Op
from kernelproof.outcomes import Outcome
from kernelproof.reference.bounds.expected import Expected
from kernelproof.tensors import Tensor, TensorSpec
from kernelproof.validation.check.judging import judge
from kernelproof.validation.check.piece import Piece
from kernelproof.validation.check.poison import poisoned_outputs
from kernelproof.validation.check.preparing import PreparedCase
from kernelproof.validation.check.verdict import Verdict
from kernelproof.validation.matches.allocations import FencedAllocations
from kernelproof.validation.matches.arguments import Arguments
from kernelproof.validation.matches.binding import name_of
from kernelproof.validation.matches.contract import Contract
from kernelproof.validation.matches.expecting import expected_outputs, is_strict
from kernelproof.validation.matches.running import Call
from kernelproof.validation.oracle.storage import as_numpy

# No guard page lies around an allocation, since touching one would end the caller's process.
_CANARY_BYTES = 1 << 16
_CANARY = Role.OUTPUT.value[0]


def assert_matches(
    function: Callable[..., Any],
    reference: Callable[..., Any],
    /,
    *args: Any,
    compute: str | None = None,
    may_modify: str | Sequence[str] = (),
    facts: dict[str, Any] | None = None,
    **kwargs: Any,
) -> None:
    """Raise an AssertionError unless `function` gives what `reference` does on these arguments.

    The limits are estimated. The gradient of each tensor that requires one is judged too, and with
    it those of two modules' parameters. The tensors and their `grad` are left as they were.

    Args:
        compute: "F32" demands the strict level of the limits.
        may_modify: the reference's names for the arguments that the function may overwrite.
        facts: about its arithmetic, as for `kernel`: {"multiply": "TF32"}.
    """
    __tracebackhide__ = True
    arguments = Arguments(function, reference, args, kwargs)
    inputs, device, wrt = arguments.tensors, arguments.tensors[0].device, arguments.wrt
    plain = partial(arguments.call, reference)
    arithmetic = Arithmetic(fast_math=device.type != "cpu").overridden(read_facts(facts or {}, ()))
    arguments.require_all_weights(reference)
    with torch.inference_mode(False):  # in that mode torch records no graph
        contract = Contract.of(plain, inputs, arguments.names, [True] * len(inputs), wrt)
        contract = attrs.evolve(contract, may_modify=arguments.marked(may_modify, contract.written))
        expected = expected_outputs(plain, contract, inputs, arithmetic, is_strict(compute))
    prepared = _OneCall(contract, inputs, expected)
    call = Call(partial(arguments.call, function), contract, inputs, contract.upstream(device))
    verdict = _verdict(call, prepared, arithmetic, run=0)
    if verdict.outcome is Outcome.UNWRITTEN:  # a NaN that it has computed looks like that poison
        again = _verdict(call, prepared, arithmetic, run=1)
        verdict = again if again.outcome is Outcome.MISMATCH else verdict
    if verdict.outcome.failed:
        target = f"torch:{device.type}"
        raise AssertionError(_as_finding(name_of(function), target, prepared, verdict))
    for name, own in zip(contract.judged_names, expected, strict=False):
        if own.free is not None and 2 * (count := int(own.free.sum())) > own.free.size:
            warnings.warn(
                f"{count} of {own.free.size} elements of {name} were not judged: there the "
                "reference gives NaN, overflows, or rests on a tie, an edge or a wholly masked row",
                stacklevel=2,
            )


class _Named(Op):
    name = ""
    estimated = True
    names: ClassVar[tuple[str, ...]]

    def tensor_names(self, *inputs: TensorSpec) -> Sequence[str]:
        return self.names


class _OneCall(PreparedCase):
    """A case that no generator has made, with its legal outputs at hand."""

    def __init__(
        self, contract: Contract, inputs: Sequence[torch.Tensor], expected: Sequence[Expected]
    ) -> None:
        names = [*contract.names, *contract.output_names]
        op = type("Call", (_Named,), {"name": "", "names": names})()
        tensors = tuple(map(_shown, inputs))
        self.case = Case(op, tuple(tensor.spec for tensor in tensors), contract.outputs)
        self.whole = Piece(op, tensors, contract.outputs)
        self.pieces = [self.whole]
        self._expected = expected

    def expectations(
        self, arithmetic: Arithmetic, numbers: Sequence[int] | None = None
    ) -> Iterator[tuple[Piece, int, Expected]]:
        for index, expected in enumerate(self._expected):
            yield attrs.evolve(self.whole, output=index), index, expected


def _shown(tensor: torch.Tensor) -> Tensor:
    """A type that we do not have is shown in F32."""
    is_plain = any(dtype == tensor.dtype for dtype in DType if not dtype.is_quantized)
    tensor = tensor.detach() if is_plain else tensor.detach().real.float()
    spec = TensorSpec(tensor.shape, as_dtype(tensor.dtype))
    return Tensor.of(as_numpy(tensor, spec), spec)


def _verdict(call: Call, prepared: PreparedCase, arithmetic: Arithmetic, run: int) -> Verdict:
    """`run` chooses the poison."""
    __tracebackhide__ = True
    device, fenced = call.inputs[0].device, list[tuple[str, torch.Tensor]]()

    def allocate(name: str, size: int, poison: Array | None) -> torch.Tensor:
        memory = torch.full((size + 2 * _CANARY_BYTES,), _CANARY, dtype=torch.uint8, device=device)
        fenced.append((name, memory))
        inner = memory[_CANARY_BYTES:-_CANARY_BYTES]
        return inner if poison is None else inner.copy_(torch.from_numpy(poison))

    poisons = poisoned_outputs(prepared, arithmetic, run)
    interpreting = part_of("torch", "interpreter").interpreting
    try:
        with (
            interpreting() if device.type == "cpu" else nullcontext(),
            FencedAllocations(device, allocate, poisons, Role.INPUT.value[run]),
        ):
            results = call.checked_outputs()
    except Fault as fault:
        return Verdict(fault.outcome, str(fault))
    if breach := next(filter(None, (_breach(*each) for each in fenced)), None):
        return Verdict(Outcome.OUT_OF_BOUNDS, str(breach))
    outputs = map(as_numpy, (result.detach() for result in results), prepared.case.outputs)
    return judge(prepared, arithmetic, list(outputs), poisons)


def _breach(name: str, memory: torch.Tensor) -> Breach | None:
    changed = memory != _CANARY
    changed[_CANARY_BYTES:-_CANARY_BYTES] = False
    if not changed.any():
        return None
    offset, extent = int(changed.nonzero()[0]) - _CANARY_BYTES, len(memory) - 2 * _CANARY_BYTES
    return Breach(name, False, offset, extent, "write", int(changed.sum()))


def _as_finding(name: str, target: str, prepared: PreparedCase, verdict: Verdict) -> str:
    from kernelproof.validation.diagnose.details import detail_of  # a pass needs none of these
    from kernelproof.validation.diagnose.findings import Finding
    from kernelproof.validation.report.terminal.console import plain_console
    from kernelproof.validation.report.terminal.finding import print_finding

    inputs = zip(prepared.whole.names, prepared.case.inputs, strict=False)
    case = ", ".join(f"{own} {format_shape(spec.shape)} {spec.dtype}" for own, spec in inputs)
    found = attrs.evolve(detail_of(prepared, verdict, ""), case=case)
    result = verdict.as_result(prepared.case, None, kernel=name, backend=target, device="")
    result = attrs.evolve(result, found=found)
    console = plain_console(color_system=None, force_jupyter=False)
    with console.capture() as captured:
        print_finding(console, Finding([result], result, [c.statement for c in verdict.clues], []))
    return captured.get().strip()
