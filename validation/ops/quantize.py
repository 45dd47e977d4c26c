from kernelproof.fixtures import quantize as fixtures
from kernelproof.ops.quantize import Quantize
from kernelproof.reference.quantize import quantize
from kernelproof.validation.oracle import built_in_oracle
from kernelproof.validation.question import broadcast_halves
from kernelproof.validation.record import define_op
from kernelproof.validation.rivals.channels import RIVALS

define_op(
    Quantize,
    reference=quantize,
    oracle=built_in_oracle("quantize"),
    cases=fixtures.CASES,
    draft=fixtures.draft,
    invalid=fixtures.INVALID,
    halve=broadcast_halves,
    rivals=RIVALS,
)
