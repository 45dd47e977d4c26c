"""Finds the tensor whose guard page a kernel has touched, on a GPU, which tells no address.

A fault costs a new process, but a run without one costs little. So the guards are first all taken
away and then put back one by one, and the one fault that follows names the tensor.
"""

from collections.abc import Callable

import attrs

from kernelproof.device_impl.runtime.client import Execution, Worker
from kernelproof.device_impl.runtime.fences import Placement
from kernelproof.outcomes import Outcome

_MOST_STEPS = 16  # with more tensors, the guards come back in groups first


def run_locating(
    worker: Worker, run: Callable[[Placement], Execution], placement: Placement
) -> Execution:
    if not worker.info.guard_pages:
        return run(placement)
    if worker.strays:
        return _guard_by_guard(run, placement)
    first = run(placement)
    if not _is_fault(first):
        return first
    worker.strays = True  # from now on, spare the fault that names nothing
    again = _guard_by_guard(run, placement)
    return again if again.reply.outcome is Outcome.OUT_OF_BOUNDS else first


def _guard_by_guard(run: Callable[[Placement], Execution], placement: Placement) -> Execution:
    # Without guards, canaries catch a stray write, at its exact offset and with no fault.
    last = run(attrs.evolve(placement, guarded=0))
    suspects = last.reply.suspects
    cleared, most = 0, min(len(suspects), placement.guarded)
    while cleared < most:
        count = cleared - (cleared - most) // _MOST_STEPS
        last = run(attrs.evolve(placement, guarded=count))
        if last.reply.outcome is Outcome.PASSED:
            cleared = count
        elif not _is_fault(last):
            break
        elif count > cleared + 1:
            most = count
        else:
            reply = attrs.evolve(
                last.reply, message=str(suspects[cleared]), breach=suspects[cleared]
            )
            return attrs.evolve(last, reply=reply)
    return last


def _is_fault(execution: Execution) -> bool:
    reply = execution.reply
    return reply.outcome is Outcome.OUT_OF_BOUNDS and reply.fatal
