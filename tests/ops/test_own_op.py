import contextlib
import dataclasses
import re
import shlex
import subprocess
import sys
from typing import Literal

import attrs
import numpy as np
import pytest

import kernelproof as kp
from kernelproof.validation.session.catalogue import fitted_cases


class Shift(kp.Op):
    name = "shift_by"
    amount: float = 1


def shift(calc, op, x, out):
    return calc.add(x, op.amount)


kp.define_op(Shift, reference=shift, cases=[{"shape": "3x9", "amount": 2}])


def command(*words, **options):
    return subprocess.run([sys.executable, *words], capture_output=True, text=True, **options)


def run_with(reference, oracle=None, backend="reference"):
    class Trial(kp.Op):
        pass

    kp.define_op(Trial, reference=reference, oracle=oracle, cases=[])
    return kp.run(Trial(), np.ones((2, 3), np.float32), backend=backend)


def test_the_tutorials_kernel_passes(rmsnorm):
    results = kp.check(rmsnorm.rmsnorm, tier="smoke")
    assert results
    assert len(results) >= 30


def test_a_fault_in_the_tutorials_kernel_is_shrunk_and_replayed(examples, tmp_path):
    for file in (examples / "rmsnorm").glob("rmsnorm.*"):
        text = file.read_text().replace("width + epsilon", "width").replace("oracle=oracle,", "")
        (tmp_path / file.name).write_text(text)
    checked = command("-m", "kernelproof", "check", "rmsnorm.py", "--tier=smoke", cwd=tmp_path)
    assert checked.returncode == 1
    assert "smallest: rmsnorm shape=1+1 " in checked.stdout
    line = re.search(r"replay: (.*)", checked.stdout)[1]
    replayed = command("-m", *shlex.split(line), cwd=tmp_path)
    assert (replayed.returncode, "mismatch" in replayed.stdout) == (1, True)


def test_an_op_of_a_test_file_reaches_the_worker_and_is_fenced():
    @kp.kernel(Shift, backend="numpy")
    def shifts(device, op, x, out):
        assert isinstance(op, Shift)
        out.array[...] = x.array + op.amount

    @kp.kernel(Shift, backend="numpy")
    def writes_its_input(device, op, x, out):
        x.array[...] += op.amount
        out.array[...] = x.array

    assert kp.check(shifts, tier="smoke")
    assert kp.check(writes_its_input, cases=["shift_by shape=4"])[0].outcome == "input_modified"


def test_an_op_of_a_notebook_can_be_defined_anew():
    cell = """
import kernelproof as kp
for step in ("mul", "add"):
    class Softmax(kp.Op):
        name = "mine"
        by: float = 3
        def outputs(self, x):
            return x.shape
    kp.define_op(Softmax, reference=lambda c, op, x, out: getattr(c, step)(x, op.by), cases=[])
    @kp.kernel(Softmax, backend="numpy")
    def adds(device, op, x, out):
        out.array[...] = x.array + op.by
    print(kp.check(adds, cases=["mine shape=1 by=2"])[0].outcome)
"""
    ran = command("-c", cell)
    assert ran.stdout.split() == ["mismatch", "passed"], ran.stderr


@pytest.mark.parametrize(
    "decorate", [lambda c: c, attrs.frozen, dataclasses.dataclass(frozen=True)]
)
def test_an_annotated_class_is_a_frozen_value(decorate):
    @decorate
    class Window(kp.Op):
        size: int
        causal: bool = False

        def outputs(self, x, mask=None):
            return x

    assert {Window(3), Window(size=3)} == {Window(2).replace(size=3)}
    assert Window.arity == (1, 2)
    with pytest.raises(AttributeError):
        Window(3).size = 4


