from kernelproof.fixtures import softmax as fixtures
from kernelproof.ops.softmax import Softmax
from kernelproof.reference.softmax import softmax
from kernelproof.validation.oracle import built_in_oracle
from kernelproof.validation.question import broadcast_halves
from kernelproof.validation.record import define_op
from kernelproof.validation.rivals.softmax import RIVALS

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
