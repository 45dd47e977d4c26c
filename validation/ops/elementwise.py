from kernelproof.fixtures.ops import elementwise as fixtures
from kernelproof.ops.elementwise import Elementwise
from kernelproof.reference.ops.elementwise import elementwise
from kernelproof.validation.check.question import broadcast_halves
from kernelproof.validation.check.record import define_op
from kernelproof.validation.diagnose.known_bugs.elementwise import RIVALS
from kernelproof.validation.oracle import built_in_oracle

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
