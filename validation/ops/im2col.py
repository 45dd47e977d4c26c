from kernelproof.fixtures import im2col as fixtures
from kernelproof.ops.im2col import Im2Col
from kernelproof.reference.im2col import im2col
from kernelproof.validation.oracle import built_in_oracle
from kernelproof.validation.question import Halves, Question, halves_along, row_halves
from kernelproof.validation.record import define_op
from kernelproof.validation.rivals.im2col import RIVALS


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
