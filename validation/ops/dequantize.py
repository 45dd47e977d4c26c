from kernelproof.fixtures import dequantize as fixtures
from kernelproof.ops.dequantize import Dequantize
from kernelproof.reference.dequantize import dequantize
from kernelproof.validation.oracle import built_in_oracle
from kernelproof.validation.question import broadcast_halves
from kernelproof.validation.record import define_op
from kernelproof.validation.rivals.channels import RIVALS

define_op(
    Dequantize,
    reference=dequantize,
    oracle=built_in_oracle("dequantize"),
    cases=fixtures.CASES,
    draft=fixtures.draft,
    invalid=fixtures.INVALID,
    halve=broadcast_halves,
    rivals=RIVALS,
)
