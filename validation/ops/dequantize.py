from kernelproof.fixtures.ops import dequantize as fixtures
from kernelproof.ops.dequantize import Dequantize
from kernelproof.reference.ops.dequantize import dequantize
from kernelproof.validation.check.question import broadcast_halves
from kernelproof.validation.check.record import define_op
from kernelproof.validation.diagnose.known_bugs.channels import RIVALS
from kernelproof.validation.oracle import built_in_oracle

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
