from kernelproof.ops.dequantize import Dequantize
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.interval import Interval
from kernelproof.tensors import Tensor, TensorSpec


def dequantize(calc: Calculator, op: Dequantize, x: Tensor, output: TensorSpec) -> Interval:
    return calc.accumulator.load(x)
