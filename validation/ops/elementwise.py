from kernelproof.fixtures import elementwise as fixtures
from kernelproof.ops.elementwise import Elementwise
from kernelproof.reference.elementwise import elementwise
from kernelproof.validation.oracle import built_in_oracle
from kernelproof.validation.question import broadcast_halves
from kernelproof.validation.record import define_op
from kernelproof.validation.rivals.elementwise import RIVALS

define_op(
    Elementwise,
    reference=elementwise,
    oracle=built_in_oracle("elementwise"),
    cases=fixtures.CASES,
    draft=fixtures.draft,
    invalid=fixtures.INVALID,
    halve=broadcast_halves,
    rivals=RIVALS,
)
