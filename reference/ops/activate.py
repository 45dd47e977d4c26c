from kernelproof.ops.activate import Activate
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.ops.activation import activated
from kernelproof.tensors import Tensor, TensorSpec


def activate(calc: Calculator, op: Activate, x: Tensor, output: TensorSpec) -> Expected:
    return calc.store(activated(calc, op.activation, calc.load(x)), output, (x.array,))
