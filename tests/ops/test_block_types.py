"""The block types as a user meets them: tensors, declarations, adapters, datasets and exports."""

import itertools
import json
import zlib

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.arithmetic import Arithmetic
from kernelproof.device_impl.runtime.loading import kernels_of, load_module
from kernelproof.fixtures.inputs import inputs_of
from kernelproof.validation.check import cutting
from kernelproof.validation.check.preparing import prepare
from kernelproof.validation.session.catalogue import fitted_cases
from kernelproof.validation.starters import starter_files

BYTES = {"Q8_0": 34, "Q4_0": 18, "MXFP4": 17}
BACKENDS = ["reference", "oracle", "simd", "opencl"]


def by_gguf(raw, dtype):
    gguf = pytest.importorskip("gguf")
    with np.errstate(all="ignore"):
        return gguf.dequantize(raw, gguf.GGMLQuantizationType[dtype])


def quantized_by_gguf(values, dtype):
    gguf = pytest.importorskip("gguf")
    return gguf.quantize(values.astype(np.float32), gguf.GGMLQuantizationType[dtype])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", BYTES)
def test_any_bytes_decode_as_in_gguf(dtype, backend):
    blocks = np.random.default_rng(0).integers(0, 256, (2, 64, 6, BYTES[dtype]), np.uint8)
    blocks[..., 1 - (dtype == "MXFP4")] = np.resize(np.arange(256), (2, 64, 6))  # every exponent
    raw = blocks.reshape(2, 64, -1)
    result = kp.run(kp.Dequantize(), kp.Tensor.from_blocks(raw, dtype), backend=backend)
    np.testing.assert_array_equal(result.array, by_gguf(raw, dtype), strict=True)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", BYTES)
def test_products_agree_with_ggufs_values(dtype, backend):
    random = np.random.default_rng(1)
    weights = quantized_by_gguf(random.normal(size=(7, 96)), dtype)
    codes = quantized_by_gguf(random.normal(size=(5, 96)), "Q8_0")
    floats = by_gguf(codes, "Q8_0")
    right = floats.astype(float) @ by_gguf(weights, dtype).astype(float).T
    for a in (floats, kp.Tensor.from_blocks(codes, "Q8_0")):
        result = kp.run(kp.MatMul(), a, kp.Tensor.from_blocks(weights, dtype), backend=backend)
        assert (result.dtype, result.shape) == ("F32", (5, 7))
        np.testing.assert_allclose(result.array, right, atol=2e-5)


def test_a_tensor_counts_values_and_keeps_its_bytes():
    raw = np.array([[0, 0x40, 0x9F, *[0x88] * 15]], np.uint8)  # a scale of 2
    tensor = kp.Tensor.from_blocks(raw, "q4_0")
    assert (tensor.shape, tensor.dtype, tensor.array.tolist()) == ((1, 32), "Q4_0", raw.tolist())
    assert tensor.decoded().tolist() == [[14, *[0] * 15, 2, *[0] * 15]]


@pytest.mark.parametrize(
    ("make", "rule"),
    [
        (lambda: kp.Tensor.from_blocks(np.zeros(20, np.uint8), "Q4_0"), "blocks of 18 bytes"),
        (lambda: kp.Tensor.from_blocks(np.zeros(18, np.float32), "Q4_0"), "given as uint8"),
        (lambda: kp.Tensor.from_blocks(np.zeros(18, np.uint8), "F32"), "the block types are"),
        (lambda: kp.Tensor(np.zeros(32), "Q4_0"), "from_blocks"),
        (lambda: kp.Case.parse("softmax shape=32 dtype=Q8_0"), "does not take Q8_0"),
        (lambda: kp.Case.parse("quantize shape=32 out_dtype=Q8_0"), "does not take Q8_0"),
        (lambda: kp.kernel(kp.Softmax, backend="numpy", dtypes="Q4_0"), "does not take Q4_0"),
        (lambda: kp.kernel(kp.MatMul, backend="numpy", weights="F16"), "`weights` takes Q8_0"),
        (lambda: kp.kernel(kp.Dequantize, backend="numpy", weights="Q4_0"), "leave out `weights`"),
        (
            lambda: inputs_of(kp.Case.parse("dequantize shape=32 dtype=Q4_0 data=[1,2]"), 0),
            r"stores as bytes of the shape \(18,\)",
        ),
    ],
)
def test_a_mistake_is_named(make, rule):
    with pytest.raises(kp.UsageError, match=rule):
        make()


def declared(op=kp.MatMul, **declaration):
    return kp.kernel(op, backend="numpy", **declaration)(lambda device, op, *tensors: None)


@pytest.mark.parametrize(
    ("declaration", "pairs"),
    [
        ({}, "F32+F32"),
        ({"dtypes": "Q4_0"}, "F32+Q4_0"),
        ({"dtypes": "Q8_0"}, "Q8_0+Q8_0"),
        ({"dtypes": ["F16", "Q8_0"]}, "F16+Q8_0"),
        ({"dtypes": ["Q8_0", "MXFP4"]}, "Q8_0+MXFP4"),
        ({"dtypes": ["F32", "Q8_0", "Q4_0"]}, "F32+Q4_0 F32+Q8_0 Q8_0+Q4_0 Q8_0+Q8_0"),
        ({"dtypes": "F32", "weights": ["Q8_0", "Q4_0"]}, "F32+Q4_0 F32+Q8_0"),
        ({"dtypes": "Q8_0", "weights": ["Q8_0", "Q4_0"]}, "Q8_0+Q4_0 Q8_0+Q8_0"),
    ],
)
def test_the_declaration_says_which_types_meet(declaration, pairs):
    constraints = declared(**declaration).constraints
    cases = fitted_cases(constraints, "smoke")
    assert {"+".join(s.dtype for s in case.inputs[:2]) for case in cases} == set(pairs.split())
    assert [kp.Case.parse(case.id).inputs for case in cases] == [case.inputs for case in cases]


