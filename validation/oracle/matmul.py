from collections.abc import Sequence

import torch

from kernelproof.ops.matmul import MatMul
from kernelproof.tensors import TensorSpec
from kernelproof.validation.oracle.activation import activated
from kernelproof.validation.oracle.fp8 import encoded
from kernelproof.validation.oracle.products import biased_product


def matmul(
    op: MatMul,
    a: torch.Tensor,
    b: torch.Tensor,
    *bias: torch.Tensor,
    specs: Sequence[TensorSpec],
    out_specs: Sequence[TensorSpec],
) -> torch.Tensor:
    is_column, output = b.dim() == 1, out_specs[0]
    tensors = (a, b[:, None] if is_column else b, *bias)
    total = biased_product(torch.matmul, tensors, specs, scaled=not output.dtype.is_integer)
    total = activated(op.activation, total.squeeze(-1) if is_column else total)
    return total if op.saturate else encoded(total, output, saturate=False)
