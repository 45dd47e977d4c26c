from pathlib import Path

import numpy as np
import pytest

import kernelproof as kp

onnx = pytest.importorskip("onnx")
LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
NETWORKS = "bvlc_alexnet densenet121 inception_v1 inception_v2 resnet50 shufflenet squeezenet"
NEVER_MAPPED = {"BatchNormalization", "ConstantOfShape", "Dropout", "LRN", "Relu", "Reshape"}


@pytest.fixture
def imported(cli, listed):
    """For a graph in ONNX's text syntax: the ids of its cases, and what the command printed."""

    def imported(graph, *flags, opset=17):
        header = f'<ir_version: 9, opset_import: ["": {opset}, "com.microsoft": 1]>'
        onnx.save(onnx.parser.parse_model(f"{header} {graph}"), "model.onnx")
        run = cli("import", "model.onnx", "-o", "cases.toml", *flags)
        ids = listed("cases.toml") if run.status == 0 else []
        words = ([w for w in case_id.split() if not w.startswith("name=")] for case_id in ids)
        return list(map(" ".join, words)), run

    return imported


@pytest.mark.parametrize("network", [*NETWORKS.split(), "vgg19", "zfnet512"])
def test_each_light_network(network, cli, listed):
    model = LIGHT / f"light_{network}.onnx"
    run = cli("import", model, "-o", "cases.toml")
    unmapped = {line.split()[2].rstrip(",") for line in run.out.splitlines() if " x " in line}
    assert "Relu" in unmapped
    assert unmapped <= NEVER_MAPPED | {"Transpose", "Unsqueeze"}
    cases = list(map(kp.Case.parse, listed("cases.toml")))
    graph = onnx.shape_inference.infer_shapes(onnx.load(model), data_prop=True).graph
    shapes = {
        v.name: tuple(d.dim_value for d in v.type.tensor_type.shape.dim) for v in graph.value_info
    }
    convolved = {
        shapes[node.output[0]]
        for node in graph.node
        if node.op_type == "Conv" and node.output[0] in shapes
    }
    assert convolved <= {case.outputs[0].shape for case in cases if case.op.name == "conv2d"}


def test_windows_and_merged_duplicates(imported):
    ids, run = imported(
        """g (float[1,4,9,8] x, float[8,1,3,2] w, float[2,4,3] v, float[1,4,7] l)
        => (float[] a) {
        a = Conv<group=4, strides=[2,1], auto_pad="SAME_LOWER">(x, w)
        b = AveragePool<kernel_shape=[3,3], pads=[0,1,2,0], ceil_mode=1>(x)
        c = AveragePool<kernel_shape=[3,3], pads=[0,1,2,0], ceil_mode=1>(x)
        d = Conv<pads=[1,0], dilations=[2]>(l, v)
        e = MaxPool<kernel_shape=[2,2], dilations=[2,2]>(x)
        f = Erf(x)
    }""".replace("float[] a", "float[?,?,?,?] a")
    )
    assert ids == [
        "conv2d shape=1x4x9x8+8x1x3x2 dtype=F32 stride=2x1 pad=1x1x1x0 groups=4",
        "depthwise_im2col shape=1x4x9x8 dtype=F32 kernel=3x2 stride=2x1 pad=1x1x1x0 "
        "depth_multiplier=2",
        "pooling shape=1x4x9x8 dtype=F32 kind=avg kernel=3x3 pad=0x2x1x0 ceil_mode=true "
        "exclude_padding=true",
        "conv2d shape=1x4x1x7+2x4x1x3 dtype=F32 pad=0x0x1x0 dilation=1x2",
        "im2col shape=1x4x1x7 dtype=F32 kernel=1x3 pad=0x0x1x0 dilation=1x2",
    ]
    assert "1 x MaxPool, such as e: its window is dilated" in run.out
    assert "1 x Erf" in run.out


