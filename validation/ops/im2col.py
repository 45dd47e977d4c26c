from kernelproof.fixtures.ops import im2col as fixtures
from kernelproof.ops.im2col import Im2Col
from kernelproof.reference.ops.im2col import im2col
from kernelproof.validation.check.question import Halves, Question, halves_along, row_halves
from kernelproof.validation.check.record import define_op
from kernelproof.validation.diagnose.known_bugs.im2col import RIVALS
from kernelproof.validation.oracle import built_in_oracle


def _halve(question: Question) -> Halves:
    return halves_along(question, 0, [0]) or row_halves(question, question.op.kernel, -2)


define_op(
    Im2Col,
    reference=im2col,
    oracle=built_in_oracle("im2col"),
    cases=fixtures.CASES,
    draft=fixtures.draft,
    invalid=fixtures.INVALID,
    halve=_halve,
    rivals=RIVALS,
)
