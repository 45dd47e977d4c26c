"""What a whole check of a large case costs, beside what torch needs to compute it in float64."""

import time
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.resources import files

import attrs

from kernelproof.case import Case
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.client import Worker
from kernelproof.dtypes import DType
from kernelproof.fixtures.inputs import inputs_of
from kernelproof.outcomes import Outcome
from kernelproof.tensors import TensorSpec
from kernelproof.validation.check.checking import check_case
from kernelproof.validation.check.parallel import in_parallel
from kernelproof.validation.check.preparing import PreparedCase
from kernelproof.validation.check.verdict import Verdict
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.selection import selected_kernels, targets_of

_CHECKS, _TORCH_RUNS = 2, 3  # the fastest counts, which leaves out builds and imports


@attrs.frozen
class LargeCheck:
    case: Case
    at_most: float
    kernel: Kernel
    target: str

    def by_us(self, timeout: float) -> tuple[float, Verdict]:
        """Inputs, reference, oracle, both runs and judging, with nothing kept from before."""
        verdicts: list[Verdict] = []

        def check() -> None:
            prepared = PreparedCase(self.case, inputs_of(self.case, len(verdicts), in_parallel))
            verdicts.append(check_case(self.kernel, worker, prepared, timeout))

        with Worker(self.target, kernel=self.kernel) as worker:
            seconds = _fastest(check, _CHECKS)
        return seconds, max(verdicts, key=lambda verdict: verdict.outcome is not Outcome.PASSED)

    def by_torch(self) -> float:
        """As its users write the op, on inputs that are at hand in float64."""
        from kernelproof.validation.bench.peers import torch_plain  # torch takes seconds

        given, wanted = self.case.inputs, self.case.outputs
        case = Case(self.case.op, tuple(map(_widened, given)), tuple(map(_widened, wanted)))
        arrays = [tensor.array for tensor in inputs_of(case, 0, in_parallel)]
        inputs = torch_plain.on_device(case, arrays, "cpu")
        functions = torch_plain.plain_functions(case).values()
        return min(_fastest(partial(function, *inputs), _TORCH_RUNS) for function in functions)


def large_checks(options: Options) -> Iterator[LargeCheck]:
    """For each selected op, with the first selected kernel that takes its case."""
    options = replace(options, backend=options.backend or ("simd",))
    kernels = selected_kernels(options)
    table = tomllib.loads(files(__package__).joinpath("large_cases.toml").read_text())
    for at_most, rows in table["at_most"].items():
        for op, fields in rows.items():
            case = Case.parse(f"{op} {fields}")
            own = (kernel for kernel in kernels if kernel.constraints.op.name == op)
            if kernel := next((k for k in own if not k.constraints.refusal(case)), None):
                yield LargeCheck(case, float(at_most), kernel, targets_of(kernel, options)[0])


def _widened(spec: TensorSpec) -> TensorSpec:
    return attrs.evolve(spec, dtype=DType.F64) if spec.dtype.is_float else spec


def _fastest(work: Callable[[], object], runs: int) -> float:
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)
