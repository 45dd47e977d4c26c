from kernelproof.fixtures.ops import softmax as fixtures
from kernelproof.ops.softmax import Softmax
from kernelproof.reference.ops.softmax import softmax
from kernelproof.validation.check.question import broadcast_halves
from kernelproof.validation.check.record import define_op
from kernelproof.validation.diagnose.known_bugs.softmax import RIVALS
from kernelproof.validation.oracle import built_in_oracle

define_op(
    Softmax,
    reference=softmax,
    oracle=built_in_oracle("softmax"),
    cases=fixtures.CASES,
    draft=fixtures.draft,
    invalid=fixtures.INVALID,
    halve=lambda question: broadcast_halves(question, whole_axes=[question.op.axis]),
    rivals=RIVALS,
)
