"""The verdict on a run that gave no outputs."""

import numpy as np

from kernelproof.device_impl.runtime.client import Execution
from kernelproof.dtypes import bits_of
from kernelproof.reference.bounds.expected import Expected
from kernelproof.validation.check.mismatch import Mismatch
from kernelproof.validation.check.piece import Piece
from kernelproof.validation.check.verdict import Verdict


def interrupted(whole: Piece, execution: Execution) -> Verdict:
    reply = execution.reply
    if reply.modified_input is None:
        return Verdict(
            reply.outcome,
            reply.message,
            breach=reply.breach,
            signal=reply.signal,
            skip=reply.skip,
            origin=reply.origin,
        )
    given, after = whole.inputs[reply.modified_input], execution.arrays[0]
    changed = bits_of(given.array) != bits_of(after)
    found = Mismatch(whole, 0, Expected(given.dtype, given.array), after, changed)
    count = f"{np.count_nonzero(changed)} of {changed.size} elements"
    return Verdict(reply.outcome, f"changed {count} of {reply.message}; {found.first()}")
