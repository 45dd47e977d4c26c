from kernelproof.fixtures.ops import pooling as fixtures
from kernelproof.ops.pooling import Pooling
from kernelproof.reference.ops.pooling import pooling
from kernelproof.validation.check.question import Halves, Question, halves_along, row_halves
from kernelproof.validation.check.record import define_op
from kernelproof.validation.diagnose.known_bugs.pooling import RIVALS
from kernelproof.validation.oracle import built_in_oracle


def _halve(question: Question) -> Halves:
    op, channels = question.op, question.op.layout.index("C")
    by_batch = halves_along(question, 0, [0])
    if by_batch or op.indices:  # an index counts through a whole batch item
        return by_batch
    by_rows = row_halves(question, op.kernel, op.layout.index("H")) if op.kernel else None
    return by_rows or halves_along(question, channels, [channels])


define_op(
    Pooling,
    reference=pooling,
    oracle=built_in_oracle("pooling"),
    cases=fixtures.CASES,
    draft=fixtures.draft,
    invalid=fixtures.INVALID,
    halve=_halve,
    rivals=RIVALS,
)
