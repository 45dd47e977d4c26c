"""Conventions that a kernel declares: it is held to them, and a finding names a missing one."""

import itertools

import numpy as np
import pytest

import kernelproof as kp

AVG = "pooling kind=avg kernel=3 stride=2"
CODES = "dtype=QASYMM8 scale=0.5 zero_point=40"
SHAPES = [f"shape=1x2x{height}x{width}" for height, width in ((6, 8), (8, 6), (4, 10), (6, 6))]


def cases(*fields):
    return [f"{each} {shape}" for each in fields for shape in SHAPES]


def pooled(op, src, dst, own, fault=None):
    """One window at a time, by the conventions in `own`."""
    image = src.array.astype(np.float64) - src.zero_point
    result = np.empty(dst.shape)
    for y, x in itertools.product(*map(range, dst.shape[2:])):
        top, left = y * op.stride.height - op.pad.top, x * op.stride.width - op.pad.left
        bottom, right = top + op.kernel.height, left + op.kernel.width
        cells = image[..., max(top, 0) : bottom, max(left, 0) : right]
        if op.kind == "max":
            is_finite = "max_start" in own or src.dtype.is_quantized
            start = src.dtype.limits[0] - src.zero_point if is_finite else -np.inf
            result[..., y, x] = cells.max(axis=(2, 3), initial=0 if fault else start)
            continue
        if "divisor" not in own:
            bottom = min(bottom, src.shape[2] + op.pad.bottom)
            right = min(right, src.shape[3] + (op.pad.left if fault else op.pad.right))
        count = max((bottom - top) * (right - left), 1) + bool(fault and "divisor" in own)
        padding = -src.zero_point * (count - cells[0, 0].size) * ("quantized_pad" in own)
        result[..., y, x] = (cells.sum(axis=(2, 3)) + padding) / count
    if dst.dtype.is_quantized:
        result = np.rint(result) if "round_before_requantizing" in own else result
        result = np.clip(np.rint(result * src.scale / dst.scale) + dst.zero_point, 0, 255)
    dst.array[...] = result


def pooling(own, declared, fault=None):
    @kp.kernel(kp.Pooling, backend="numpy", dtypes=["F32", "QASYMM8"], **declared)
    def pool(device, op, src, dst):
        pooled(op, src, dst, own, fault)

    return pool


def diagnosis(results):
    return "\n".join(statement for f in results.findings for statement in f.diagnosis)


OF_VALUES = {
    'divisor="window"': cases(f"{AVG} pad=1 ceil_mode=true"),
    'quantized_pad="code_0"': cases(f"{AVG} pad=1x0x0x2 {CODES}"),
    "round_before_requantizing=True": cases(f"{AVG} pad=1x0x0x2 {CODES} out_scale=0.37"),
    'max_start="lowest"': [
        f"pooling kind=max kernel=1x2 shape=1x1x1x4 data=[-inf,-inf,{n},-1]" for n in (-2, -3, -4)
    ],
}


@pytest.mark.parametrize("line", OF_VALUES)
def test_a_convention_is_named_then_held_to(line):
    fact, given = eval(f"dict({line})"), OF_VALUES[line]
    assert f"declare `{line}`" in diagnosis(kp.check(pooling(fact, {}), cases=given))
    assert kp.check(pooling(fact, fact), cases=given).passed
    without = kp.check(pooling({}, fact), cases=given)
    assert f"does not keep to the declared `{line}`" in diagnosis(without)
    faulty = kp.check(pooling(fact, fact, fault=True), cases=given)
    assert {result.outcome for result in faulty} == {"mismatch"}
    assert "declare `" not in diagnosis(faulty)


def test_conventions_that_meet_in_every_case_are_named_one_after_another():
    given = cases(f"{AVG} pad=1 ceil_mode=true {CODES} out_scale=0.37")
    left = list(OF_VALUES)[:3]
    own, declared = eval(f"dict({', '.join(left)})"), {}
    while left:
        said = diagnosis(kp.check(pooling(own, declared), cases=given))
        (line,) = [line for line in left if f"declare `{line}`" in said]
        left.remove(line)
        declared |= eval(f"dict({line})")
    assert kp.check(pooling(own, declared), cases=given).passed


