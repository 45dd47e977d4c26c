"""Legal conventions about values, tried on failures like bugs. Each names the line to declare."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.reference.bounds.expected import Expected
from kernelproof.validation.diagnose.known_bugs.wrong_output import NumericBug, WrongOutput


class _Convention(NamedTuple):
    fact: str
    value: Any
    words: str
    may_matter: Callable[[WrongOutput], object]

    @property
    def line(self) -> str:
        return f"{self.fact}={self.value!r}".replace("'", '"')

    def is_declared(self, failure: WrongOutput) -> bool:
        return bool(getattr(failure.arithmetic, self.fact) == self.value)

    def reversed(self, failure: WrongOutput) -> dict[str, Any]:
        """The fact, the other way than the kernel has it."""
        default = getattr(Arithmetic(), self.fact)
        return {self.fact: default if self.is_declared(failure) else self.value}


def _pools(failure: WrongOutput, *kinds: str) -> bool:
    return failure.op.name == "pooling" and failure.op.kind in kinds


_CONVENTIONS = (
    _Convention(
        "divisor",
        "window",
        "divides by the whole window where ceil mode makes it overhang",
        lambda t: _pools(t, "avg", "l2") and t.op.ceil_mode,
    ),
    _Convention(
        "quantized_pad",
        "code_0",
        "pads with code 0, not with the zero point",
        lambda t: "pad" in t.op.arguments() and t.inputs[0].zero_point,
    ),
    _Convention(
        "round_before_requantizing",
        True,
        "rounds the mean to a code of the input before it requantizes",
        lambda t: _pools(t, "avg", "l2") and t.output.dtype.is_quantized,
    ),
    _Convention(
        "max_start",
        "lowest",
        "starts the maximum at the lowest finite value, not at -inf",
        lambda t: _pools(t, "max") and t.output.dtype.is_float,
    ),
)


def _forms(own: _Convention, declared: bool, failure: WrongOutput) -> list[Expected]:
    """A kernel may follow several at once, so this one is also tried beside the others.

    It counts there only if they alone do not give the kernel's output.
    """
    if own.is_declared(failure) != declared or not own.may_matter(failure):
        return []
    others = [c for c in _CONVENTIONS if c is not own and c.may_matter(failure)]
    forms = []
    for beside in (some for n in range(len(others) + 1) for some in combinations(others, n)):
        facts = {name: value for c in beside for name, value in c.reversed(failure).items()}
        without = failure.redo(**facts) if beside else failure.expected
        if beside and without.admits(failure.actual).all():
            return []
        form = failure.redo(**facts, **own.reversed(failure))
        if not np.all(without.admits(form.value)):
            forms.append(form)
        if form.admits(failure.actual).all() and not without.admits(failure.actual).all():
            return [form]
    return forms


def advice(line: str) -> str:
    return f"(if that is meant, declare `{line}`)"


BUGS: dict[str, NumericBug] = {
    **{f"{c.words} {advice(c.line)}": partial(_forms, c, False) for c in _CONVENTIONS},
    **{f"does not keep to the declared `{c.line}`": partial(_forms, c, True) for c in _CONVENTIONS},
}
