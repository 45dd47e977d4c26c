from collections import defaultdict
from unittest import mock

import pytest

import kernelproof as kp
from kernelproof.device_impl.backends.opencl.kernels import conversion, host
from kernelproof.device_impl.runtime.loading import built_in_kernels

KERNELS = {k.constraints.op.name: k for k in built_in_kernels() if k.targets == ("opencl",)}
WINDOWS = {"1x1", "3x3", "5x5", "unpadded", "generic"}
PRODUCT = {"pack", "tiled", "finish"}
VARIANTS = {
    "im2col": WINDOWS | {"11x11", "nhwc_3x3", "nhwc_9x9", "nhwc_generic"},
    "depthwise_im2col": WINDOWS,
    "elementwise": {"float", "quantized", "integer"},
    "pooling": {"2x2", "3x3", "3x3_strips", "7x7", "NxN", "indices"}
    | {"nhwc_3x3_strips", "nhwc_NxN", "nhwc_indices"},
    "concatenate": {"copy", "requantize"},
    "matmul": PRODUCT,
    "conv2d": PRODUCT | {"1x1", "3x3", "generic", "nhwc_3x3", "nhwc_generic"},
    "softmax": {"inner", "outer"},
    "activate": {"float"},
    "norm": {"layer", "rms"},
    "reduce": {"inner", "outer"},
    "gather": {"slices", "elements"},
    "rope": {"halves", "interleaved"},
    "attention": {"online"},
    "quantize": {"per_tensor", "per_channel", "convert"},
    "dequantize": {"per_tensor", "per_channel", "convert"},
}

# Aligned vectors, tiles in local memory and work groups that share a row: what CPUs do not run.
GPU_FORMS = [
    "elementwise shape=3x32+3x1 dtype=QASYMM8 kind=sub",
    "elementwise shape=2x9+9 dtype=U8 kind=and values=extremes",
    "im2col shape=1x8x9x9 dtype=F32 kernel=3x3 pad=1 bias=true",
    "im2col shape=1x3x4x16 dtype=QASYMM8 kernel=3x3 pad=1 layout=NHWC",
    "depthwise_im2col shape=1x2x12x12 dtype=F16 kernel=3x3 pad=1",
    "pooling shape=1x2x6x7 dtype=F32 kind=avg kernel=3x3 pad=1 exclude_padding=true",
    "pooling shape=1x6x5x8 dtype=F16 kind=avg kernel=3x3 stride=2 pad=1 layout=NHWC",
    "concatenate shape=2x16+2x32 dtype=QASYMM8 scale=0.5+0.25 zero_point=3+7",
    "matmul shape=9x19+19x66 dtype=F32",
    "softmax shape=2x600 dtype=F32",
    "norm shape=2x600+600+600 dtype=F32 kind=layer",
    "reduce shape=2x601 dtype=F32 kind=argmin values=tied_peaks",
    "gather shape=5x16+3 dtype=F16",
    "rope shape=2x2x3x21+3x9+3x9 dtype=F16 interleaved=true",
    "attention shape=1x2x5x6+1x1x11x6+1x1x11x5+5x11 dtype=F32 causal=bottom_right window=9",
    # Whole, aligned vectors, and several of them for each work item.
    "elementwise shape=2x272+272 dtype=QASYMM8_SIGNED kind=add",
    "concatenate shape=2x101+2x170 dtype=QASYMM8 scale=0.5+0.25 zero_point=3+7",
    "gather shape=5x136+3 dtype=F16",
    "im2col shape=1x10x6x7 dtype=F16 kernel=3x3 pad=1",
    "pooling shape=1x6x5x16 dtype=QASYMM8_SIGNED kind=max kernel=3x3 stride=2 pad=1 layout=NHWC",
    "pooling shape=1x8x9x35 dtype=F32 kind=avg kernel=3x3 pad=1 exclude_padding=true",
    "pooling shape=8x2x1x9 dtype=F16 kind=avg kernel=3x3 pad=1",
    "pooling shape=2x4x2x127 dtype=F32 kind=max kernel=3x3 pad=1 values=special",
    "matmul shape=9x20+20x68 dtype=F32",
    "matmul shape=9x5+5x11 dtype=QASYMM8",
    "softmax shape=1x4100 dtype=F32",
    "norm shape=1x2056+2056 dtype=F16 kind=rms",
    "reduce shape=1x1028 dtype=F32 kind=argmax values=tied_peaks",
    "rope shape=1x2x3x40+3x16+3x16 dtype=F16 interleaved=true",
    "softmax shape=3x5 dtype=F16 memory_order=1x0 memory_step=-1x2+-1",
]


