"""A border that a kernel may read around its input."""

import pytest

import kernelproof as kp

SOURCE = kp.Source("""
kernel void pool(global float *src, int first, int3 strides, global float *dst, int2 size) {
    int x = get_global_id(0), y = get_global_id(1), plane = get_global_id(2);
    global float *centre = src + first + plane * strides.z + y * strides.y + x * strides.x;
    float result = START;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= REACH; dx++) {
            float cell = centre[dy * strides.y + dx * strides.x];
            int inside = all((int2)(x + dx, y + dy) >= 0 && (int2)(x + dx, y + dy) < size);
            if (dx <= 1) result = FOLD;
            else result += cell - cell;
        }
    AFTERWARDS;
    dst[(plane * size.y + y) * size.x + x] = result;
}
""")
FOLDS = {
    "avg": {"START": 0, "FOLD": "result + cell / 9"},
    "max": {"START": "-INFINITY", "FOLD": "cell <= result ? result : cell"},
}


def checked(kind, backend, changes=None, fields="", **facts):
    @kp.kernel(kp.Pooling, backend=backend, **facts)
    def pool(device, op, src, dst):
        defines = {"REACH": 1, "AFTERWARDS": "", **FOLDS[kind], **(changes or {})}
        args = [src.buffer, src.offset, src.strides[:0:-1], dst, src.shape[:1:-1]]
        device.launch(SOURCE, "pool", args=args, grid=dst.shape[:0:-1], defines=defines)

    shapes = ("1x2x5x7", "1x1x3x9", "1x3x4x3")
    window = f"pooling kind={kind} kernel=3 pad=1 values=negative {fields}"
    return kp.check(pool, cases=[f"{window} shape={shape}" for shape in shapes])


def outcomes(results):
    return {result.outcome for result in results}


@pytest.mark.parametrize(("kind", "holds"), [("avg", "zero"), ("max", "lowest")])
def test_the_finding_names_the_border_and_what_it_must_hold(opencl, kind, holds):
    (finding,) = checked(kind, opencl).findings
    assert f'declare `border="pad", border_holds="{holds}"`' in "".join(finding.diagnosis)
    assert checked(kind, opencl, border="pad", border_holds=holds).passed


@pytest.mark.parametrize(
    "facts",
    [
        {"border": 1, "border_holds": "edge"},
        {"border": {"image": (1, 1, 1, 4)}, "border_holds": -1e30},
        {"border": lambda op, *_: op.pad, "border_holds": lambda op, *_: "lowest"},
    ],
)
def test_the_forms_of_a_declaration(opencl, facts):
    assert checked("max", opencl, fields="memory_pad=1x0x2x3+0", strided=True, **facts).passed


def test_a_simulator_admits_the_border_and_no_more(oclgrind):
    assert checked("avg", oclgrind, border=1, border_holds="zero").passed
    results = checked("avg", oclgrind, border=(1, 0, 1, 1), border_holds="zero")
    assert outcomes(results) == {"out_of_bounds"}


def test_a_border_that_may_hold_anything_must_not_be_used(opencl):
    masked = {"FOLD": "result + select(0.0f, cell / 9, inside)"}
    assert checked("avg", opencl, masked, border="pad").passed
    assert outcomes(checked("avg", opencl, border="pad")) == {"mismatch"}


@pytest.mark.parametrize(
    ("changes", "holds", "outcome"),
    [
        ({}, "edge", "mismatch"),
        ({"REACH": 2}, "zero", "out_of_bounds"),
        ({"AFTERWARDS": "if (!x) centre[-1] = -0.0f"}, "zero", "out_of_bounds"),
    ],
)
def test_a_real_fault_still_fails(opencl, changes, holds, outcome):
    assert outcomes(checked("avg", opencl, changes, border="pad", border_holds=holds)) == {outcome}


def test_an_image_in_nhwc_has_its_border_around_height_and_width():
    @kp.kernel(kp.Pooling, backend="numpy", border="pad", border_holds="zero")
    def pool(device, op, src, dst):
        assert src.strides == (6 * 7 * 3, 7 * 3, 3, 1)
        dst.array[...] = kp.run(op, src.array).array

    assert kp.check(
        pool, cases=["pooling kind=avg kernel=3 pad=1 layout=NHWC shape=1x4x5x3"]
    ).passed
