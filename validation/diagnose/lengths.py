"""What failures on a scalable device say about the length of its vectors."""

from collections.abc import Iterator, Sequence

from kernelproof.device_impl.lengths import at_each_length, scalable_target, vector_bits
from kernelproof.validation.session.results import Result


def length_statements(failures: Sequence[Result], passes: Sequence[Result]) -> Iterator[str]:
    """A length is said to pass only if all the failing cases have passed at it."""
    failing = {failure.backend for failure in failures}
    devices = sorted({device for target in failing if (device := scalable_target(target))})
    for device in devices:
        lengths = at_each_length(device)
        if not any(r.backend in lengths and r.backend not in failing for r in passes):
            continue  # nothing suggests that the length matters
        cases = {failure.case for failure in failures if failure.backend in lengths}
        passing = [t for t in lengths if cases <= {r.case for r in passes if r.backend == t}]
        where = f" on {device}" * (len(devices) > 1)
        statement = f"fails{where} with vectors of {_bits([t for t in lengths if t in failing])}"
        yield statement + (f", and passes with {_bits(passing)}" if passing else "")


def at_failing_lengths(failures: Sequence[Result], passes: Sequence[Result]) -> list[Result]:
    """A pass at a length that never fails says nothing about which cases do."""
    failing = {failure.backend for failure in failures}
    return [r for r in passes if r.backend in failing or not scalable_target(r.backend)]


def _bits(targets: Sequence[str]) -> str:
    *others, last = (str(vector_bits(target)) for target in targets)
    return f"{', '.join(others)} and {last} bits" if others else f"{last} bits"
