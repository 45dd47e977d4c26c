"""Tensors as images, and samplers."""

import pytest

import kernelproof as kp

CASE = "elementwise shape=3x8+3x8 dtype=F32 kind=add"
SOURCE = kp.Source("""
kernel void add(read_only image1d_buffer_t x, read_only image2d_t y, write_only image2d_t z,
                sampler_t sampler, int shift) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    float4 left = read_imagef(x, at.y * get_image_width(z) + at.x);
    write_imagef(z, at, left + read_imagef(y, sampler, at + (int2)(shift, 0)));
}
kernel void integers(read_only image2d_t x, read_only image2d_t y, global int *z) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    z[at.y * get_image_width(x) + at.x] = read_imagei(x, at).x + read_imagei(y, at).x;
}
kernel void copy(global const float *from, global float *to) {
    to[get_global_id(0)] = from[get_global_id(0)];
}
""")
CLAMPED = "CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST"


def adder(sampler=CLAMPED, shift=0, channels=4, rows=3):
    def add(device, op, x, y, z):
        images = [x.reshape(-1, channels), *(t.reshape(3, -1, channels) for t in (y, z))]
        device.launch(SOURCE, "add", args=[*images, sampler, shift], grid=(8 // channels, rows))

    return add


@pytest.mark.parametrize("backend", ["opencl:embedded", "opencl:intel", "opencl:oclgrind"])
@pytest.mark.parametrize(
    "case", [CASE, CASE.replace("F32", "F16"), f"{CASE} memory_pad=0+1x2x3x0+0x0x1x2"]
)
def test_tensors_are_read_and_written_as_images(check, available, backend, case):
    result = check(adder(), case, available(backend), strided=True)
    assert result.outcome == "passed", result.message


def test_one_channel_of_integers(check):
    def add(device, op, x, y, z):
        device.launch(SOURCE, "integers", args=[x, y, z], grid=(8, 3))

    assert check(add, CASE.replace("F32", "S32")).outcome == "passed"


def test_an_image_follows_the_launches_before_and_after_it(check):
    def add(device, op, x, y, z):
        staged, total = device.scratch((3, 8), "F32"), device.scratch((3, 8), "F32")
        device.launch(SOURCE, "copy", args=[x, staged], grid=24)
        adder()(device, op, staged, y, total)
        device.launch(SOURCE, "copy", args=[total, z], grid=24)

    assert check(add, CASE).outcome == "passed"


@pytest.mark.parametrize(
    ("mistake", "outcome", "words"),
    [
        ({"shift": 1}, "mismatch", "12 of 24 elements wrong"),
        ({"rows": 2}, "unwritten", "8 of 24"),
        ({"channels": 8}, "adapter_error", "shape (width, channels), with 1, 2 or 4"),
        ({"sampler": "CLK_ADRESS_CLAMP"}, "adapter_error", "did you mean 'CLK_ADDRESS_CLAMP'"),
        ({"sampler": 0}, "adapter_error", "takes text such as"),
    ],
)
def test_mistakes(check, mistake, outcome, words):
    result = check(adder(**mistake), CASE)
    assert result.outcome == outcome
    assert words in result.message


def test_an_access_outside_an_image_meets_the_guard_page(check, available):
    result = check(adder(rows=4), CASE, available("opencl:intel"))
    assert result.outcome == "out_of_bounds"
