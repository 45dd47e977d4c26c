"""Conventions about memory, shapes and subgroups. Only another run can try one."""

from collections import Counter
from collections.abc import Callable, Iterator

import attrs

from kernelproof.constraints import KEEPING_WINDOWS
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.layout import CONTENTS
from kernelproof.device_impl.runtime.client import Worker
from kernelproof.outcomes import Outcome
from kernelproof.validation.check.checking import check_case
from kernelproof.validation.check.preparing import PreparedCase
from kernelproof.validation.check.verdict import Verdict
from kernelproof.validation.diagnose.known_bugs.conventions import advice
from kernelproof.validation.session.clues import Clue, ClueKind

_WRONG_PLACES = (Outcome.MISMATCH, Outcome.OUT_OF_BOUNDS, Outcome.UNWRITTEN)
_SUBGROUP_SIZES = (32, 64)  # of most GPUs; a CPU's have 4 to 16
_LARGEST_CASE = 20_000
_MOST_MISSES = 6  # in a row; after so many, a convention is no longer tried

Passes = Callable[[Kernel, PreparedCase], bool]


class ConventionTrials:
    """For the failures of one kernel."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._misses: Counter[str] = Counter()
        self._contents = list(CONTENTS)
        self._sizes = list(_SUBGROUP_SIZES)

    def clues(
        self, prepared: PreparedCase, verdict: Verdict, worker: Worker, timeout: float
    ) -> Iterator[Clue]:
        def passes(kernel: Kernel, case: PreparedCase) -> bool:
            return check_case(kernel, worker, case, timeout).outcome is Outcome.PASSED

        if verdict.outcome not in _WRONG_PLACES or prepared.case.size > _LARGEST_CASE:
            return
        trials = [self._with_all_windows, self._with_a_border]
        for trial in trials + [self._with_wide_subgroups] * ("subgroups" in worker.info.features):
            if self._misses[trial.__name__] < _MOST_MISSES:
                words = trial(prepared, verdict, passes)
                if words:
                    self._misses[trial.__name__] = 0
                    yield Clue(ClueKind.CONVENTION, words)
                elif words is not None:
                    self._misses[trial.__name__] += 1

    def _with_all_windows(self, prepared: PreparedCase, _: Verdict, passes: Passes) -> str | None:
        """Each trial gives its statement, "" if the kernel still fails, or None if it is moot."""
        kernel = self._kernel
        if prepared.case.op.name not in KEEPING_WINDOWS:
            return None
        constraints = attrs.evolve(kernel.constraints, ceil_windows="all")
        case = constraints.narrowed(prepared.case)
        if case == prepared.case:
            return None
        keeping = attrs.evolve(kernel, constraints=constraints, trial_of=kernel)
        if not passes(keeping, PreparedCase(case, prepared.whole.inputs)):
            return ""
        line = advice('ceil_windows="all"')
        return f"passes if ceil mode keeps the windows that start past the input {line}"

    def _with_wide_subgroups(
        self, prepared: PreparedCase, _: Verdict, passes: Passes
    ) -> str | None:
        kernel = self._kernel
        if kernel.subgroup_size:
            return None
        for size in list(self._sizes):
            if passes(attrs.evolve(kernel, subgroup_size=size, trial_of=kernel), prepared):
                # A small case may pass with less than the kernel needs.
                self._sizes = [other for other in self._sizes if other >= size]
                line = advice(f"subgroup_size={size}")
                return f"passes if a subgroup has {size} work items {line}"
        return ""

    def _with_a_border(
        self, prepared: PreparedCase, verdict: Verdict, passes: Passes
    ) -> str | None:
        kernel, case = self._kernel, prepared.case
        if not any(case.op.border_reached(*case.inputs)) or "expanded" in case.view_kinds:
            return None
        for holds in list(self._contents):
            layout = attrs.evolve(kernel.layout, border={0: "pad"}, border_holds=holds)
            bordered = attrs.evolve(kernel, layout=layout, trial_of=kernel)
            if not passes(bordered, prepared):
                continue
            if holds == "any" and not (verdict.breach and verdict.breach.of_input):
                return ""  # it is other strides that help
            # What has served once is likely to serve again, where several would do by chance.
            self._contents.sort(key=lambda other: other not in ("any", holds))
            line = 'border="pad"' + f', border_holds="{holds}"' * (holds != "any")
            return f"passes if it may read a border around its input {advice(line)}"
        return ""
