from kernelproof.ops.dequantize import Dequantize
from kernelproof.reference.calculator import Calculator
from kernelproof.reference.interval import Interval
from kernelproof.tensors import Tensor, TensorSpec


def dequantize(calc: Calculator, op: Dequantize, x: Tensor, output: TensorSpec) -> Interval:
    return calc.accumulator.load(x)
