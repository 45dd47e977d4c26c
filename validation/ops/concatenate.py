from kernelproof.fixtures.ops import concatenate as fixtures
from kernelproof.ops.concatenate import Concatenate
from kernelproof.reference.ops.concatenate import concatenate
from kernelproof.validation.check.question import Halves, Question, broadcast_halves, sliced
from kernelproof.validation.check.record import define_op
from kernelproof.validation.diagnose.known_bugs.concatenate import RIVALS
from kernelproof.validation.oracle import built_in_oracle


def _halve(question: Question) -> Halves:
    return broadcast_halves(question, whole_axes=[question.op.axis]) or _along_the_joint(question)


def _along_the_joint(question: Question) -> Halves:
    axis = question.op.axis
    extent = question.outputs[0].shape[axis]

    def half(start: int, stop: int) -> Question:
        inputs, offset = [], 0
        for tensor in question.inputs:
            inputs.append(sliced(tensor, axis, max(start - offset, 0), max(stop - offset, 0)))
            offset += tensor.shape[axis]
        return question.piece(axis, start, stop, question.op, inputs)

    return (half(0, extent // 2), half(extent // 2, extent)) if extent > 1 else None


define_op(
    Concatenate,
    reference=concatenate,
    oracle=built_in_oracle("concatenate"),
    cases=fixtures.CASES,
    draft=fixtures.draft,
    invalid=fixtures.INVALID,
    halve=_halve,
    rivals=RIVALS,
)
