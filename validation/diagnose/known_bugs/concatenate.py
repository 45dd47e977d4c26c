from typing import Any

import numpy as np

from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.ops.concatenate import concatenate
from kernelproof.validation.diagnose.known_bugs.variants import on_other_arguments


def _copies_codes(calc: Calculator, op: Any, *tensors: Any) -> Any:
    return calc.copy(np.concatenate([t.array for t in tensors[:-1]], op.axis), tensors[-1].dtype)


def _appends_whole_inputs(calc: Calculator, _op: Any, *tensors: Any) -> Any:
    *inputs, output = tensors
    flat = np.concatenate([tensor.array.ravel() for tensor in inputs])
    return calc.copy(flat.reshape(output.shape), output.dtype)


KNOWN_BUGS = {
    "copies the codes without requantizing them": _copies_codes,
    "appends whole inputs, whatever the axis": _appends_whole_inputs,
    **on_other_arguments(
        concatenate, {"takes the inputs in reverse order": lambda op, *inputs: (op, *inputs[::-1])}
    ),
}
