"""The checker is shown to fail: each failing outcome, from a kernel that earns it."""

import ctypes
import itertools
import signal
import time

import attrs
import numpy as np
import psutil
import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime import process
from kernelproof.device_impl.runtime.client import Worker
from kernelproof.strides import VIEWS
from kernelproof.validation.check import defining
from kernelproof.validation.check.checking import check_case
from kernelproof.validation.check.preparing import PreparedCase, prepare
from kernelproof.validation.diagnose import explaining
from kernelproof.validation.session import runner

CASE = "elementwise shape=2x19+2x19 dtype=F32 kind=add"
STRIDED = f"{CASE} memory_pad=0x0x1x2"


def adding(mischief, **facts):
    """A right add, followed by `mischief(a, b, dst)`."""

    def add(device, op, a, b, dst):
        dst.array[...] = a.array + b.array
        mischief(a, b, dst)

    return kp.kernel(kp.Elementwise, backend="numpy", strided=True, **facts)(add)


def verdict(kernel, case=CASE, timeout=30):
    with Worker("numpy") as worker:
        return check_case(kernel, worker, prepare(kp.Case.parse(case), 0), timeout)


def test_right_kernel_passes():
    assert verdict(adding(lambda a, b, dst: None)).outcome == "passed"


def test_declining_a_case_does_not_hide_the_harm_done_before():
    def harm_and_decline(a, b, dst):
        a.array[0, 0] += 1
        raise kp.Unsupported("too late")

    assert verdict(adding(harm_and_decline)).outcome == "input_modified"


def test_one_ulp_is_a_mismatch_that_says_where_and_by_how_much():
    def nudge(a, b, dst):
        dst.array[1, 7] = np.nextafter(dst.array[1, 7], np.float32(np.inf))

    found = verdict(adding(nudge))
    assert found.outcome == "mismatch"
    assert found.message.startswith("1 of 38 elements wrong; first at (1, 7): expected ")
    assert "off by up to" in found.message


@pytest.mark.parametrize("dtype", ["F32", "F16", "U8", "QASYMM8"])
def test_one_skipped_element_is_unwritten_in_every_type(dtype):
    @kp.kernel(kp.Concatenate, backend="numpy", dtypes=[dtype])
    def copy(device, op, src, dst):
        dst.array[:-1] = src.array[:-1]

    for values in ("uniform", "special", "extremes", "small"):
        found = verdict(copy, f"concatenate shape=9 dtype={dtype} values={values}")
        assert (found.outcome, found.message[:29]) == ("unwritten", "1 of 9 elements never written")


def test_output_that_is_read_before_it_is_written_is_a_mismatch():
    @kp.kernel(kp.Elementwise, backend="numpy")
    def accumulate(device, op, a, b, dst):
        dst.array[...] += a.array + b.array

    found = verdict(accumulate)
    (clue,) = found.clues
    assert found.outcome == "mismatch"
    assert clue.statement == "the result depends on what the output held before"


@pytest.mark.parametrize(
    ("mischief", "case", "words"),
    [
        (
            lambda a, b, d: ctypes.memset(d.address + 152, 0, 1),
            CASE,
            "dst (output 0), past its end",
        ),
        (lambda a, b, d: ctypes.memset(d.address - 1, 0, 1), CASE, "before its start"),
        (lambda a, b, d: ctypes.memset(d.address + 76, 0, 4), STRIDED, "between its elements"),
        (lambda a, b, d: ctypes.string_at(b.address + 152, 1), CASE, "b (input 1), past its end"),
        (lambda a, b, d: ctypes.string_at(a.address - 1, 1), CASE, "offset -1 of a (input 0)"),
    ],
)
def test_access_outside_a_tensor_is_out_of_bounds(mischief, case, words):
    found = verdict(adding(mischief), case)
    assert found.outcome == "out_of_bounds"
    assert words in found.message


def test_declared_overread_is_allowed_to_the_byte():
    def reading(count):
        return adding(lambda a, b, dst: ctypes.string_at(a.address + 152, count), overread=8)

    assert [verdict(reading(count)).outcome for count in (8, 9)] == ["passed", "out_of_bounds"]


def test_writing_outside_the_slice_of_only_is_out_of_bounds():
    @kp.kernel(kp.Concatenate, backend="numpy", when={"only": 1})
    def everything(device, op, a, b, dst):
        dst.array[...] = np.concatenate([a.array, b.array])

    assert verdict(everything, "concatenate shape=3+4 only=1").outcome == "out_of_bounds"


