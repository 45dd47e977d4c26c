"""Times contenders in turn, each with the machine to itself."""

import statistics
from collections import deque
from collections.abc import Sequence
from functools import partial
from itertools import chain

import attrs

from kernelproof.device_impl.runtime.client import Worker
from kernelproof.device_impl.runtime.protocol import Reply
from kernelproof.device_impl.runtime.timing import Sample, Stopwatch
from kernelproof.outcomes import Outcome

# After each of the first rounds: how many times slower than its team's best a contender may be.
_STAYING_IN = (3.0, 2.0, 1.3)
_ENOUGH_SAMPLES = 3
_ENOUGH_SECONDS = 3.0  # with enough samples, a contender that has run so long sits out
_LONGEST_REASON = 160


def first_line(text: str) -> str:
    return text.strip().partition("\n")[0][:_LONGEST_REASON]


@attrs.define(eq=False)
class Contender:
    """A job that a worker holds ready."""

    title: str
    worker: Worker
    job: str = Stopwatch.KERNEL
    samples: list[Sample] = attrs.field(factory=list)
    failure: Reply | None = None

    @property
    def disturbed(self) -> bool:
        """Whether so few samples had the cores to themselves that the others must count too."""
        quiet = sum(not sample.disturbed for sample in self.samples)
        return quiet < min(_ENOUGH_SAMPLES, len(self.samples))

    @property
    def seconds(self) -> float:
        return statistics.median(self._counted())

    @property
    def fastest(self) -> float:
        return min(sample.seconds for sample in self.samples)

    @property
    def spread(self) -> float:
        """The distance between the quartiles, as a share of the median."""
        lower, _, upper = statistics.quantiles(self._counted(), method="inclusive")
        return (upper - lower) / self.seconds

    @property
    def why_failed(self) -> str:
        return first_line(self.failure.message) if self.failure else ""

    def take_turn(self, timeout: float) -> None:
        spent = sum(sample.seconds for sample in self.samples)
        if len(self.samples) >= _ENOUGH_SAMPLES and spent > _ENOUGH_SECONDS:
            return
        reply = self.worker.call(partial(Stopwatch.turn, job=self.job), timeout)
        self.worker.pause()
        if reply.outcome is Outcome.PASSED:
            self.samples += reply.value
        else:
            self.failure = reply

    def _counted(self) -> list[float]:
        anyway = self.disturbed
        return [sample.seconds for sample in self.samples if anyway or not sample.disturbed]


def race(
    teams: Sequence[Sequence[Contender]], rounds: int, timeout: float
) -> list[Contender | None]:
    """The fastest of each team, or None if all fail. A team holds ways to do the same work."""
    left = [[contender for contender in team if not contender.failure] for team in teams]
    for contender in chain(*left):
        contender.samples.clear()
    for number in range(rounds):
        order = deque(chain(*left))
        order.rotate(-number)  # so that each round starts with another contender
        for contender in order:
            contender.take_turn(timeout)
        left = [[contender for contender in team if not contender.failure] for team in left]
        if number < len(_STAYING_IN):
            left = [_within(_STAYING_IN[number], team) for team in left]
    return [min(team, key=lambda contender: contender.seconds, default=None) for team in left]


def _within(factor: float, team: list[Contender]) -> list[Contender]:
    """Compares the best samples, which other load on the machine disturbs least."""
    best = min((contender.fastest for contender in team), default=0)
    return [contender for contender in team if contender.fastest <= factor * best]