def test_precommit_reaches_every_variant(built_in_cases, dry_run):
    reached = defaultdict(set)
    for case in built_in_cases("precommit"):
        if case.size < 20_000 and not KERNELS[case.op.name].constraints.refusal(case):
            reached[case.op.name] |= dry_run(KERNELS[case.op.name], case)[0]
    assert {op: {*variants, "view"} - reached[op] for op, variants in VARIANTS.items()} == {
        op: set() for op in KERNELS
    }


def test_results_name_the_variant(opencl):
    case = "pooling shape=1x2x9x40 dtype=F32 kind=max kernel=3x3 stride=2 pad=1"
    (result,) = kp.check(KERNELS["pooling"], cases=[case])
    assert (result.outcome, result.variant) == ("passed", "3x3_strips"), result.message


@pytest.mark.parametrize("case", GPU_FORMS)
def test_the_forms_for_gpus_are_clean_under_oclgrind(oclgrind, case):
    (result,) = kp.check(KERNELS[case.split()[0]], cases=[case], backend=oclgrind)
    assert result.outcome == "passed", result.message


@pytest.mark.parametrize("case", GPU_FORMS[2:])
def test_indices_of_64_bits_give_the_same_results(oclgrind, check, case):
    built_in = KERNELS[case.split()[0]]

    def with_long_indices(device, op, *tensors):
        with mock.patch.object(host, "_LARGEST_FOR_INT", 0):
            built_in(device, op, *tensors)

    result = check(with_long_indices, case, backend=oclgrind, strided="any")
    assert result.outcome == "passed", result.message


@pytest.mark.parametrize(
    "case",
    [
        "quantize shape=7x9 dtype=F16 out_dtype=QASYMM8 out_scale=0.25 memory_pad=0x0x1x2",
        "quantize shape=47 dtype=F16 out_dtype=QASYMM8 out_scale=0.25",
        "dequantize shape=3x35 dtype=QASYMM8 scale=0.5 out_dtype=F16",
        "dequantize shape=11x2 dtype=QSYMM8_PER_CHANNEL scale=[1,2] channel_axis=1 out_dtype=F16",
        "dequantize shape=2x17 dtype=QSYMM8_PER_CHANNEL scale=[1,2] channel_axis=0 out_dtype=F16",
    ],
)
def test_a_conversion_in_slabs_gives_the_same_results(oclgrind, case):
    built_in = KERNELS[case.split()[0]]
    dtypes = ["F16", "QASYMM8", "QSYMM8_PER_CHANNEL"]

    @kp.kernel(built_in.constraints.op, backend=oclgrind, dtypes=dtypes, strided=True)
    def in_slabs(device, op, src, dst):
        with mock.patch.object(conversion, "_WORKSPACE_ELEMENTS", 20):
            built_in(device, op, src, dst)

    (result,) = kp.check(in_slabs, cases=[case])
    assert result.outcome == "passed", result.message


@pytest.mark.parametrize("bits", [32, 64])
def test_division_by_multiplying_is_exact_up_to_the_largest_index(bits):
    largest = 2 ** (bits - 1) - 1
    for extent in (1, 2, 3, 7, 641, 2**16, 2**16 + 1, 2**30 - 1, largest):
        _, multiplier, shift = host._division(extent, bits)
        last_multiple = largest // extent * extent
        for n in (0, extent - 1, extent, last_multiple - 1, last_multiple, largest):
            assert ((n * (multiplier % 2**bits) >> bits) + n) >> shift == n // extent