@pytest.mark.parametrize("where", [None, lambda op, a, b, out: b.dtype != "F32"])
def test_a_kernel_that_names_no_block_type_refuses_one(where):
    case = kp.Case.parse("matmul shape=2x32+32x3 dtype=F32+Q4_0")
    assert "does not take Q4_0 weights" in declared(where=where).constraints.refusal(case)


def test_sizes_and_within_apply_to_blocks():
    kernel = declared(dtypes="Q8_0", sizes={"k": kp.Multiple(256)}, within={"b": (-100, 100)})
    cases = fitted_cases(kernel.constraints, "smoke")
    assert {case.inputs[0].shape[-1] % 256 for case in cases} == {0}
    codes = inputs_of(cases[0], 0)[1].array.reshape(-1, 34)[:, 2:].view(np.int8)
    assert -100 <= codes.min() < codes.max() == 100


def test_scales_differ_and_take_every_size():
    (x,) = inputs_of(kp.Case.parse("dequantize shape=64x256 dtype=Q4_0 values=odd_scales"), 0)
    scales = x.array.reshape(-1, 18)[:, :2].copy().view(np.float16)
    assert len(np.unique(scales)) > scales.size / 2
    kinds = [scales < 0, scales == 0, (scales != 0) & (abs(scales) < 2**-14), abs(scales) > 1000]
    assert all(kind.any() for kind in kinds)


def test_generated_bytes_never_change():
    ids = [f"matmul shape=3x64+64x5 dtype=Q8_0+{dtype}" for dtype in BYTES]
    names = ("uniform", "odd_scales", "small", "few_terms", "special")
    cases = [kp.Case.parse(f"{id_} values={name}") for id_ in ids for name in names]
    assert (
        zlib.crc32(b"".join(t.array.tobytes() for c in cases for t in inputs_of(c, 0)))
        == 2579936244
    )


def test_an_adapter_gets_bytes_codes_and_scales():
    @kp.kernel(kp.MatMul, backend="numpy", dtypes=["F32", "Q4_0"], strided="any")
    def repacking(device, op, a, b, out):
        assert (b.shape, b.bytes.shape, b.bytes.strides) == ((64, 3), (3, 36), (90, 1))
        assert (b.codes().shape, b.scales().shape, b.scales().dtype) == ((3, 64), (3, 2), "f2")
        copy = device.tensor(b.read(), "Q4_0")
        scales = np.repeat(copy.scales().astype(np.float32), 32, axis=-1)
        out.array[...] = a.array @ ((copy.codes().astype(int) - b.zero_point) * scales).T

    assert kp.check(
        repacking, cases=["matmul shape=2x64+64x3 dtype=F32+Q4_0 memory_pad=0+0x0x1x2+0"]
    )


@pytest.mark.parametrize(
    "fields", ["matmul shape=9x64+64x40 dtype=Q8_0+Q4_0", "dequantize shape=2080 dtype=MXFP4"]
)
def test_pieces_give_the_results_of_the_whole(fields, monkeypatch):
    monkeypatch.setattr(cutting, "PIECE_ELEMENTS", 1200)
    prepared = prepare(kp.Case.parse(fields), 0)
    (whole,) = prepared.definition.expected(prepared.whole, Arithmetic())
    pieces = cutting.Cutter(prepared.definition, prepared.case).pieces(prepared.whole)
    assert len(pieces) > 2
    for piece in pieces:
        (part,) = prepared.definition.expected(piece, Arithmetic())
        np.testing.assert_array_equal(part.value, whole.value[piece.window])


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["numpy", "torch", "simd", "opencl"])
def test_every_starter_passes(backend, tmp_path):
    kernels = []
    for op, dtype in itertools.product(("matmul", "dequantize"), BYTES):
        files = starter_files(op, backend, dtype)
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        kernels += kernels_of(load_module(tmp_path / next(iter(files))))
    results = kp.check(*kernels, tier="smoke")
    assert results.passed, results


@pytest.mark.slow
def test_a_dataset_of_real_weights_is_exported_and_verified(shell, tmp_path):
    raw = quantized_by_gguf(np.linspace(-3, 5, 192).reshape(3, 64), "Q4_0")
    np.savez(tmp_path / "layer.npz", np.ones((2, 64), np.float32), raw)
    (tmp_path / "layer.csv").write_text("op,dtype,data\nmatmul,F32+Q4_0,layer.npz\n")
    assert shell("kernelproof export -o out --dataset layer.csv", tmp_path).returncode == 0
    (case,) = json.loads((tmp_path / "out/manifest.json").read_text())["cases"]
    assert (case["inputs"][1]["shape"], case["inputs"][1]["bytes"]) == ([64, 3], 108)
    assert (tmp_path / "out/00001/input1.bin").read_bytes() == raw.tobytes()
    right = np.ones((2, 64), np.float32) @ by_gguf(raw, "Q4_0").T
    for output, status in ((right, 0), (right * np.float32(1.001), 1)):
        output.tofile(tmp_path / "out/00001/output0.bin")
        assert shell("kernelproof verify out", tmp_path).returncode == status
