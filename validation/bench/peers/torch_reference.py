"""The peer of a function that `matches` a reference: that reference, with its backward pass."""

from collections.abc import Callable, Sequence

from kernelproof.case import Case
from kernelproof.dtypes import Array
from kernelproof.validation.bench.peers import Formulations, Ready
from kernelproof.validation.bench.peers.torch_plain import on_device
from kernelproof.validation.matches.contract import Function
from kernelproof.validation.matches.function_op import FunctionOp
from kernelproof.validation.matches.running import Call
from kernelproof.validation.oracle.storage import as_numpy


def by_reference(
    case: Case, inputs: Sequence[Array], device: str, compiler: Callable[[Function], Function]
) -> Formulations:
    def set_up() -> Ready:
        op = case.op
        assert isinstance(op, FunctionOp)
        contract, tensors = op.contract(*case.inputs), on_device(case, inputs, device)
        reference = op.bound(compiler(op.matched.reference))
        call = Call(reference, contract, tensors, contract.upstream(device))
        return Ready(call.bare, lambda: as_numpy(call.bare().detach(), case.outputs[0]))

    return {"the reference": set_up}