@pytest.mark.parametrize(("code", "outcome"), [(4, "passed"), (8, "passed"), (6, "mismatch")])
def test_no_code_between_those_of_two_roundings_is_legal(code, outcome):
    @kp.kernel(kp.Pooling, backend="numpy", dtypes=["QASYMM8"], round_before_requantizing=True)
    def constant(device, op, src, dst):
        dst.array[...] = code

    tie = "shape=1x1x1x2 dtype=QASYMM8 scale=1 zero_point=0 out_scale=0.25 data=[1,2]"
    (result,) = kp.check(constant, cases=[f"pooling kind=avg {tie}"])
    assert result.outcome == outcome


def columns(op, image, fill, extent=None):
    """im2col of a padded copy, as (N, K, P)."""
    down, across = extent or op.output_extent(*image.shape[2:])
    widths = [(0, 0), (0, 0), (op.pad.top, 9), (op.pad.left, 9)]
    view = np.lib.stride_tricks.sliding_window_view
    taps = view(np.pad(image, widths, constant_values=fill), op.kernel, (2, 3))
    taps = taps[:, :, :: op.stride.height, :: op.stride.width][:, :, :down, :across]
    return taps.transpose(0, 1, 4, 5, 2, 3).reshape(len(image), -1, down * across)


def memory_of(tensor, shape):
    """The dense memory from a tensor's first element on, as a C function would see it."""
    return tensor.buffer.array[tensor.offset :][: np.prod(shape)].reshape(shape)


def test_code_0_in_patches_and_convolutions():
    facts = {"backend": "numpy", "dtypes": ["QASYMM8"], "quantized_pad": "code_0"}

    @kp.kernel(kp.Im2Col, **facts)
    def im2col(device, op, src, dst):
        dst.array[...] = columns(op, src.array, 0).swapaxes(1, 2)

    @kp.kernel(kp.Conv2d, **facts)
    def conv2d(device, op, src, weights, dst):
        taps = columns(kp.Im2Col(3, pad=op.pad), src.array, 0) - float(src.zero_point)
        sums = (weights.array.reshape(2, -1) - float(weights.zero_point)) @ taps
        codes = np.rint(sums * src.scale * weights.scale / dst.scale) + dst.zero_point
        dst.array[...] = np.clip(codes, 0, 255).reshape(dst.shape)

    assert kp.check(im2col, cases=cases(f"im2col kernel=3 pad=1 {CODES}")).passed
    assert kp.check(conv2d, cases=[f"conv2d shape=1x2x5x6+2x2x3x3 pad=1 {CODES}"]).passed


def test_a_transposed_output():
    def im2col(device, op, src, dst):
        matrix = columns(op, src.array, 0)
        memory_of(dst, matrix.shape)[...] = matrix

    def by_rows(device, op, src, dst):
        memory_of(dst, dst.shape)[...] = columns(op, src.array, 0).swapaxes(1, 2)

    given = cases("im2col kernel=2x3 pad=1")
    plain = kp.kernel(kp.Im2Col, backend="numpy")
    transposed = kp.kernel(kp.Im2Col, backend="numpy", transposed_output=True)
    assert "declare `transposed_output=True`" in diagnosis(kp.check(plain(im2col), cases=given))
    assert kp.check(transposed(im2col), cases=given).passed
    assert {r.outcome for r in kp.check(transposed(by_rows), cases=given)} == {"mismatch"}


