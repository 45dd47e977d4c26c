"""The speed of kernelproof itself, measured on the commands that users run."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import attrs

from kernelproof.device_impl.runtime.processes import cores
from kernelproof.errors import UsageError
from kernelproof.validation.bench.display import VERDICTS, print_table
from kernelproof.validation.bench.large_cases import large_checks
from kernelproof.validation.report.documents import BENCH_FORMAT, save_figures
from kernelproof.validation.report.terminal.console import plain_console
from kernelproof.validation.report.wording import duration
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.plan import plan
from kernelproof.validation.session.selection import declared_kernels
from kernelproof.validation.session.status import Status

# These all point into a new folder, so a cold run empties no cache of the user's.
_CACHES = (
    *("KERNELPROOF_CACHE", "XDG_CACHE_HOME", "ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"),
    *("MESA_SHADER_CACHE_DIR", "CUDA_CACHE_PATH", "TRITON_CACHE_DIR"),
)
_HELP_RUNS = 5
_SECONDS_BETWEEN_LOOKS = 0.1
_KEPT_CHARACTERS = 4000
_EMPTY_TESTS = """
import pytest

@pytest.mark.parametrize("number", range({count}))
def test_empty(number):
    pass
"""
_USER_KERNEL = """
import kernelproof as kp

ADD = kp.Source('''
void add(const float *x, const float *y, float *out, long count) {
    for (long i = 0; i < count; i++) out[i] = x[i] + y[i];
}''')

@kp.kernel(kp.Elementwise, backend="simd", when={"kind": "add"}, broadcast=False)
def add(device, op, x, y, out):
    device.launch(ADD, "add", args=[x, y, out, out.size])
"""


@attrs.frozen
class _Figure:
    name: str
    value: float
    unit: str
    at_most: float | None = None

    @property
    def met(self) -> bool | None:
        return None if self.at_most is None else self.value <= self.at_most

    def cells(self) -> list[str]:
        def shown(value: float) -> str:
            return duration(value) if self.unit == "s" else f"{value:.2f}{self.unit}"

        target = "" if self.at_most is None else shown(self.at_most)
        return [self.name, shown(self.value), target, VERDICTS[self.met]]


@attrs.frozen
class _Run:
    seconds: float
    runnable: float
    """The mean number of threads on the machine that were running or ready to."""


def run_framework_bench(options: Options, json: Path | None) -> Status:
    if options.file or options.dataset:
        raise UsageError("--framework times the built-in kernels on a tier, and takes no files")
    console = plain_console()
    checks = len(plan(declared_kernels(()), options))
    if not checks:
        console.print("nothing was timed: no kernel matches the selection", style="bold red")
        return Status.NOTHING_RAN
    about = {"rows": [], "tier": options.tier, "checks": checks}
    save_figures(json, BENCH_FORMAT, {"finished": False, **about})
    console.print(f"{checks:,} checks of the {options.tier} tier, on {cores()} cores")
    try:
        with tempfile.TemporaryDirectory(prefix="kernelproof-bench-") as folder:
            figures = _figures(options, checks, Path(folder))
    except subprocess.CalledProcessError as failure:
        console.print(f"{failure.output}\n`{failure.cmd}` exited with {failure.returncode}")
        console.print("a command that fails is not timed", style="bold red")
        return Status.FAILED
    for large in large_checks(options):
        seconds, verdict = large.by_us(options.timeout)
        if verdict.outcome.failed:
            console.print(f"{large.kernel.name} on {large.case.id}: {verdict.message}")
            console.print(f"a check that ends as {verdict.outcome} is not timed", style="bold red")
            return Status.FAILED
        if verdict.outcome.ran:
            name = f"large {large.case.op.name}, {duration(seconds)}, against torch in float64"
            figures.append(_Figure(name, seconds / large.by_torch(), "x", large.at_most))
    print_table(["", "measured", "at most", ""], [figure.cells() for figure in figures])
    stored = [attrs.asdict(figure) | {"met": figure.met} for figure in figures]
    save_figures(json, BENCH_FORMAT, {"finished": True, **about, "framework": stored})
    return Status.PASSED


def _figures(options: Options, checks: int, folder: Path) -> list[_Figure]:
    (folder / "test_empty.py").write_text(_EMPTY_TESTS.format(count=checks))
    (folder / "my_kernel.py").write_text(_USER_KERNEL)
    check = ["kernelproof", "check", "--tier", options.tier]
    selection = [f"--{n}={v}" for n in ("op", "backend", "kernel") for v in getattr(options, n)]
    pytest = ["pytest", "-qq", "--disable-plugin-autoload", "-pxdist.plugin", "-pno:cacheprovider"]
    helps = [_timed(["kernelproof", "--help"], folder).seconds for _ in range(_HELP_RUNS)]
    cold, warm = (_timed([*check, *selection, "-n", "auto"], folder) for _ in range(2))
    empty = _timed([*pytest, "-n", "auto", "test_empty.py"], folder)
    user = _timed([*check, "my_kernel.py"], folder)
    return [
        _Figure("cold caches", cold.seconds, "s"),
        _Figure("warm caches", warm.seconds, "s"),
        _Figure("as many empty pytest tests", empty.seconds, "s"),
        _Figure("warm against empty tests", warm.seconds / empty.seconds, "x", 3),
        _Figure("cold against warm", cold.seconds / warm.seconds, "x", 3),
        # A worker for each core, and the process that hands out the checks.
        _Figure("runnable threads, warm", warm.runnable, "", cores() + 1),
        _Figure("one C kernel, with its build", user.seconds, "s", 10),
        _Figure("--help", statistics.median(helps), "s", 0.5),
    ]


def _timed(command: Sequence[str], folder: Path) -> _Run:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
    environment = inherited | {name: str(folder / name.lower()) for name in _CACHES}
    environment["PYTHONPATH"] = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    log, runnable = folder / "output", []
    start = time.perf_counter()
    with (
        log.open("wb") as output,
        subprocess.Popen(
            [sys.executable, "-m", *command],
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=output,
        ) as process,
    ):
        while process.returncode is None:
            runnable.append(_runnable_threads())
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_BETWEEN_LOOKS)
    seconds = time.perf_counter() - start
    if process.returncode:
        printed = log.read_text(errors="replace")[-_KEPT_CHARACTERS:]
        raise subprocess.CalledProcessError(process.returncode, " ".join(command), printed)
    return _Run(seconds, statistics.fmean(runnable))


def _runnable_threads() -> int:
    """On the whole machine, less the one that asks."""
    return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0]) - 1
