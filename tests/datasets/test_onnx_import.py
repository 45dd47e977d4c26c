import itertools
from pathlib import Path

import numpy as np
import pytest

import kernelproof as kp

onnx = pytest.importorskip("onnx")
LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
NETWORKS = "bvlc_alexnet densenet121 inception_v1 inception_v2 resnet50 shufflenet squeezenet"
NEVER_MAPPED = {"BatchNormalization", "ConstantOfShape", "Dropout", "LRN", "Reshape"}


@pytest.fixture
def imported(cli, listed):
    """For a graph in ONNX's text syntax: the ids of its cases, and what the command printed."""

    def imported(graph, *flags, opset=17):
        header = f'<ir_version: 9, opset_import: ["": {opset}, "com.microsoft": 1, "my": 1]>'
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
    assert "ConstantOfShape" in unmapped
    assert unmapped <= NEVER_MAPPED | {"Transpose", "Unsqueeze"}
    cases = list(map(kp.Case.parse, listed("cases.toml")))
    assert kp.Activate("relu") in {case.op for case in cases}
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


@pytest.mark.parametrize(
    "content",
    [b"", b"not a model", np.arange(99).tobytes()],
)
def test_a_file_that_is_no_model(content, cli):
    Path("model.onnx").write_bytes(content)
    run = cli("import", "model.onnx", "-o", "cases.toml")
    assert (run.status, "model.onnx" in run.err) == (2, True)
    assert not Path("cases.toml").exists()


def test_later_layers_get_the_shapes_that_onnx_runtime_computes(imported):
    runtime = pytest.importorskip("onnxruntime")
    windows = itertools.product(("MaxPool", "AveragePool"), (2, 3), (2, 3), (0, 1))
    body = " ".join(
        f"p{i} = {op}<kernel_shape=[{k},{k}], strides=[{s},{s}], pads=[{p},{p},{p},{p}], "
        f"ceil_mode=1>(x) y{i} = Softmax<axis={i % 4}>(p{i})"
        for i, (op, k, s, p) in enumerate(windows)
    )
    outputs = ", ".join(f"float[] y{i}" for i in range(16))
    ids, run = imported(f"g (float[1,2,5,2] x) => ({outputs}) {{ {body} }}")
    options = runtime.SessionOptions()
    options.enable_mem_reuse = False  # it plans its buffers by the shapes that ONNX infers
    session = runtime.InferenceSession("model.onnx", options)
    computed = session.run(None, {"x": np.ones((1, 2, 5, 2), "f4")})
    cases = [case for case in map(kp.Case.parse, ids) if case.op.name == "softmax"]
    assert {(c.op.axis, c.inputs[0].shape) for c in cases} == {
        (i % 4, y.shape) for i, y in enumerate(computed)
    }
    assert "not mapped" not in run.out


def test_shapes_are_computed_and_stale_ones_replaced(imported):
    ids, _ = imported(
        """g (float[n,3,4] x) => (float[1,12] y) <float[1,12] flat, int64[1] zero = {0}> {
        s = Shape(x) n = Gather(s, zero) rest = Constant<value_ints=[-1]>()
        to = Concat<axis=0>(n, rest) flat = Reshape(x, to) y = Softmax(flat) }""",
        "--dim",
        "n=5",
        opset=13,
    )
    assert ids == ["softmax shape=5x12 dtype=F32"]


@pytest.mark.parametrize(
    ("shape", "scales", "attributes", "found"),
    [
        ("4,2", "2,2", "axis=0, block_size=2", "its scales are for blocks"),
        ("8", "4", "axis=0, block_size=2", "its scales are for blocks"),
        ("4,4", "1,4", "axis=0, block_size=4", "channel_axis=1"),
        ("4,4", "4,1", "axis=1, block_size=4", "channel_axis=0"),
        ("4,4", "4", "axis=-1, output_dtype=10", "channel_axis=1 out_dtype=F16"),
        ("4,4", "4", "axis=2", "an axis that it does not have"),
    ],
)
def test_forms_of_scales(shape, scales, attributes, found, imported):
    ids, run = imported(
        f"""g (int8[{shape}] q) => (float[] y) <float[{scales}] s = {{1, 2, 3, 4}}> {{
        y = DequantizeLinear<{attributes}>(q, s) }}""",
        opset=23,
    )
    assert found in "".join(ids) + run.out


