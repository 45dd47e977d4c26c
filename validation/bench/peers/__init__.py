"""The libraries that kernels are compared with. Each tries several formulations of an op.

A peer's module is imported in its own worker only. Its `formulations(case, inputs, device,
threads)` gives, by title, functions that set one up.
"""

import importlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

import attrs
import ml_dtypes
import numpy as np

from kernelproof.device_impl.runtime.client import Worker
from kernelproof.device_impl.runtime.processes import libc
from kernelproof.device_impl.runtime.timing import Stopwatch
from kernelproof.dtypes import Array
from kernelproof.errors import Unavailable
from kernelproof.outcomes import Outcome
from kernelproof.validation.bench.race import Contender, first_line
from kernelproof.validation.bench.settings import Settings
from kernelproof.validation.bench.workload import Exercise

EAGER, COMPILED, ONNX_RUNTIME = "torch eager", "torch.compile", "ONNX Runtime"


@attrs.frozen
class Ready:
    """A formulation that has been set up."""

    call: Callable[[], object]
    result: Callable[[], Array]
    """Spoils the output, runs `call` and fetches what it gave."""


Formulations: TypeAlias = Mapping[str, Callable[[], Ready | None]]


@attrs.frozen
class ReadyPeer:
    """A peer's formulations of one row."""

    contenders: list[Contender]
    refusals: list[str]

    @property
    def why_failed(self) -> str:
        """Why the peer has no time, if it has none."""
        failures = [c.why_failed for c in self.contenders if c.failure]
        return first_line([*failures, *self.refusals, "it has no formulation of this op"][0])


@attrs.frozen
class Peer:
    name: str
    target: str
    """Whose driver times it."""
    module: str

    def enter(self, worker: Worker, exercise: Exercise, settings: Settings) -> ReadyPeer:
        try:
            prepare = partial(_prepare, self.module, exercise, settings.threads)
            reply = worker.call(prepare, settings.timeout)
        except Unavailable as reason:
            return ReadyPeer([], [str(reason)])
        if reply.outcome is not Outcome.PASSED:
            return ReadyPeer([], [reply.message])
        titles, refusals = reply.value
        return ReadyPeer([Contender(title, worker, title) for title in titles], refusals)


def peers_on(torch_target: str | None) -> list[Peer]:
    """The peers on the hardware that torch reaches by this target."""
    if torch_target is None:
        return []
    eager = Peer(EAGER, torch_target, "torch_eager")
    if torch_target == "torch:cpu":
        return [eager, Peer(ONNX_RUNTIME, "numpy", "onnx_runtime")]
    return [eager, Peer(COMPILED, torch_target, "torch_compiled")]


def _prepare(
    module: str, exercise: Exercise, threads: int, stopwatch: Stopwatch
) -> tuple[list[str], list[str]]:
    """In the worker: the formulations that do the row's work, and what is wrong with the others."""
    stopwatch.clear()
    libc.malloc_trim(0)  # the allocator has been told to keep what the last row freed
    if len(exercise.case.outputs) > 1 and not exercise.case.op.estimated:
        return [], ["its formulations have one output"]
    if any(spec.dtype.is_block for spec in exercise.case.inputs):
        return [], ["it has no block types of GGUF"]
    try:
        library = importlib.import_module(f"{__name__}.{module}")
    except ModuleNotFoundError as error:
        return [], [f"{error.name} is missing; pip install 'kernelproof[bench]'"]
    inputs = exercise.repetition.inputs(exercise.block_inputs)
    device = "cuda" if stopwatch.driver.info.is_gpu else "cpu"
    titles, refusals = [], []
    for title, set_up in library.formulations(exercise.case, inputs, device, threads).items():
        try:
            if (ready := set_up()) is None:
                continue
            if does_the_work(exercise, ready.result()):
                stopwatch.add(title, [ready.call])
                titles.append(title)
            else:
                refusals.append(f"{title}: gives another result")
        except Exception as error:  # libraries refuse types and parameters in many ways
            refusals.append(f"{title}: {error}")
    stopwatch.driver.finish()
    return titles, refusals


def does_the_work(exercise: Exercise, output: Array) -> bool:
    """A peer documents no accuracy, so this asks for two thirds of the digits, or the next code."""
    spec, wanted = exercise.case.outputs[0], exercise.block_outputs[0]
    if (output.shape, output.dtype) != (spec.shape, spec.dtype.storage):
        return False
    slack: Any = int(spec.dtype.is_quantized)
    if spec.dtype.is_float:
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        slack = float(ml_dtypes.finfo(spec.dtype.storage).eps) ** (2 / 3) * float(largest)
    return all(
        np.array_equal(block, wanted)
        or np.allclose(block.astype(float), wanted.astype(float), 0, slack, equal_nan=True)
        for _, (block,) in exercise.repetition.distinct_blocks([output])
    )
