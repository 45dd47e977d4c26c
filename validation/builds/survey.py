"""Finds out which builds a case needs, by dry runs of the adapter that build and launch nothing."""

from collections.abc import Iterator, Sequence

import attrs

from kernelproof.case import Case
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.builds import Build
from kernelproof.device_impl.runtime.client import Worker
from kernelproof.device_impl.runtime.configurations import Offer, next_choice, pick
from kernelproof.fixtures.aiming import MOST_GAP_BYTES
from kernelproof.outcomes import Outcome
from kernelproof.validation.check.checking import placements

_LARGEST_CASE = 20_000_000  # elements; even a dry run holds its tensors
_MOST_RESTARTS = 3
_TRITON_ALIGNMENT = 16  # bytes; it tells only addresses that are such multiples from the others


@attrs.frozen
class Trial:
    """One case in one choice of configurations."""

    case: Case
    choice: tuple[str, ...]
    builds: frozenset[Build]
    path: tuple[str, str]
    """The dry run's variant and outcome, which tell the adapter's paths apart."""


class Survey:
    """Its worker is never judged, since an adapter may keep what a missing launch has left."""

    def __init__(self, kernel: Kernel, worker: Worker, timeout: float) -> None:
        self._kernel, self._worker, self._timeout = kernel, worker, timeout
        self._trials: dict[Case, list[Trial]] = {}
        self._restarts = 0

    def stop(self) -> None:
        self._worker.stop()

    def trials(self, case: Case) -> list[Trial]:
        """None at all if the case needs no build, or if a dry run cannot tell."""
        if case not in self._trials:
            is_small = case.size <= _LARGEST_CASE and case.gap_bytes <= MOST_GAP_BYTES
            may_try = self._restarts < _MOST_RESTARTS and is_small
            takes = may_try and not self._kernel.constraints.refusal(case)
            self._trials[case] = self._found(case) if takes else []
        return self._trials[case]

    def _found(self, case: Case) -> list[Trial]:
        needs: dict[str, set[Build]] = {}
        offers: list[Offer] = []
        # A build may depend on whether the tensors are aligned, and so on how they are placed.
        both = placements(self._kernel, self._kernel.alignment)
        for placement in both[:1] if self._kernel.alignment >= _TRITON_ALIGNMENT else both:
            execution = self._worker.run(self._kernel, case, (), placement, self._timeout, dry=True)
            reply = execution.reply
            self._restarts += _MOST_RESTARTS if reply.outcome is Outcome.TIMED_OUT else reply.fatal
            if reply.fatal or not reply.needs:
                return []
            offers += execution.offers
            for name, builds in reply.needs.items():
                needs.setdefault(name, set()).update(builds)
        return [
            Trial(
                case,
                choice,
                frozenset(build for name in ("", *choice) for build in needs.get(name, ())),
                (reply.variant, reply.outcome),
            )
            for choice in list(_choices(offers)) or [()]
        ]


def _choices(offers: Sequence[Offer]) -> Iterator[tuple[str, ...]]:
    """As few as hold every configuration."""
    tried: set[str] = set()
    while wanted := next_choice(offers, tried):
        choice = tuple(dict.fromkeys(pick(offer.names, wanted) for offer in offers))
        tried.update(choice)
        yield choice
