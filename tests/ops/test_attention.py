"""RoPE and Attention: what their bounds admit, and what the default tier catches."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.arithmetic import Arithmetic
from kernelproof.device_impl.runtime.loading import kernels_of, load_module
from kernelproof.validation.check.mismatch import Mismatch
from kernelproof.validation.check.preparing import prepare
from kernelproof.validation.diagnose.known_bugs.matching import reproduces
from kernelproof.validation.session.catalogue import fitted_cases, shared_cases

plain = load_module(Path(__file__).with_name("attention_kernels.py"))
FUNCTIONS = {kp.Attention: plain.attention, kp.RoPE: plain.rope}


def declared(op, dtype, options, **facts):
    def kernel(device, op, *tensors):
        *inputs, out = (tensor.array for tensor in tensors)
        with np.errstate(all="ignore"):
            out[...] = FUNCTIONS[type(op)](op, *inputs, **options)

    return kp.kernel(op, backend="numpy", dtypes=[dtype], **facts)(kernel)


@cache
def planned(op, dtype):
    return fitted_cases(declared(op, dtype, {}).constraints, "precommit")


@cache
def judged(case, arithmetic):
    prepared = prepare(case, 0)
    ((_, _, expected),) = prepared.expectations(arithmetic)
    return [tensor.array for tensor in prepared.whole.inputs], expected


def fails(options, case, **facts):
    """As a check would judge it, but without a worker, so that many kernels share the work."""
    inputs, expected = judged(case, Arithmetic(**facts))
    with np.errstate(all="ignore"):
        return not expected.admits(FUNCTIONS[type(case.op)](case.op, *inputs, **options)).all()


@pytest.mark.parametrize(
    ("op", "dtype", "options", "facts"),
    [
        (kp.Attention, "BF16", {}, {}),
        (kp.Attention, "BF16", {"style": "exp2", "block": 128, "parts": 3}, {}),
        (kp.Attention, "F16", {"style": "exp2", "parts": 2}, {}),
        (kp.Attention, "F32", {"style": "exp2", "parts": 2}, {}),
        (kp.Attention, "BF16", {"style": "narrow q"}, {"multiply": "BF16"}),
        (kp.Attention, "BF16", {"style": "narrow sums"}, {"accumulate": "BF16"}),
        (kp.RoPE, "BF16", {"style": "narrow"}, {}),
    ],
)
def test_right_kernel_is_admitted(op, dtype, options, facts):
    if dtype == "BF16":
        cases = planned(op, dtype)[:: 6 if facts else 1]
    else:
        cases = [case for case in shared_cases(op.name, "precommit") if case.dtype == dtype][::3]
    assert [case.id for case in cases if fails(options, case, **facts)] == []


FAULTS = [
    (kp.Attention, "2% high", ""),
    (kp.Attention, "narrow sums", "rounds the sum of values"),
    (kp.Attention, "narrow q", "rounds the scaled q"),
    (kp.Attention, "last block of a long cache", "drops the keys after the last whole block"),
    (kp.Attention, "maximum of -inf", "where the first block of keys is hidden"),
    (kp.Attention, "0 / 0", "gives NaN, not zeros"),
    (kp.Attention, "no maximum", "does not subtract the maximum"),
    (kp.Attention, "no rescaling", "does not rescale"),
    (kp.Attention, "spare lanes", "counts the spare places"),
    (kp.Attention, "one corner", "at the other corner"),
    (kp.Attention, "long window", "one key too long"),
    (kp.Attention, "window in 14 bits", ""),
    (kp.Attention, "no cap", "ignores `softcap`"),
    (kp.Attention, "heads in turn", "the key head i % g"),
    (kp.Attention, "first item's cache", "the first item's keys"),
    (kp.RoPE, "first item in decoding", "the first item of x"),
    (kp.RoPE, "one position", "one position's angles"),
    (kp.RoPE, "never interleaved", "pairs the elements the other way"),
    (kp.RoPE, "backward", "rotates backward"),
    (kp.RoPE, "overwritten", "overwrites the first element"),
    (kp.RoPE, "d / 2", ""),
]


@pytest.mark.parametrize(("op", "fault", "cause"), FAULTS, ids=[fault for _, fault, _ in FAULTS])
def test_the_default_tier_catches_a_fault_in_bf16_and_its_known_bug_fits(op, fault, cause):
    by_size = sorted(planned(op, "BF16"), key=lambda case: abs(case.size - 300))
    case = next(filter(partial(fails, {"fault": fault}), by_size))
    prepared, (inputs, expected) = prepare(case, 0), judged(case, Arithmetic())
    with np.errstate(all="ignore"):
        actual = FUNCTIONS[op](case.op, *inputs, fault=fault)
        mismatch = Mismatch(prepared.whole, 0, expected, actual, ~expected.admits(actual))
    # A fault that is no known bug must not be taken for one.
    bugs = [bug for bug in prepared.definition.known_bugs if cause in bug]
    fitting = [bug for bug in bugs if reproduces(bug, prepared, mismatch, Arithmetic())]
    assert len(fitting) == bool(cause), case.id


def test_a_check_names_the_cause():
    case = "attention shape=1x1x3x2+1x1x6x2+1x1x6x2 dtype=F32 causal=bottom_right window=2"
    results = kp.check(declared(kp.Attention, "F32", {"fault": "long window"}), cases=[case])
    assert "a window that is one key too long" in results.findings[0].diagnosis[0]


def test_a_hidden_slot_past_the_cache_may_not_be_multiplied_by_zero():
    @kp.kernel(kp.Attention, backend="numpy", dtypes=["F32", "F16", "BF16"], strided=True)
    def kernel(device, op, q, k, v, out):
        unused = 0
        if v.strides[1] > v.shape[2] * v.strides[2]:  # the cache has room for another key
            shape = (*v.shape[:2], v.shape[2] + 1, v.shape[3])
            slots = np.lib.stride_tricks.as_strided(v.array, shape, v.array.strides)
            unused = 0 * slots[:1, :1, -1:] if v.shape[0] * v.shape[1] > 1 else 0
        out.array[...] = plain.attention(op, q.array, k.array, v.array) + unused

    padded = (case for case in shared_cases("attention", "precommit") if case.memory_pad)
    cases = [case for case in padded if not kernel.constraints.refusal(case)]
    assert {failure.outcome for failure in kp.check(kernel, cases=cases).failures} == {"mismatch"}


@pytest.mark.parametrize(("op", "stepped"), [(kp.RoPE, 0), (kp.Attention, 1), (kp.Attention, 3)])
def test_the_default_tier_has_an_inner_stride_and_an_expanded_operand(op, stepped):
    cases = shared_cases(op.name, "precommit")
    steps = [c.views[stepped].steps for c in cases if stepped < len(c.inputs)]
    assert any(own[-1:] in ((2,), (3,)) for own in steps)
    assert any(0 in own for own in steps)


@pytest.mark.parametrize("backend", ["reference", "oracle"])
@pytest.mark.parametrize(
    ("parameters", "s", "means"),
    [
        ({}, 2, [2, 2]),
        ({"causal": "top_left"}, 2, [1, 1.5]),
        ({"causal": "bottom_right"}, 2, [1.5, 2]),
        ({"causal": "bottom_right"}, 4, [0, 1, 1.5, 2]),
        ({"causal": "bottom_right", "window": 2}, 1, [2.5]),
        ({"causal": "top_left", "window": 1}, 4, [1, 2, 3, 0]),
    ],
)
def test_which_keys_a_query_sees(backend, parameters, s, means):
    q, k, v = np.zeros((1, 1, s, 1)), np.ones((1, 1, 3, 1)), np.arange(1.0, 4).reshape(1, 1, 3, 1)
    out = kp.run(kp.Attention(**parameters), q, k, v, backend=backend)
    assert out.array.ravel().tolist() == pytest.approx(means)


def test_torchs_own_kernels_pass(examples):
    cases = [*shared_cases("rope", "smoke")[::4], *shared_cases("attention", "smoke")[::2]]
    cases += ["attention shape=1x4x70x16+1x2x70x16+1x2x70x16 dtype=BF16 causal=top_left"]
    results = kp.check(*kernels_of(load_module(examples / "torch_attention.py")), cases=cases)
    assert not results.failures
    assert len({result.kernel for result in results if result.outcome == "passed"}) == 3
