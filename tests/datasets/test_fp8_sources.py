"""FP8 tensors and 8-bit products in models, array files and exports."""

import json
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch

import kernelproof as kp


def without_names(ids):
    return [re.sub(r" name=\S+", "", case_id) for case_id in ids]


def test_an_onnx_model(cli, listed):
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g (float[2,4] x, float8e4m3fn[4,2] w, float8e5m2[3] v, uint8[2,4] a, int8[4,2] b, uint8 az)
        => (float[2,2] y, float8e5m2[2,2] z, float[3] r, int32[2,2] s)
        <float half = {0.5}, float[2] each = {1, 2}, int8[2] bz = {1, -2}> {
        xq = QuantizeLinear<output_dtype=17>(x, half)
        xd = DequantizeLinear(xq, half)
        wd = DequantizeLinear(w, each)
        y = MatMul(xd, wd)
        again = MatMul(xd, wd)
        z = QuantizeLinear<output_dtype=19, saturate=0>(again, half)
        vd = DequantizeLinear(v, half)
        r = Relu(vd)
        s = MatMulInteger(a, b, az, bz)
    }""")
    onnx.save(model, "model.onnx")
    assert cli("import", "model.onnx", "-o", "cases.toml").status == 0
    factors = "dtype=F8E4M3 {}scale=0.5+[1,2] channel_axis=none+1"
    assert without_names(listed("cases.toml")) == [
        "quantize shape=2x4 dtype=F32 out_dtype=F8E4M3 out_scale=0.5",
        f"matmul shape=2x4+4x2 {factors.format('')} out_dtype=F32",
        f"matmul shape=2x4+4x2 {factors.format('saturate=false ')} out_dtype=F8E5M2 out_scale=0.5",
        "dequantize shape=3 dtype=F8E5M2 scale=0.5 out_dtype=F32",
        "activate shape=3 dtype=F32 activation=relu",
        "matmul shape=2x4+4x2 dtype=QASYMM8+QASYMM8_SIGNED scale=1+[1,1] zero_point=117+[1,-2] "
        "channel_axis=none+1 out_dtype=S32",
    ]


class Layers(torch.nn.Module):
    def forward(self, x, w, rows, columns, bias, codes):
        a = x.clamp(-448, 448).to(torch.float8_e4m3fn)
        y = torch._scaled_mm(a, w.t(), rows, columns, bias, out_dtype=torch.bfloat16)
        return y, x.to(torch.float8_e5m2).half(), torch._int_mm(codes, codes.t())


@pytest.mark.slow
def test_a_torch_program(cli, listed):
    w, bias = torch.ones(16, 32).to(torch.float8_e4m3fn), torch.ones(16, dtype=torch.bfloat16)
    codes = torch.ones(24, 8, dtype=torch.int8)
    given = torch.ones(2, 32), w, torch.ones(2, 1), torch.ones(1, 16), bias, codes
    torch.export.save(torch.export.export(Layers(), given), "net.pt2")
    assert cli("import", "net.pt2", "-o", "net.toml").status == 0
    cases = [case for case in map(kp.Case.parse, listed("net.toml")) if case.op.name != "activate"]
    assert [(c.op, [(t.dtype, t.channel_axis) for t in c.tensors]) for c in cases] == [
        (kp.Quantize(), [("F32", None), ("F8E4M3", None)]),
        (kp.MatMul(), [("F8E4M3", 0), ("F8E4M3", 1), ("BF16", None), ("BF16", None)]),
        (kp.Quantize(saturate=False), [("F32", None), ("F8E5M2", None)]),
        (kp.Dequantize(), [("F8E5M2", None), ("F16", None)]),
        (kp.MatMul(), [("QSYMM8", None), ("QSYMM8", None), ("S32", None)]),
    ]


@pytest.mark.parametrize(
    ("dtype", "saved"),
    [
        ("F8E4M3", np.array([1.5, -448], ml_dtypes.float8_e4m3fn)),
        ("F8E4M3", np.uint8([0x3C, 0xFE])),
        ("F8E5M2", np.uint8([0x3E, 0xDF])),
        ("F8E5M2", np.float32([1.5, -448])),
    ],
)
def test_an_array_file_is_exported_and_its_output_verified(dtype, saved, cli, write):
    np.save("x.npy", saved)
    dataset = write("cases.csv", f"op,dtype,scale,data\ndequantize,{dtype},2,x.npy\n")
    assert cli("export", "--dataset", dataset, "-o", "out").status == 0
    (case,) = json.loads(Path("out/manifest.json").read_text())["cases"]
    codes = np.fromfile(Path("out", case["inputs"][0]["file"]), kp.DType(dtype).storage)
    assert (case["inputs"][0]["dtype"], codes.tolist()) == (dtype, [1.5, -448])
    for values, status in (([3, -896], 0), ([3, -448], 1)):
        np.float32(values).tofile(Path("out", case["outputs"][0]["file"]))
        assert cli("verify", "out").status == status
