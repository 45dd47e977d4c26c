"""What the tiers do not show of the built-in kernels: their coverage, code and large sizes."""

import shutil
from unittest import mock

import attrs
import capstone
import pytest

import kernelproof as kp
from kernelproof.device_impl.backends.simd.building import built
from kernelproof.device_impl.backends.simd.kernels import common
from kernelproof.device_impl.backends.simd.levels import EMULATED_NEON
from kernelproof.device_impl.backends.simd.library import Library
from kernelproof.device_impl.runtime.loading import built_in_kernels
from kernelproof.device_impl.toolchain.compilers import compiler_for

KERNELS = {k.constraints.op.name: k for k in built_in_kernels() if "simd:neon" in k.targets}
PRODUCTS = {"matmul_float", "matmul_integer"}
VARIANTS = {
    "elementwise": {"float", "quantized", "wrapping", "saturating", "sum_of_codes", "streamed"},
    "concatenate": {
        "dense_copy",
        "dense_requantize",
        "strided_copy",
        "strided_requantize",
        "streamed",
    },
    "im2col": {"nchw", "nchw_3x3", "nhwc", "streamed"},
    "depthwise_im2col": {"nchw", "nchw_3x3", "streamed"},
    "pooling": {"nchw_rows", "nchw_windows", "nhwc", "nhwc_bytes", "indices", "streamed"},
    "matmul": PRODUCTS,
    "conv2d": {"nchw", "nchw_3x3", "nhwc", "strided_copy", *PRODUCTS},
    "softmax": {"softmax_along", "softmax_across", "streamed"},
    "activate": {"activate", "streamed"},
    "norm": {"layer", "rms", "streamed"},
    "reduce": {"reduce_along", "reduce_across"},
    "gather": {"gather_slices", "gather_elements", "streamed"},
    "rope": {"rope", "streamed"},
    "attention": {"attention", ""},  # an empty output needs no launch
    "quantize": {"per_tensor", "per_channel"},
    "dequantize": {"per_tensor", "per_channel"},
}


def test_precommit_reaches_every_variant(built_in_cases, dry_run):
    reached = {op: set() for op in KERNELS}
    for case in built_in_cases("precommit"):
        assert not KERNELS[case.op.name].constraints.refusal(case), case
        reached[case.op.name] |= dry_run(KERNELS[case.op.name], case)[0]
    assert reached == {op: variants | {"view"} for op, variants in VARIANTS.items()}


def vector_instructions_in_loops(library):
    text = library.elf.get_section_by_name(".text")
    arm = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    code = list(arm.disasm_lite(text.data(), text["sh_addr"]))
    found = set()
    for address, _, mnemonic, operands in code:
        if mnemonic.startswith(("b.", "cb", "tb")) and "#0x" in operands:
            start = int(operands.rpartition("#")[2], 16)
            body = [line for line in code if start <= line[0] < address < start + 600]
            found |= {m for _, _, m, o in body if o.startswith(("v", "q", "{v", "{ v"))}
    return found


@pytest.mark.parametrize(
    ("fields", "instructions"),
    [
        ("elementwise shape=9+9 dtype=F16 kind=add", {"fcvtl", "fadd", "fcvtn"}),
        ("elementwise shape=9+9 dtype=S16 kind=add", {"sshll", "add"}),
        ("concatenate shape=9+9 dtype=QASYMM8 scale=1", {"ldr", "str", "scvtf", "fcvtns"}),
        ("im2col shape=1x3x3x9 dtype=F32 kernel=3 layout=NHWC", {"ldr", "str"}),
        ("depthwise_im2col shape=1x1x9x9 dtype=F32 kernel=3", {"ldr", "stur"}),
        ("pooling shape=1x1x9x9 dtype=F32 kind=max kernel=3", {"fmax", "fadd", "uzp1"}),
        ("pooling shape=1x9x9x9 dtype=U8 kind=max kernel=3 layout=NHWC", {"umax"}),
        ("matmul shape=9x9+9x9 dtype=F32", {"fmla"}),
        ("rope shape=1x1x1x18+1x9+1x9 dtype=F32", {"fmul", "fsub", "fadd"}),
        ("attention shape=1x1x2x9+1x1x9x9+1x1x9x9 dtype=F32", {"fmla"}),
        ("softmax shape=9 dtype=F32", {"fmax", "fmla"}),
        ("activate shape=9 dtype=F16 activation=relu", {"fcvtl", "fmax", "fcvtn"}),
        ("norm shape=9 dtype=F32 kind=layer", {"fadd", "fmla"}),
        ("reduce shape=9 dtype=F32 kind=argmax", {"fadd", "fcmge"}),
    ],
)
def test_neon_loops_hold_vector_instructions(emulator, dry_run, fields, instructions):
    _, (launch,) = dry_run(KERNELS[fields.split()[0]], kp.Case.parse(fields))
    path = built(compiler_for(EMULATED_NEON), launch.program)
    assert instructions <= vector_instructions_in_loops(Library(path))


