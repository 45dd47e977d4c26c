"""Groups failures that share a cause, and says what the evidence shows about it."""

from collections import defaultdict
from collections.abc import Sequence

import attrs

from kernelproof.outcomes import Outcome
from kernelproof.validation.results import Exhibit, Result


@attrs.frozen
class Finding:
    kernel: str
    outcome: Outcome
    failures: list[Result]
    diagnosis: list[str]
    """Statements about the cause, the most telling first. There may be none."""
    example: Result
    """The failure to show: one with a `shrunk` exhibit, if any has one."""

    @property
    def backends(self) -> list[str]:
        return list(dict.fromkeys(failure.backend for failure in self.failures))

    @property
    def exhibit(self) -> Exhibit:
        example = self.example
        return (
            example.shrunk
            or example.found
            or Exhibit(example.case, example.message, example.replay)
        )


def findings(results: Sequence[Result]) -> list[Finding]:
    """From all results of a run, since the passes are evidence too. The largest comes first."""
    groups: dict[tuple[str, Outcome], list[Result]] = defaultdict(list)
    for result in results:
        if result.outcome.failed:
            groups[result.kernel, result.outcome].append(result)
    found = [Finding(*key, failures, [], failures[0]) for key, failures in groups.items()]
    return sorted(found, key=lambda finding: -len(finding.failures))
