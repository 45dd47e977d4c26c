"""Checks a case in each configuration that a kernel offers, and joins the verdicts."""

from collections.abc import Callable, Iterator, Sequence

import attrs

from kernelproof.device_impl.runtime.client import Worker
from kernelproof.device_impl.runtime.configurations import Choice, Offer, next_choice
from kernelproof.outcomes import Outcome
from kernelproof.validation.check.verdict import Verdict
from kernelproof.validation.session.clues import Clue, ClueKind

_Check = Callable[[Choice], tuple[Verdict, Sequence[Offer]]]
_ENDS_A_GPU_CONTEXT = (Outcome.CRASHED, Outcome.OUT_OF_BOUNDS)


def in_each_configuration(check: _Check, worker: Worker) -> Verdict:
    """`check` gives one choice's verdict, and what the kernel has offered meanwhile."""
    verdicts: list[Verdict] = []
    for verdict in _verdicts(check, worker.choices):
        verdicts.append(verdict)
        costly = worker.info.is_gpu and verdict.outcome in _ENDS_A_GPU_CONTEXT
        if costly or verdict.outcome in (Outcome.TIMED_OUT, Outcome.UNAVAILABLE):
            break
    if len(verdicts) == 1 and not verdicts[0].configurations:
        return verdicts[0]
    ran = [verdict for verdict in verdicts if verdict.outcome.ran]
    if failed := [verdict for verdict in ran if verdict.outcome.failed]:
        return _of_failures(failed, len(ran))
    if not ran or verdicts[-1].outcome is Outcome.UNAVAILABLE:
        return attrs.evolve(verdicts[-1], configurations=())
    return attrs.evolve(
        max(ran, key=lambda verdict: verdict.bound_used or 0),
        configurations=tuple(dict.fromkeys(name for v in ran for name in v.configurations)),
        passed_over={_named(v): v.message for v in verdicts if not v.outcome.ran},
    )


def _verdicts(check: _Check, only: Sequence[Choice]) -> Iterator[Verdict]:
    waiting = list(only) or [()]
    tried: set[str] = set()
    offers: list[Offer] = []
    while waiting:
        verdict, offered = check(choice := waiting.pop(0))
        taken = tuple(dict.fromkeys(offer.taken for offer in offered))
        got_to_choose = taken or verdict.outcome is Outcome.PASSED
        named = [name for name in choice if isinstance(name, str)]
        if only and named and got_to_choose and set(named).isdisjoint(taken):
            verdict = Verdict(Outcome.UNSUPPORTED, f"it does not offer {named[0]} for this case")
        yield attrs.evolve(verdict, configurations=taken)
        offers += offered
        tried.update(taken, named[:1])
        if not only and (following := next_choice(offers, tried)):
            waiting.append(following)


def _of_failures(failed: Sequence[Verdict], tried: int) -> Verdict:
    """The gravest stands for them all."""
    worst = max(failed, key=lambda v: (v.outcome is not Outcome.MISMATCH, v.gravity or 0))
    if tried == 1:
        statements = []
    elif len(failed) == tried:
        statements = ["fails with every configuration that was tried"]
    else:
        statements = [f"fails with {_named(verdict)}" for verdict in failed if _named(verdict)]
    clues = (*worst.clues, *(Clue(ClueKind.OBSERVATION, words) for words in statements))
    naming = f"with {_named(worst)}: " * bool(worst.configurations)
    return attrs.evolve(worst, message=naming + worst.message, clues=clues)


def _named(verdict: Verdict) -> str:
    return " and ".join(verdict.configurations)
