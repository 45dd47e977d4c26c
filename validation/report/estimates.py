"""What a run says of the kernels whose limits are estimated."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from kernelproof.outcomes import Level
from kernelproof.validation.session.results import Result


def estimate_notes(results: Sequence[Result]) -> dict[str, str]:
    """For each such kernel, a clause on the levels that its passes met, if it has any passes."""
    levels: dict[str, Counter[Level | None]] = defaultdict(Counter)
    for result in results:
        if result.estimated and result.outcome.ran:
            levels[result.kernel][result.level] += 1
    return {kernel: _met(counts) for kernel, counts in levels.items()}


def _met(counts: Counter[Level | None]) -> str:
    strict, lenient = counts[Level.STRICT], counts[Level.LENIENT]
    if lenient:
        return f"; of its passes, {strict:,} met the strict level and {lenient:,} only the lenient"
    return "; every pass met the strict level, with F32 inside" * bool(strict)