QUANTIZED = "dtype=QASYMM8 scale=0.5+0.25 zero_point=3+7 out_scale=0.7 out_zero_point=9"
# Sizes past the blocks, tiles and thresholds of the sources, with odd ends.
LARGE = [
    "elementwise shape=1031x257+257 dtype=F32 kind=sub in_place=0",
    f"concatenate shape=1100x37+1100x931 {QUANTIZED}",
    "im2col shape=1x17x41x43 dtype=F32 kernel=3 pad=1 bias=true",
    "im2col shape=1x9x9x461 dtype=F32 kernel=3 pad=1 layout=NHWC",
    "pooling shape=1x2x7x1100 dtype=F32 kind=avg kernel=3x64 stride=1x4 pad=1x1x63x5",
    "pooling shape=1x2x3x2100 dtype=F32 kind=l2 layout=NHWC",
    "matmul shape=197x261+261x259+259 dtype=F32",
    "matmul shape=1801x3+3x131 dtype=F32",
    "matmul shape=13x1030+1030x131 dtype=F32",
]
# The ways of writing an output past the caches that the tier does not reach.
STREAMED = [
    "elementwise shape=255x1031+255x1 dtype=F32 kind=max activation=relu",
    f"elementwise shape=1048601+1048601 kind=sub {QUANTIZED}",
    "activate shape=524309 dtype=F16 activation=swish",
    f"concatenate shape=5471x64+5471x128 {QUANTIZED}",
    "concatenate shape=5471x64+5471x128 dtype=QASYMM8_SIGNED scale=0.5+0.25 out_scale=0.7",
    "norm shape=255x1031+1031 dtype=F32 kind=rms",
    "softmax shape=255x1031 dtype=F32",
    "softmax shape=8x32771 dtype=F32",
    "gather shape=9x1031+255 dtype=F32 axis=0",
    "rope shape=3x9x61x160+61x80+61x80 dtype=F32",
    "pooling shape=3x73x35x35 dtype=F32 kind=avg kernel=3 pad=1 exclude_padding=true",
    "pooling shape=3x143x35x35 dtype=F16 kind=max kernel=1x2 pad=0x0x0x1",
    "pooling shape=1x129x129x64 dtype=S8 kind=max kernel=2 layout=NHWC",
]


@pytest.mark.parametrize("case", LARGE)
@pytest.mark.parametrize("level", ["simd:avx2", "simd:avx512"], indirect=True)
def test_sizes_past_every_block(level, case):
    (result,) = kp.check(KERNELS[case.split()[0]], cases=[case], backend=level)
    assert result.outcome == "passed", result.message


@pytest.mark.parametrize("case", STREAMED)
@pytest.mark.parametrize("level", ["simd:avx2", "simd:avx512"], indirect=True)
def test_streamed_outputs(level, case):
    (result,) = kp.check(KERNELS[case.split()[0]], cases=[case], backend=level)
    assert result.outcome == "passed", result.message
    assert "streamed" in result.variant


@pytest.mark.slow
@pytest.mark.parametrize("op", [op for op, variants in VARIANTS.items() if "streamed" in variants])
@pytest.mark.parametrize("level", ["simd:avx2", "simd:avx512"], indirect=True)
def test_small_outputs_can_be_streamed_too(level, op, built_in_cases):
    """Few cases are large enough to be streamed, so this gives that code every shape and type."""
    built_in = KERNELS[op]

    def always_streaming(device, op, *tensors):
        with mock.patch.object(common, "_STREAMED_BYTES", 1):
            built_in(device, op, *tensors)

    kernel = attrs.evolve(built_in, adapter=always_streaming, module=None)
    cases = [case.id for case in built_in_cases("precommit") if case.op.name == op]
    results = kp.check(kernel, cases=cases, backend=level)
    assert results, results
    assert sum("streamed" in result.variant for result in results) > 20


def test_powers_of_special_and_extreme_values():
    sizes = "0 1e-45 1e-40 0.5 0.99999994 1 1.0000001 2 3 127 149 16777215 16777216 3e38 inf"
    values = ",".join([*sizes.split(), *(f"-{size}" for size in sizes.split()), "nan"])
    case = f"elementwise shape=31x1+31 dtype=F32 kind=power data=[{values}]+[{values}]"
    (result,) = kp.check(KERNELS["elementwise"], cases=[case], backend="simd:neon")
    assert result.outcome == "passed", result.message


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
@pytest.mark.slow
def test_every_source_passes_when_gcc_builds_it(shell, tmp_path):
    shapes = {
        "elementwise": "9x21+21",
        "concatenate": "3x5+3x21",
        "pooling": "1x19x5x19",
        "conv2d": "1x3x5x5+2x3x3x3",
        "softmax": "3x21",
        "dequantize": "3x21",
    }
    rows = [
        ("elementwise", "F16", 'kind = "add"\nactivation = "gelu"'),
        ("elementwise", "S16", 'kind = "div"'),
        ("concatenate", "QASYMM8", 'scale = "0.5+0.3"'),
        ("pooling", "F32", 'kind = "max"\nkernel = 3\nindices = true\nlayout = ["NCHW", "NHWC"]'),
        ("conv2d", "BF16", ""),
        ("softmax", "F32", ""),
        ("dequantize", "QASYMM8", ""),
    ]
    text = "".join(
        f'[[cases]]\nop = "{op}"\nshape = "{shapes[op]}"\ndtype = "{dtype}"\n{more}\n'
        for op, dtype, more in rows
    )
    (tmp_path / "cases.toml").write_text(text)
    done = shell("CC=gcc kernelproof check --backend simd:avx2 --dataset cases.toml -n 0", tmp_path)
    assert done.returncode == 0, done.stdout
    assert "8 checks passed" in done.stdout