def test_types_of_codes(imported):
    ids, run = imported(
        """g (float[1,1,2,2] x) => (float[] y)
        <float s = {0.5}, float t = {2}, uint8 z = {0}, int8 z8 = {0}, int8[1,1,1,1] w = {1}> {
        q = QuantizeLinear(x, s, z)
        wrapped = Add(q, q)
        c = QLinearConv(q, s, z, w, s, z8, s, z8)
        p = MaxPool<kernel_shape=[2,2]>(c)
        y = DequantizeLinear(p, t, z8)
        wide = QuantizeLinear<output_dtype=5>(x, s) }""",
        opset=21,
    )
    assert "QLinearConv, such as c: conv2d cannot change the type" in run.out
    assert ids[1:] == [
        "elementwise shape=1x1x2x2+1x1x2x2 dtype=U8 kind=add",
        "pooling shape=1x1x2x2 dtype=QASYMM8_SIGNED kind=max kernel=2x2 scale=0.5 zero_point=0 "
        "out_scale=0.5 out_zero_point=0",
        "dequantize shape=1x1x1x1 dtype=QASYMM8_SIGNED scale=2 zero_point=0 out_dtype=F32",
        "quantize shape=1x1x2x2 dtype=F32 out_dtype=QSYMM16 out_scale=0.5 out_zero_point=0",
    ]


def test_a_second_quantization_of_one_result_is_kept(imported):
    ids, _ = imported("""g (uint8[4] q) => (uint8[] a) <float s = {0.5}, float t = {2}> {
        x = DequantizeLinear(q, s) y = Add(x, x)
        a = QuantizeLinear(y, s) b = QuantizeLinear(y, t) }""")
    assert [(c.op.name, c.outputs[0].scale) for c in map(kp.Case.parse, ids)] == [
        ("elementwise", 0.5),
        ("quantize", 2),
    ]


@pytest.mark.parametrize(
    ("opset", "layer", "shape"),
    [
        (6, "Add<broadcast=1, axis=1>", "4x1x1"),
        (6, "Add<broadcast=1>", "4"),
        (6, "PRelu", "4x1x1"),
        (7, "PRelu", "4"),
    ],
)
def test_broadcasting_changed_its_meaning(opset, layer, shape, imported):
    graph = f"g (float[1,4,3,4] x, float[4] c) => (float[] y) {{ y = {layer}(x, c) }}"
    assert f"shape=1x4x3x4+{shape} " in imported(graph, opset=opset)[0][0]


def test_layers_inside_branches_and_loops(imported):
    ids, run = imported("""g (float[2,3] x, float[5,7,2] xs, bool flag, int64 n) => (float[] y) {
        i = If(flag) <then_branch = t () => (float[] r) { r = Add(x, x) },
                      else_branch = e () => (float[] r) { r = Sub(x, x) }>
        l = Loop(n, flag, i) <body = b (int64 k, bool c, float[] h) => (bool d, float[] m) {
            d = Identity(c) m = Mul(h, h) }>
        s, all = Scan(l, xs) <num_scan_inputs=1, scan_input_axes=[1], scan_output_axes=[-1],
            body = b (float[] h, float[] row) => (float[] same, float[] m) {
            same = Identity(h) m = MatMul(row, h) }>
        y = Softmax(all) }""")
    assert ids == [
        *(f"elementwise shape=2x3+2x3 dtype=F32 kind={kind}" for kind in ("add", "sub", "mul")),
        "matmul shape=5x2+2x3 dtype=F32",
        "softmax shape=5x3x7 dtype=F32",
    ]
    assert all(f"1 x {kind}," in run.out for kind in ("If", "Loop", "Scan"))


def test_a_shape_that_a_loop_changes_is_not_guessed(imported):
    _, run = imported("""g (float[2,3] x, bool flag, int64 n) => (float[] y) {
        l = Loop(n, flag, x) <body = b (int64 k, bool c, float[] h) => (bool d, float[] m) {
            d = Identity(c) m = Concat<axis=0>(h, x) }>
        y = Softmax(l) }""")
    assert "Softmax, such as y: a shape is not known" in run.out


CALLER = "g (float[2,3,4] x) => (float[] y) { y = my.Outer(x) }"
FUNCTION = '<domain: "my", opset_import: ["": {}, "my": 1]> {}'


def test_functions_keep_their_own_opset_and_defaults(imported):
    outer = FUNCTION.format(14, "Outer (a) => (c) { b = my.Inner(a) c = Softmax<axis=1>(b) }")
    inner = FUNCTION.format(
        11, "Inner <at: int = 2> (a) => (b) { b = Softmax<axis: int = @at>(a) }"
    )
    assert imported(CALLER + outer + inner)[0] == [
        "softmax shape=6x4 dtype=F32",
        "softmax shape=2x3x4 dtype=F32 axis=1",
    ]