def test_filling_the_rest_of_only_with_the_poison_is_out_of_bounds():
    @kp.kernel(kp.Concatenate, backend="numpy", when={"only": 1})
    def blanking(device, op, a, b, dst):
        dst.array[: a.size], dst.array[a.size :] = np.nan, b.array

    assert verdict(blanking, "concatenate shape=3+4 only=1").outcome == "out_of_bounds"


def test_changed_input_is_named():
    found = verdict(adding(lambda a, b, dst: b.array.__setitem__((0, 3), 9)))
    assert found.outcome == "input_modified"
    assert "1 of 38 elements of b (input 1); first at (0, 3)" in found.message


def test_legal_results_that_vary_are_unstable_unless_declared():
    def varying(**facts):
        runs = itertools.count()

        @kp.kernel(kp.Pooling, backend="numpy", when={"kind": "avg"}, **facts)
        def mean(device, op, src, dst):
            dst.array[...] = src.array.mean(dtype=np.float64) * (1 + next(runs) % 3 * 2**-22)

        return verdict(mean, "pooling shape=1x1x8x8 kind=avg values=positive").outcome

    assert (varying(), varying(deterministic=False)) == ("unstable", "passed")


def test_run_goes_on_after_a_segfault_and_a_hang():
    def mischief(a, b, dst):
        if dst.size == 2:
            ctypes.string_at(8)
        time.sleep(600 * (dst.size == 3))

    kernel = adding(mischief)
    cases = [f"elementwise shape={n}+{n} kind=add" for n in (2, 1, 3, 1)]
    outcomes = [verdict(kernel, case, 1 if "3" in case else 60).outcome for case in cases]
    assert outcomes == ["crashed", "passed", "timed_out", "passed"]


def test_crash_that_does_not_recur_is_not_put_down_to_alignment(tmp_path):
    def once(a, b, dst):
        if not (tmp_path / "crashed").exists():
            (tmp_path / "crashed").touch()
            ctypes.string_at(8)

    found = verdict(adding(once))
    (clue,) = found.clues
    assert (found.outcome, clue.statement) == ("crashed", "did not crash again in a new process")


def test_killed_worker_points_to_memory_and_is_not_tried_again(tmp_path):
    def killed(a, b, dst):
        with (tmp_path / "runs").open("a") as runs:
            runs.write("x")
        signal.raise_signal(signal.SIGKILL)

    found = verdict(adding(killed))
    assert (found.outcome, (tmp_path / "runs").read_text()) == ("crashed", "x")
    assert "out of memory" in found.message


def test_case_that_cannot_fit_in_memory_is_refused_before_its_inputs_are_made(monkeypatch):
    monkeypatch.setattr(runner, "memory_bytes", lambda: 8 * 10**9)
    monkeypatch.setattr(runner, "prepare", lambda *_: pytest.fail("inputs were made"))
    case = "elementwise shape=30000x1+1x30000 dtype=F32 kind=add"
    (result,) = kp.check(adding(lambda a, b, dst: None), cases=[case])
    assert result.outcome == "unsupported"
    assert result.message == "needs over 10.8 GB of memory; the machine has 8.0"


@pytest.mark.parametrize(
    "case",
    [
        "dequantize shape=1000x32 dtype=Q4_0 memory_pad=0x0x0x100000+0x0x0x0",  # 18 bytes each
        "dequantize shape=1000x0 dtype=Q4_0 memory_pad=0x0x0x0+0x0x0x450000",
        "dequantize shape=2x32 dtype=Q4_0 memory_step=none+14062500x1",
    ],
)
def test_the_gaps_in_a_small_case_count_as_memory(monkeypatch, case):
    monkeypatch.setattr(runner, "memory_bytes", lambda: 10**9)
    monkeypatch.setattr(runner, "prepare", lambda *_: pytest.fail("inputs were made"))
    declare = kp.kernel(kp.Dequantize, backend="numpy", dtypes=["Q4_0"], strided=VIEWS, empty=True)
    (result,) = kp.check(declare(lambda device, op, x, y: None), cases=[case])
    assert result.outcome == "unsupported"
    assert result.message == "needs over 5.4 GB of memory; the machine has 1.0"


def test_memory_is_shared_among_the_workers_of_a_run(monkeypatch):
    monkeypatch.setattr(runner, "memory_bytes", lambda: 30 * 10**9)
    monkeypatch.setattr(runner, "prepare", lambda *_: pytest.fail("inputs were made"))
    monkeypatch.setenv("PYTEST_XDIST_WORKER_COUNT", "4")
    case = "elementwise shape=30000x1+1x30000 dtype=F32 kind=add"
    (result,) = kp.check(adding(lambda a, b, dst: None), cases=[case])
    assert result.outcome == "unsupported"
    assert result.message.endswith("has 30.0 for 4 workers, so run at most 2 with -n")


