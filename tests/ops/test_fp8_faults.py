"""FP8 conversions and products, and float and S32 outputs: right kernels pass, wrong ones fail."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.loading import load_module
from kernelproof.validation.session.catalogue import fitted_cases

plain = load_module(Path(__file__).with_name("fp8_kernels.py"))
FP8 = ["F8E4M3", "F8E5M2"]
MATRICES = {"when": {"rank": 2}, "per_channel": True}
DECLARATIONS = {
    "quantize": (kp.Quantize, {"dtypes": ["F32", "BF16"], "out_dtypes": FP8, "per_channel": True}),
    "dequantize": (kp.Dequantize, {"dtypes": FP8, "per_channel": True}),
    "matmul": (kp.MatMul, {"dtypes": FP8, "out_dtypes": ["F32", "BF16", "F8E4M3"], **MATRICES}),
    "integer_matmul": (kp.MatMul, {"dtypes": "QASYMM8", "out_dtypes": ["F32", "S32"], **MATRICES}),
}
FP22 = {"accumulate": "FP22"}
PROMOTED = FP22 | {"promote_every": 128}


def declared(function, options, **facts):
    def kernel(device, op, *tensors):
        with np.errstate(all="ignore"):
            tensors[-1].array[...] = getattr(plain, function)(op, *tensors, **options)

    op, declaration = DECLARATIONS[function]
    return kp.kernel(op, backend="numpy", **declaration, **facts)(kernel)


@cache
def default_tier(function):
    cases = fitted_cases(declared(function, {}).constraints, "precommit")
    return [case for case in cases if case.size < 50_000]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("function", "style", "facts"),
    [
        ("quantize", "reciprocal", {}),
        slow("matmul", "promoted", PROMOTED),
        slow("quantize", None, {}),
        slow("dequantize", None, {}),
        slow("matmul", None, {}),
        slow("matmul", "dequantized", {}),
        slow("matmul", "FP22", FP22),
        slow("integer_matmul", None, {}),
    ],
)
def test_right_kernel_passes(function, style, facts):
    results = kp.check(declared(function, {"style": style}, **facts), cases=default_tier(function))
    assert results.passed, results


@pytest.mark.parametrize(
    ("function", "options", "facts", "cause"),
    [
        slow(
            "matmul", {"fault": "last block"}, {}, "does not scale the terms after the last whole"
        ),
        slow("quantize", {"fault": "fmin"}, {}, "turns NaN into a number"),
        slow("matmul", {"style": "promoted"}, {}, 'declare `accumulate="FP22"`'),
        slow("matmul", {"style": "FP22"}, PROMOTED, "longer than the declared `promote_every`"),
        slow("matmul", {"style": "promoted", "fault": "last block"}, PROMOTED, "does not scale"),
        slow("matmul", {"fault": "no scale of b"}, {}, "leaves out b's scale"),
        slow("matmul", {"fault": "bias first"}, {}, "before it applies the scales"),
        slow("matmul", {"fault": "never saturates"}, {}, "does not saturate"),
        slow("quantize", {"fault": "always saturates"}, {}, '`when={"saturate": True}`'),
        slow("quantize", {"fault": "never saturates"}, {}, '`when={"saturate": False}`'),
        slow("quantize", {"fault": "keeps infinity"}, {}, "but not infinity"),
        slow("quantize", {"fault": "240"}, {}, "clamps at 240"),
        slow("quantize", {"fault": "through F16"}, {}, "rounds twice"),
        slow("quantize", {"fault": "ties away"}, {}, "ties away from zero"),
        slow("quantize", {"fault": "truncates"}, {}, "truncates"),
        slow("quantize", {"fault": "flushes"}, {}, "flushes subnormals"),
        slow("quantize", {"fault": "multiplies"}, {}, "where it should divide"),
        slow("quantize", {"fault": "first scale"}, {}, "the first channel's scale"),
        slow("dequantize", {"fault": "implied one"}, {}, "the implied leading 1"),
        slow("dequantize", {"fault": "FNUZ"}, {}, "FNUZ"),
        slow("dequantize", {"fault": "no specials"}, {}, "NaN and infinity as numbers"),
        slow("integer_matmul", {"fault": "no constant term"}, {}, "K times both zero points"),
        slow("integer_matmul", {"fault": "first row's zero point"}, {}, "first channel's zero"),
        slow("integer_matmul", {"fault": "through F32"}, {}, ""),
    ],
    ids=lambda value: ",".join(map(str, value.values())) if isinstance(value, dict) else None,
)
def test_the_default_tier_catches_a_fault_and_names_it(function, options, facts, cause):
    results = kp.check(declared(function, options, **facts), cases=default_tier(function))
    diagnoses = [" ".join(finding.diagnosis) for finding in results.findings]
    assert diagnoses
    assert all(cause in diagnosis for diagnosis in diagnoses), diagnoses


def test_the_default_tier_has_a_k_of_384_that_shows_an_unscaled_last_block():
    cases = [case for case in default_tier("matmul") if case.inputs[0].shape[1] == 384]
    (finding,) = kp.check(declared("matmul", {"fault": "last block"}), cases=cases[:3]).findings
    assert "does not scale the terms after the last whole block" in finding.diagnosis[0]


@pytest.mark.parametrize("loses_the_last_scale", [slow(False), True])
def test_scales_for_blocks_of_k_in_an_op_of_ones_own(examples, loses_the_last_scale):
    example = load_module(examples / "fp8_block_scales.py")

    @kp.kernel(example.BlockScaledMatMul, backend="numpy", dtypes="F8E4M3", **PROMOTED)
    def kernel(device, op, a, b, scales, out):
        x, weights = a.array.astype(np.float32), b.array.astype(np.float32)
        total = np.zeros(out.shape, np.float32)
        for start in range(0, len(weights), 128):
            step, types = slice(start, start + 128), (a.array.dtype, b.array.dtype)
            last = max(len(weights) // op.block - 1, 0) if loses_the_last_scale else len(weights)
            scale = scales.array[min(start // op.block, last)]
            total += plain.fp22_sums(x[:, step], weights[step], types) * scale
        out.array[...] = total * (a.scale * b.scale)

    cases = [case for case in fitted_cases(kernel.constraints, "precommit") if case.size < 20_000]
    if loses_the_last_scale:
        reported = [c for c in cases if (c.inputs[0].shape[1], c.op.block) == (384, 256)]
        assert {result.outcome for result in kp.check(kernel, cases=reported)} == {"mismatch"}
    else:
        assert kp.check(kernel, example.block_scaled_matmul, cases=cases).passed