def test_functions_that_call_each_other(imported):
    outer = FUNCTION.format(17, "Outer (a) => (b) { b = my.Inner(a) }")
    _, run = imported(CALLER + outer + FUNCTION.format(17, "Inner (a) => (b) { b = my.Outer(a) }"))
    assert (run.status, "calls itself" in run.err) == (2, True)


@pytest.mark.parametrize("location", ["scale.bin", "../scale.bin", "{}/scale.bin", "missing.bin"])
def test_external_data_comes_from_the_models_folder_alone(location, cli, listed, tmp_path):
    Path("net").mkdir()
    np.float32(0.5).tofile("net/scale.bin")
    np.float32(8).tofile("scale.bin")
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 17]>
        g (uint8[4] q) => (float[] y) {{
        s = Constant<value = float[1] v ["location": "{location.format(tmp_path)}"]>()
        y = DequantizeLinear(q, s) }}""")
    Path("net/model.onnx").write_bytes(model.SerializeToString())
    run = cli("import", "net/model.onnx", "-o", "cases.toml")
    if location == "scale.bin":
        assert "scale=0.5" in listed("cases.toml")[0]
    else:
        assert (run.status, "a scale cannot be read" in run.out) == (2, True)


@pytest.mark.parametrize(
    ("layer", "named"),
    [
        ('MaxPool<kernel_shape=[2,2], strides=[0,0], auto_pad="SAME_UPPER">(x)', "strides"),
        ("MaxPool<kernel_shape=[2,2], strides=[1,1,1]>(x)", "strides"),
        ('MaxPool<kernel_shape=[2,2], auto_pad="SAME">(x)', "auto_pad"),
        ("MaxPool<kernel_shape=2>(x)", "kernel_shape"),
        ("MaxPool(x)", "kernel_shape"),
        ("Conv<pads=[1]>(x, x)", "pads"),
        ("Conv(x)", "input"),
        ('Softmax<axis="one">(x)', "axis"),
    ],
)
def test_a_malformed_layer_is_named(layer, named, imported):
    _, run = imported(f"g (float[1,1,4,4] x) => (float[] y) {{ ok = Add(x, x) y = {layer} }}")
    assert (run.status, "'y' is not valid" in run.err, named in run.err) == (2, True, True)
    assert not Path("cases.toml").exists()


def test_a_model_that_git_has_not_fetched(cli):
    Path("model.onnx").write_text("version https://git-lfs.github.com/spec/v1\nsize 1\n")
    assert "git lfs pull" in cli("import", "model.onnx", "-o", "cases.toml").err


def test_the_layers_of_a_transformer(imported):
    ids, run = imported(
        """g (float[11,8] table, int32[2,5] tokens, float[8] w, float[5,8] v) => (float[] e) {
        e = Gather(table, tokens)
        a = RMSNormalization<epsilon=1e-6>(e, w)
        b = LayerNormalization<axis=1>(e, v, v)
        c = Gelu(e)
        d = Gelu<approximate="tanh">(e)
        zero = Constant<value_float=0.0>()
        f = Clip(e, zero)
        h = Clip(e, , zero)
        i = Elu<alpha=0.5>(e)
        axes = Constant<value_ints=[1,2]>()
        j = ReduceSum<keepdims=0>(e, axes)
        k = ArgMin<axis=1>(e)
        l = ReduceMean(e)
    }""".replace("float[] e", "float[?,?,?] e"),
        opset=23,
    )
    assert [case_id.replace(" dtype=F32 ", " ") for case_id in ids] == [
        "gather shape=11x8+2x5 dtype=F32+S32 index_type=S32",
        "norm shape=2x5x8+8 kind=rms epsilon=1e-06",
        "norm shape=2x40+40+40 kind=layer",
        "activate shape=2x5x8 activation=gelu",
        "activate shape=2x5x8 activation=relu",
        "activate shape=2x5x8 activation=lu_bounded_relu(0,-3.4028235e+38)",
        "activate shape=2x5x8 activation=elu(0.5)",
        "reduce shape=2x40 kind=sum",
        "reduce shape=2x5x8 kind=argmin axis=1 keepdims=true out_dtype=S64",
        "reduce shape=80 kind=mean keepdims=true",
    ]
    assert "1 x Gelu, such as d: it is the tanh approximation of GELU" in run.out