def test_parameters_are_checked_and_survive_a_case_id():
    class Varied(kp.Op):
        gain: float = 1
        mode: Literal["none", "fast"] = "fast"
        block: tuple[int, int] = (1, 1)
        axes: tuple[int, ...] = ()
        limit: int | None = None

    case = kp.Case.parse("varied shape=2 gain=1e-7 mode=none block=4 axes=-1 limit=3")
    assert kp.Case.parse(case.id).op == case.op == Varied(1e-7, "none", (4, 4), (-1,), 3)
    for bad in ({"gain": "big"}, {"mode": "slow"}, {"block": (1, 2, 3)}, {"limit": 1.5}):
        with pytest.raises(kp.InvalidConfiguration, match=next(iter(bad))):
            Varied(**bad)


@pytest.mark.parametrize(
    ("name", "annotations", "words"),
    [
        ("Reshape", {"shape": int}, "every case already has a `shape`"),
        ("Lookup", {"table": np.ndarray}, "annotate it as int"),
    ],
)
def test_a_class_that_cannot_work_is_refused(name, annotations, words):
    op = type(name, (kp.Op,), {"__annotations__": annotations})
    with pytest.raises(kp.UsageError, match=words):
        kp.define_op(op, reference=shift, cases=[])
    assert type(kp.Case.parse("softmax shape=3").op) is kp.Softmax


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        (
            lambda calc, op, x, out: np.exp(x.array),
            "does not say how far a right kernel may be off",
        ),
        (lambda calc, op, x, out: None, "not NoneType"),
        (lambda calc, op, x, out: calc.sum(x), r"gives the shape \(2,\)"),
        (lambda calc, op, x: x, "must take calc, op, 1 input"),
        (lambda calc, op, x, out: calc.sum(x, axis=5), r"(?s)raised IndexError.*test_own_op\.py"),
    ],
)
def test_a_mistake_in_a_reference_is_explained(reference, words):
    with pytest.raises(kp.UsageError, match=words) as raised:
        run_with(reference)
    assert "calculator.py" not in str(raised.value)


@pytest.mark.parametrize(
    ("oracle", "words"),
    [(lambda op, x: x.numpy(), "must give torch tensors"), (lambda op, x: x.nope, "test_own_op")],
)
def test_a_mistake_in_an_oracle_is_explained(oracle, words):
    with pytest.raises(kp.UsageError, match=words):
        run_with(lambda calc, op, x, out: calc.load(x), oracle, backend="oracle")


def test_written_cases_are_fitted_to_a_kernel_with_their_axes_kept_equal():
    class Linear(kp.Op):
        def outputs(self, x, weights):
            return x.shape[0], weights.shape[1]

    kp.define_op(Linear, reference=lambda c, op, x, w, out: c.dot(x, w), cases={"shape": "2x7+7x3"})

    @kp.kernel(Linear, backend="numpy", dtypes="F16", when={"multiple_of": {-1: 4}})
    def linear(device, op, x, weights, out):
        out.array[...] = x.array.astype(np.float32) @ weights.array.astype(np.float32)

    cases = fitted_cases(linear.constraints, "smoke")
    assert len(cases) >= 30
    assert all(case.inputs[0].shape[1] == case.inputs[1].shape[0] for case in cases)
    assert kp.check(linear, cases=cases[:5])


@pytest.mark.parametrize(
    ("invalid", "words"),
    [
        (("shape=3", "two axes"), None),
        (("shape=3", "odd"), "not: "),
        (("shape=3x3", ""), "no rule"),
    ],
)
def test_cases_listed_as_invalid_must_be_refused_by_their_rule(invalid, words):
    class Planar(kp.Op):
        def outputs(self, x):
            kp.require(len(x.shape) == 2, "it needs two axes")
            return x

    with pytest.raises(kp.UsageError, match=words) if words else contextlib.nullcontext():
        kp.define_op(Planar, reference=shift, cases=[], invalid=[invalid])


def test_an_output_keeps_its_inputs_channel_axis():
    class Same(kp.Op):
        per_channel = True

    kp.define_op(Same, reference=lambda calc, op, x, out: x.array, cases=[])
    case = kp.Case.parse("same shape=3x2 dtype=QSYMM8_PER_CHANNEL scale=[1,2] channel_axis=1")
    assert case.outputs == case.inputs
