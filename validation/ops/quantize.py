from kernelproof.fixtures.ops import quantize as fixtures
from kernelproof.ops.quantize import Quantize
from kernelproof.reference.ops.quantize import quantize
from kernelproof.validation.check.question import broadcast_halves
from kernelproof.validation.check.record import define_op
from kernelproof.validation.diagnose.known_bugs.channels import RIVALS
from kernelproof.validation.oracle import built_in_oracle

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
