from kernelproof.ops.quantize import Quantize
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.expected import Expected
from kernelproof.tensors import Tensor, TensorSpec


def quantize(calc: Calculator, op: Quantize, x: Tensor, output: TensorSpec) -> Expected:
    real = calc.load(x)
    operands = (real.exact, *map(output.along_channels, output.quantization))
    return calc.store(real, output, operands, saturate=op.saturate)
