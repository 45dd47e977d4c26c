"""Views on devices that check each access."""

import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.client import device_info

ADD = "elementwise shape=2x3+2x3 dtype=F32 kind=add"
PEEK = kp.Source("char peek(const volatile char *x, int at) { return x[at]; }", "peek.c")
OPENCL = """kernel void add(global const float *x, int at, int step, global const float *y,
                            global float *z) {
    int i = get_global_id(0);
    z[i] = x[at + i * step] + y[i];
}"""
GLSL = """#version 310 es
layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer X { float x[]; };
layout(std430, binding = 1) buffer Y { float y[]; };
layout(std430, binding = 2) buffer Z { float z[]; };
uniform int at;
uniform int step;
void main() {
    int i = int(gl_GlobalInvocationID.x);
    z[i] = x[at + i * step] + y[i];
}"""


def result_of(adapter, backend, case):
    kernel = kp.kernel(kp.Elementwise, backend=backend, strided="any")(adapter)
    (result,) = kp.check(kernel, cases=[case])
    return result


@pytest.mark.parametrize(
    ("view", "inside", "outside"),
    [
        ("memory_step=2+none+none", [3, 43], [4, 23, 44]),
        ("memory_step=-1x-2 memory_order=1x0", [-36, -29, 3], [-37, -28, -5, 4]),
        ("memory_step=0x1+none+none", [11], [12]),
    ],
)
def test_the_emulator_knows_every_byte_of_a_view(emulator, view, inside, outside):
    def outcome(at):
        def add(device, op, x, y, z):
            device.launch(PEEK, "peek", args=[x, at])
            z.write(x.read() + y.read())

        return result_of(add, emulator, f"{ADD} {view}").outcome

    assert {outcome(at) for at in inside} == {"passed"}
    assert {outcome(at) for at in outside} == {"out_of_bounds"}


@pytest.mark.parametrize(
    ("backend", "source", "entry"),
    [("opencl:oclgrind", OPENCL, "add"), ("gles", GLSL, "main")],
    ids=["oclgrind", "gles"],
)
def test_a_reversed_tensor_is_reached_through_its_buffer(available, backend, source, entry):
    code = kp.Source(source, "add.cl" if entry == "add" else "add.comp")

    def by_offset(device, op, x, y, z):
        device.launch(code, entry, args=[x.buffer, x.offset, *x.strides, y, z], grid=z.size)

    def by_pointer(device, op, x, y, z):
        device.launch(code, entry, args=[x, 0, *x.strides, y, z], grid=z.size)

    case = "elementwise shape=5+5 dtype=F32 kind=add memory_step=-2+none+none"
    assert result_of(by_offset, available(backend), case).outcome == "passed"
    if device_info(backend).is_gpu:
        return  # only a simulator or a software renderer checks indices
    assert result_of(by_pointer, backend, case).outcome == "out_of_bounds"