def test_ceil_mode_that_keeps_all_windows():
    def im2col(device, op, src, dst):
        rooms = np.add(src.shape[2:], [sum(op.pad[:2]), sum(op.pad[2:])]) - op.kernel
        matrix = columns(op, src.array, 0, tuple(-(-rooms // op.stride) + 1)).swapaxes(1, 2)
        dst.array[...] = matrix[:, : dst.shape[1]]

    def repeats_a_row(device, op, src, dst):
        im2col(device, op, src, dst)
        dst.array[:, -1] = dst.array[:, 0]

    given = cases("im2col kernel=1 stride=2 ceil_mode=true")
    results = kp.check(kp.kernel(kp.Im2Col, backend="numpy")(im2col), cases=given)
    assert 'declare `ceil_windows="all"`' in diagnosis(results)
    keeping = kp.kernel(kp.Im2Col, backend="numpy", ceil_windows="all")
    results = kp.check(keeping(im2col), cases=given)
    assert results.passed
    assert all("ceil_mode=all" in result.case for result in results)
    assert not kp.check(keeping(repeats_a_row), cases=given).passed


@pytest.mark.parametrize("backend", ["reference", "oracle"])
def test_what_a_window_without_cells_gives(backend):
    def last(kind, row, **tensor):
        image = kp.Tensor([[[row]]], **tensor)
        op = kp.Pooling(kind, (1, 2), (1, 2), (0, 0, 1, 1), ceil_mode="all")
        return kp.run(op, image, backend=backend).array.ravel().tolist()

    assert last("max", [1, 2, 3], dtype="F32") == [1, 3, -np.inf]
    assert last("max", [1, 2, 3], dtype="S8") == [1, 3, -128]
    assert last("max", [1, 2, 3], dtype="QASYMM8", scale=0.5, zero_point=9) == [1, 3, 0]
    assert last("avg", [1, 2, 3], dtype="F32") == [0.5, 2.5, 0]


def test_generated_cases_hold_windows_that_start_past_the_input():
    when = {"layout": "NCHW", "kind": ["max", "avg"], "kernel": [1, 2], "exclude_padding": False}
    kernel = pooling({}, {"ceil_windows": "all", "when": when | {"ceil_mode": True}})
    results = kp.check(kernel, tier="smoke")
    assert any("ceil_mode=all" in result.case for result in results)
    assert results.passed, results


@pytest.mark.parametrize(
    ("op", "facts", "words"),
    [
        (kp.Pooling, {"divisor": "whole"}, "unknown divisor 'whole'"),
        (kp.MatMul, {"ceil_windows": "all"}, "is for pooling and im2col"),
        (kp.Pooling, {"when": {"ceil_mode": "all"}}, 'declare ceil_windows="all"'),
        (kp.Pooling, {"border": -1}, "a border is"),
        (kp.Pooling, {"border": {"src": 1}}, "unknown pooling input in `border` 'src'"),
        (kp.Pooling, {"border_holds": "zero"}, "needs a `border`"),
        (kp.Pooling, {"border": 1, "border_holds": "zeros"}, "did you mean 'zero'"),
        (kp.Pooling, {"border": 1, "strided": ["expanded"]}, "can have no border"),
    ],
)
def test_bad_declarations(op, facts, words):
    with pytest.raises(kp.UsageError, match=words):
        kp.kernel(op, backend="numpy", **facts)


def shifted_maximum(lanes):
    """Clamps the start of each load of so many columns, where it should mask the columns."""

    @kp.kernel(kp.Pooling, backend="numpy")
    def pool(device, op, src, dst):
        width = src.shape[3]
        for x in range(dst.shape[3]):
            start, end = x - op.pad.left, min(x - op.pad.left + op.kernel.width, width)
            loads = range(start, end - lanes + 1, lanes)
            cells = [max(at, 0) + lane for at in loads for lane in range(lanes)]
            cells += [max(at, 0) for at in range(start + len(cells), end)]
            dst.array[..., x] = src.array[..., cells].max(axis=-1)

    return pool


@pytest.mark.parametrize(
    ("window", "lanes", "words"),
    [("1x2 pad=0x0x1x0", 2, "shifts a window"), ("1x9 pad=0x4", 8, "each load of 8 columns")],
)
def test_a_shifted_load_is_no_convention(window, lanes, words):
    given = cases(f"pooling kind=max kernel={window}")
    given = [case.replace("shape=1x2x", "shape=3x5x") + "0" for case in given]
    said = diagnosis(kp.check(shifted_maximum(lanes), cases=given))
    assert words in said
    assert "declare `" not in said


def test_a_divisor_that_is_bounded_by_the_wrong_pad_is_no_convention():
    given = cases("pooling kind=avg kernel=3 pad=0x0x1x2")
    said = diagnosis(kp.check(pooling({}, {}, fault=True), cases=given))
    assert "bounds the divisor by the left and top pads" in said


def test_signed_codes_that_are_taken_for_unsigned_are_named():
    @kp.kernel(kp.Concatenate, backend="numpy", dtypes=["QASYMM8_SIGNED"])
    def concatenate(device, op, src, dst):
        real = (src.array.view(np.uint8) - float(src.zero_point)) * src.scale
        codes = np.clip(np.rint(real / dst.scale) + dst.zero_point, 0, 255)
        dst.array.view(np.uint8)[...] = codes

    given = cases("concatenate dtype=QASYMM8_SIGNED out_scale=0.06")
    assert "takes signed codes for unsigned" in diagnosis(kp.check(concatenate, cases=given))
