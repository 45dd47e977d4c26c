from kernelproof.fixtures.ops import depthwise_im2col as fixtures
from kernelproof.ops.depthwise_im2col import DepthwiseIm2Col
from kernelproof.reference.ops.depthwise_im2col import depthwise_im2col
from kernelproof.validation.check.question import Halves, Question, halves_along, row_halves
from kernelproof.validation.check.record import define_op
from kernelproof.validation.diagnose.known_bugs.im2col import RIVALS
from kernelproof.validation.oracle import built_in_oracle


def _halve(question: Question) -> Halves:
    return halves_along(question, 0, [0]) or row_halves(question, question.op.kernel, -2)


define_op(
    DepthwiseIm2Col,
    reference=depthwise_im2col,
    oracle=built_in_oracle("depthwise_im2col"),
    cases=fixtures.CASES,
    draft=fixtures.draft,
    invalid=fixtures.INVALID,
    halve=_halve,
    rivals=RIVALS,
)