@pytest.mark.parametrize(
    ("opset", "shape"), [(11, "2x12 dtype=F32"), (13, "2x3x4 dtype=F32 axis=1")]
)
def test_softmax_changed_its_meaning(opset, shape, imported):
    graph = "g (float[2,3,4] x) => (float[2,3,4] y) { y = Softmax<axis=1>(x) }"
    assert imported(graph, opset=opset)[0] == [f"softmax shape={shape}"]


OPEN = "g (float[batch,?] x, float[5,3] w) => (float[batch,5] y) { y = Gemm<transB=1>(x, w) }"


def test_symbolic_sizes_are_set_by_name_or_place(imported):
    assert "--dim batch=N --dim x.1=N" in imported(OPEN)[1].err
    assert "did you mean 'batch'" in imported(OPEN, "--dim", "bach=1")[1].err
    assert "positive size" in imported(OPEN, "--dim", "batch=0")[1].err
    assert imported(OPEN, "--dim", "batch=7,x.1=3")[0] == ["matmul shape=7x3+3x5 dtype=F32"]


CODES = """<float s = {0.5}, uint8 z = {3}, float t = {0.25}, uint8 u = {9},
    int8[2,1,1,1] w = {1, 2}, float[2] ws = {0.125, 2}, int8[2] wz = {0, 0}, int32[2] b = {1, 1},
    float[2] bs = {0.0625, 1}>"""
AS_OPERATORS = """
    c = QLinearConv(q, s, z, w, ws, wz, t, u, b)
    p = MaxPool<kernel_shape=[2,2]>(c)
    r = com.microsoft.QLinearAdd(p, t, u, p, t, u, s, z)
"""
AS_PAIRS = """
    qf = DequantizeLinear(q, s, z)
    wf = DequantizeLinear<axis=0>(w, ws, wz)
    bf = DequantizeLinear<axis=0>(b, bs)
    c0 = Conv(qf, wf, bf)
    c = QuantizeLinear(c0, t, u)
    cf = DequantizeLinear(c, t, u)
    p0 = MaxPool<kernel_shape=[2,2]>(cf)
    p = QuantizeLinear(p0, t, u)
    pf = DequantizeLinear(p, t, u)
    r0 = Add(pf, pf)
    r = QuantizeLinear(r0, s, z)
"""


@pytest.mark.parametrize("body", [AS_OPERATORS, AS_PAIRS], ids=["operators", "pairs"])
def test_both_spellings_of_a_quantized_graph(body, imported):
    ids, run = imported(f"""g (float[1,1,4,4] x) => (float[1,2,3,3] y) {CODES} {{
        q = QuantizeLinear(x, s, z) {body} y = DequantizeLinear(r, s, z) }}""")
    assert ids == [
        "quantize shape=1x1x4x4 dtype=F32 out_dtype=QASYMM8 out_scale=0.5 out_zero_point=3",
        "conv2d shape=1x1x4x4+2x1x1x1+2 dtype=QASYMM8+QSYMM8_PER_CHANNEL+S32 "
        "scale=0.5+[0.125,2]+1 zero_point=3+[0,0]+0 channel_axis=none+0+none "
        "out_scale=0.25 out_zero_point=9",
        "im2col shape=1x1x4x4 dtype=QASYMM8 kernel=1x1 scale=0.5 zero_point=3",
        "pooling shape=1x2x4x4 dtype=QASYMM8 kind=max kernel=2x2 scale=0.25 zero_point=9 "
        "out_scale=0.25 out_zero_point=9",
        "elementwise shape=1x2x3x3+1x2x3x3 dtype=QASYMM8 kind=add scale=0.25 zero_point=9 "
        "out_scale=0.5 out_zero_point=3",
        "dequantize shape=1x2x3x3 dtype=QASYMM8 scale=0.5 zero_point=3 out_dtype=F32",
    ]
    assert "not mapped" not in run.out


@pytest.mark.parametrize("content", [b"", b"not a model", np.arange(99).tobytes()])
def test_a_file_that_is_no_model(content, cli):
    Path("model.onnx").write_bytes(content)
    run = cli("import", "model.onnx", "-o", "cases.toml")
    assert (run.status, "model.onnx" in run.err) == (2, True)
    assert not Path("cases.toml").exists()
