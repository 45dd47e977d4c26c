from kernelproof.fixtures.ops import conv2d as fixtures
from kernelproof.ops.conv2d import Conv2d
from kernelproof.reference.ops.conv2d import conv2d
from kernelproof.validation.check.question import Halves, Question, halves_along, row_halves, sliced
from kernelproof.validation.check.record import define_op
from kernelproof.validation.diagnose.known_bugs.conv2d import RIVALS
from kernelproof.validation.oracle import built_in_oracle


def _halve(question: Question) -> Halves:
    op, (_, weights, *bias) = question.op, question.inputs
    if 2 * weights.size > question.size:
        return _by_filters(question)
    return (
        halves_along(question, 0, [0, None, *[None] * len(bias)])
        or row_halves(question, op.window(weights.shape), op.layout.index("H"))
        or _by_filters(question)
    )


def _by_filters(question: Question) -> Halves:
    op, (image, weights, *bias) = question.op, question.inputs
    axis = op.layout.index("C")
    if op.groups == 1:
        # Each piece keeps the whole image, so this cannot help where that is the bulk.
        pays = 2 * image.size <= question.size
        return halves_along(question, axis, [None, 0, *[0] * len(bias)]) if pays else None
    depth, filters = image.shape[axis] // op.groups, weights.shape[0] // op.groups

    def half(first: int, end: int) -> Question:
        inputs = [sliced(image, axis, first * depth, end * depth)]
        inputs += [sliced(t, 0, first * filters, end * filters) for t in (weights, *bias)]
        part = op.replace(groups=end - first)
        return question.piece(axis, first * filters, end * filters, part, inputs)

    return half(0, op.groups // 2), half(op.groups // 2, op.groups)


define_op(
    Conv2d,
    reference=conv2d,
    oracle=built_in_oracle("conv2d"),
    cases=fixtures.CASES,
    draft=fixtures.draft,
    invalid=fixtures.INVALID,
    halve=_halve,
    rivals=RIVALS,
)
