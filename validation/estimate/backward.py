"""What a backward kernel starts from. It has not all that autograd saves, only what was stored.

The steps made here come between the two passes on the tape, and change saved values in place.
"""

from collections.abc import Iterator, Sequence

from kernelproof.validation.estimate.history import spans
from kernelproof.validation.estimate.tape import NARROW, Ref, Step


def between_passes(forward: Sequence[Step], outputs: Sequence[Ref]) -> Iterator[Step]:
    for step in forward:
        for result in filter(None, step.results):
            if result.history.normalized and spans(result, top := result.history.weights):
                yield Step("recomputed", None, {"self": result, "top": top}, (result,))
            if step.name in ("log", "log2") and (weights := result.history.logsum_of):
                stored = [output.dtype for output in outputs if output.history.logsum_of == weights]
                args = {"self": weights, "top": weights.history.weights, "stored_in": stored}
                yield Step("from_logsum", None, args, (weights,))
    for output in outputs:
        for saved in (output, output.history.cast_from) if output.dtype in NARROW else ():
            if saved and saved.dtype.is_floating_point and all(saved.strides):
                yield Step("saved", None, {"self": saved, "dtype": output.dtype}, (saved,))