def test_workspace_that_cannot_fit_in_memory_is_refused():
    @kp.kernel(kp.Elementwise, backend="numpy")
    def greedy(device, op, a, b, dst):
        device.scratch((10**6, 10**7), "F32")

    found = verdict(greedy)
    assert (found.outcome, found.skip) == ("unsupported", None)
    assert found.message.startswith("with its workspace it needs over 40000.0 GB of memory")


def test_worker_that_is_killed_for_memory_has_not_crashed(monkeypatch):
    monkeypatch.setattr(process, "kills_for_memory", itertools.count().__next__)
    killed = adding(lambda a, b, dst: signal.raise_signal(signal.SIGKILL))
    cases = [f"elementwise shape={n}+{n} dtype=F32 kind=add" for n in (1, 2, 3)]
    checked = kp.check(killed, cases=cases)
    assert {result.outcome for result in checked} == {"unavailable"}
    assert [result.skip for result in checked] == ["out_of_memory", "out_of_memory", "given_up"]
    assert not checked.passed


def test_crash_that_takes_the_device_down_fails_the_run(tmp_path, monkeypatch):
    def ruin(a, b, dst):
        if dst.size == 2:
            (tmp_path / "sitecustomize.py").write_text("import os; os._exit(1)")
            psutil.Process().parent().parent().kill()  # the fork server
            ctypes.string_at(8)

    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "known.toml").write_text(
        '[[known]]\nkernel = "add"\noutcome = "crashed"\nreason = "it does"'
    )
    cases = [f"elementwise shape={n}+{n} kind=add" for n in (1, 2, 3)]
    results = kp.check(adding(ruin), cases=cases, known_failures=tmp_path / "known.toml")
    assert [result.outcome for result in results] == ["passed", "known_failure", "unavailable"]
    assert not results.passed
    assert "numpy became unavailable during the run" in repr(results)


def test_slow_case_is_not_shown_as_the_smallest_hang(monkeypatch):
    monkeypatch.setattr(explaining, "_HANG_SECONDS", 0.05)
    kernel = adding(lambda a, b, dst: time.sleep(600 if dst.size > 1 else 0.3))
    (result,) = kp.check(kernel, cases=["elementwise shape=2+2 kind=add"], timeout=2)
    assert (result.outcome, result.shrunk) == ("timed_out", None)
    assert result.replay.endswith("--timeout 2")


def test_failure_is_kept_when_where_cannot_take_a_shrunk_shape():
    kernel = adding(lambda a, b, dst: dst.array.fill(7), where=lambda op, a, *_: a.shape[1] > 0)
    (result,) = kp.check(kernel, cases=[CASE])
    assert kp.Case.parse(result.shrunk.case).inputs[0].shape == (1, 1)


def test_kernel_that_always_hangs_ends_its_run_early():
    results = kp.check(adding(lambda *_: time.sleep(600)), tier="smoke", timeout=0.2)
    assert [result.outcome for result in results[:3]] == ["timed_out", "timed_out", "unavailable"]
    assert len(results.failures) == 2 < len(results)


def test_wrong_reference_is_disputed_and_the_kernel_is_not_blamed(monkeypatch):
    def subtracting(calc, op, a, b, out):
        return calc.sub(calc.load(a), calc.load(b))

    wrong = attrs.evolve(defining.definition_of(kp.Elementwise), reference=subtracting)
    monkeypatch.setitem(defining._DEFINITIONS, "elementwise", wrong)
    case = kp.Case.parse(CASE)
    prepared = PreparedCase(case, [kp.Tensor(np.ones((2, 19), np.float32))] * 2)
    found = check_case(adding(lambda *_: None), Worker("numpy"), prepared, 30)
    assert (found.outcome, found.message[-17:]) == ("reference_disputed", "expected 0, got 2")


def test_what_a_kernel_prints_is_kept():
    def chatter(a, b, dst):
        print("from Python")
        ctypes.CDLL(None).printf(b"from C\n")

    found = verdict(adding(chatter))
    assert (found.outcome, found.printed.split("\n")) == ("passed", ["from Python", "from C", ""])


def test_pass_on_results_that_are_all_zero_is_weak():
    @kp.kernel(kp.Elementwise, backend="numpy", when={"activation": "relu"})
    def zeros(device, op, a, b, dst):
        dst.array[...] = 0

    found = verdict(zeros, f"{CASE} activation=relu values=negative")
    assert (found.outcome, found.weak) == ("passed", True)
    assert not verdict(adding(lambda *_: None)).weak
