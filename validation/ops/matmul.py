from kernelproof.fixtures.ops import matmul as fixtures
from kernelproof.ops.matmul import MatMul
from kernelproof.reference.ops.matmul import matmul
from kernelproof.validation.check.question import Halves, Question, halves_along
from kernelproof.validation.check.record import define_op
from kernelproof.validation.diagnose.known_bugs.matmul import RIVALS
from kernelproof.validation.oracle import built_in_oracle


def _halve(question: Question) -> Halves:
    """Cut the longest axis of the output; a dot product stays whole."""
    a, b, *bias = question.inputs
    shape = question.outputs[0].shape
    cuts: list[tuple[int | None, ...]] = [
        tuple(axis if len(t.shape) >= -axis and t.shape[axis] > 1 else None for t in (a, b))
        for axis in range(-max(len(a.shape), len(b.shape)), -2)
    ]
    cuts += [(-2, None)] * (len(a.shape) > 1) + [(None, -1, 0)] * (len(b.shape) > 1)
    if not cuts:
        return None
    longest = shape.index(max(shape))
    return halves_along(question, longest, (*cuts[longest], None)[: 2 + len(bias)])


define_op(
    MatMul,
    reference=matmul,
    oracle=built_in_oracle("matmul"),
    cases=fixtures.CASES,
    draft=fixtures.draft,
    invalid=fixtures.INVALID,
    halve=_halve,
    rivals=RIVALS,
)
