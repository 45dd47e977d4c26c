"""Every configuration of an autotuned kernel is checked. These tests need no GPU."""

from pathlib import Path

import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.client import Worker
from kernelproof.device_impl.runtime.loading import load_module
from kernelproof.validation.builds.choosing import builds_of, choose
from kernelproof.validation.builds.survey import Survey

pytest.importorskip("triton")

HERE = Path(__file__).parent
CASES = [f"elementwise shape={n}+{n} kind=add" for n in (32, 37)]


def name(block, kernel="add"):
    return f"{kernel}[BLOCK={block},num_warps=4,num_stages=3]"


@pytest.fixture(scope="module")
def adds():
    return load_module(HERE / "adds.py")


def test_pass_names_every_configuration(adds):
    results = kp.check(adds.right, cases=CASES)
    assert results.passed
    assert [r.configurations for r in results] == [[name(8), name(16), name(32)]] * 2
    assert "checked 3 configurations, each on at least 2 cases" in repr(results)


def test_fault_in_one_configuration_is_named_and_replayed(adds, shell):
    whole, ragged = results = kp.check(adds.wrong_with_16, cases=CASES)
    assert (whole.outcome, ragged.outcome) == ("passed", "unwritten")
    assert ragged.configurations == [name(16)]
    (finding,) = results.findings
    assert f"fails with {name(16)}" in finding.diagnosis
    assert finding.detail.message.startswith(f"with {name(16)}: ")
    assert finding.detail.replay.endswith(f"--config '{name(16)}'")
    replayed = shell(finding.detail.replay, Path.cwd())
    assert replayed.returncode == 1
    assert finding.detail.message in replayed.stdout


def test_config_keeps_to_one_configuration(adds):
    outcomes = [
        kp.check(adds.wrong_with_16, cases=CASES[1:], config=name(block))[0].outcome
        for block in (32, 64)
    ]
    assert outcomes == ["passed", "unsupported"]


def test_configurations_that_the_autotuner_would_drop_are_not_blamed(adds):
    assert kp.check(adds.pruned, cases=CASES)[1].configurations == [name(8), name(32)]
    results = kp.check(adds.refusing_16, cases=CASES)
    assert results.passed
    assert f"never ran {name(16)}" in repr(results)


def test_timing_that_spoils_the_first_call_is_caught(adds):
    assert kp.check(adds.restoring, cases=CASES).passed
    assert kp.check(adds.not_restoring, cases=CASES)[0].outcome.failed


def test_function_that_is_matched_with_a_reference_is_checked_in_each(adds):
    results = kp.check(adds.matched, tier="smoke")
    assert {tuple(r.configurations) for r in results.failures} == {(name(16),)}


def test_a_case_with_wide_gaps_gets_no_dry_run():
    @kp.kernel(kp.Elementwise, backend="numpy", strided=True)
    def add(device, op, a, b, dst): ...

    case = kp.Case.parse("elementwise shape=2x3+2x3 kind=add memory_pad=0x0x0x10000000")
    with Worker("numpy") as worker:
        worker.run = lambda *_, **__: pytest.fail("its tensors were allocated")
        assert Survey(add, worker, timeout=30).trials(case) == []


def test_few_builds_still_hold_every_configuration(adds):
    cases = [kp.Case.parse(f"elementwise shape={n}+{n} kind=add") for n in (1, 3, 4, 5, 16, 32)]
    with Worker("torch:cpu") as worker:
        survey = Survey(adds.right, worker, timeout=30)
        trials = [trial for case in cases for trial in survey.trials(case)]
    # Counts that are 1, a multiple of 16 or neither; two of the three also come unaligned.
    assert len(builds_of(trials)) == 3 * 5
    chosen = choose(trials, set(), 7).trials
    assert len(builds_of(chosen)) <= 7
    assert {trial.choice for trial in chosen} == {(name(block),) for block in (8, 16, 32)}
