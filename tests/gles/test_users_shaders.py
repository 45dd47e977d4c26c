"""Right shaders, written in the ways that users write them, pass as they are."""

import numpy as np
import pytest

import kernelproof as kp

WHOLE_NUMBERS = "elementwise shape=3+3 dtype=F32 kind=add data=[1,2,3]+[8,16,32]"


def assert_passed(result):
    assert result.outcome == "passed", result.message


def test_uniforms_take_their_order_and_types_from_the_source(adder, check_add):
    declarations = """
        uniform float unused, one;
        const int TWO = 2;
        uniform uint counts[TWO];
        struct Switches { bool on; ivec2 zeros; };
        uniform Switches switches;
        uniform mat2 matrix;
    """
    body = """
        if (switches.on && uint(i) < counts[1] && matrix[0][1] == 2.0)
            z[i + switches.zeros.y] = one * x[i] + y[i];
    """
    values = [7.5, 1, (0, 21), True, (5, 0), (1, 2, 3, 4)]
    assert_passed(check_add(adder(body, declarations), values))


@pytest.mark.parametrize("kind", ["uniform", "buffer"])
def test_a_struct_fills_a_block_with_its_padding(adder, check, kind):
    source = adder(
        "if (i < p.sizes[1] && p.v.z == 3.0) z[i] = p.one * x[i] + y[i];",
        f"layout(std140, binding = 3) {kind} Parameters {{ float one; vec3 v; int sizes[2]; }} p;",
    )

    def add(device, op, x, y, z):
        device.launch(source, args=[x, y, z, device.struct(1, (1, 2, 3), 0, z.size)], grid=z.size)

    assert_passed(check(add))


def test_length_counts_the_tensor_and_not_its_canaries(adder, check_add):
    assert_passed(check_add(adder("if (i < z.length()) z[i] = x[i] + y[i];", ""), []))


def test_a_variable_may_hide_a_buffer(adder, check_add):
    declarations = """
        uniform int n;
        float last(float x[40]) { return x[x.length() - 1]; }
    """
    body = "float row[40]; if (i < n) { row[39] = x[i]; z[i] = last(row) + y[i]; }"
    assert_passed(check_add(adder(body, declarations)))


def test_named_blocks_of_vectors_and_a_work_group_size_from_the_adapter(check_add):
    source = kp.Source("""
        layout(std430, binding = 5) writeonly buffer Out { vec4 data[]; } result;
        layout(std430, binding = 1) readonly buffer In { vec4 data[]; } operands[2];
        void main() {
            uint i = gl_GlobalInvocationID.x;
            if (i < uint(result.data.length()))
                result.data[i] = operands[0].data[i] + operands[1].data[i];
        }
    """)
    case = "elementwise shape=5x4+5x4 dtype=F32 kind=add"
    assert_passed(check_add(source, [], case, local=4))


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_files_includes_and_defines(check_add, tmp_path, encoding, newline):
    files = {
        "include/buffers.glsl": """
            #pragma once
            #define BUFFER(name, at) \\
                layout(std430, binding = at) buffer name##Block { float name[]; }
            BUFFER(x, 0); BUFFER(y, 1); BUFFER(z, 2);
        """,
        "add.comp": """/* © Someone.
            uniform int in_a_comment; */
            #version 310 es
            #extension GL_GOOGLE_include_directive : require
            #include <buffers.glsl>
            #include "buffers.glsl"
            layout(local_size_x = WIDTH) in;
            #if WIDTH > 8
            uniform int n; // the size
            #else
            #include "missing.glsl"
            uniform float not_taken;
            #endif
            void main(void) {
                int i = int(gl_GlobalInvocationID.x);
                if (i >= n) return;
                z[i] = COMBINE(x[i], y[i]);
            }
        """,
    }
    (tmp_path / "include").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding, newline=newline)
    defines = {"WIDTH": 16, "COMBINE(a, b)": "((a) + (b))"}
    assert_passed(
        check_add(tmp_path / "add.comp", defines=defines, includes=[tmp_path / "include"])
    )


def test_arrays_of_structs_and_tensor_attributes_in_a_uniform_block(check):
    source = kp.Source("""#version 310 es
        #ifdef GL_OES_shader_image_atomic
        #extension GL_OES_shader_image_atomic : enable
        #endif
        precision mediump int;
        layout(std430) buffer;
        layout(local_size_x = 2, local_size_y = 2) in;
        struct Pair { float first, second; };
        struct Attributes { uint row_stride; uint rows; };
        layout(std140) uniform shader_params { Attributes src_attrs; Attributes dst_attrs; };
        layout(binding = 1) restrict readonly buffer X { Pair x[]; };
        layout(binding = 2) buffer Y { float y[][2]; };
        layout(binding = 3) buffer Z { vec2 head; vec2 tail[]; } z;
        layout(location = 3) uniform highp uint pairs;
        void main() {
            uvec2 at = gl_GlobalInvocationID.xy;
            uint i = at.y * src_attrs.row_stride + at.x;
            if (at.x >= pairs || at.y >= dst_attrs.rows) return;
            vec2 sum = vec2(x[i].first + y[i][0], x[i].second + y[i][1]);
            if (i == 0u) z.head = sum;
            else z.tail[i - 1u] = sum;
        }
    """)

    def add(device, op, x, y, z):
        rows, pairs = z.shape[0], z.shape[1] // 2
        attributes = device.struct(device.struct(pairs, rows), device.struct(pairs, rows))
        device.launch(source, args=[attributes, x, y, z, pairs], grid=(pairs, rows))

    assert_passed(check(add, "elementwise shape=3x6+3x6 dtype=F32 kind=add"))


def test_a_negative_define_after_a_minus(adder, check_add):
    source = adder("if (i < n-BACK) z[i] = x[i] + y[i];")
    assert_passed(check_add(source, [20], defines={"BACK": -1}))


def test_several_launches_through_scratch_and_a_prepared_tensor(adder, check):
    source = adder()

    def add(device, op, x, y, z):
        copy = device.scratch(x.shape, "F32")
        zeros = device.tensor(np.zeros(x.shape, np.float32))
        device.launch(source, args=[x, zeros, copy, x.size], grid=x.size)
        device.launch(source, args=[copy, y, zeros, x.size], grid=x.size)
        z.write(zeros.read())

    assert_passed(check(add))


def test_views_at_offsets_that_the_device_cannot_bind(adder, check):
    source = adder(
        "if (i < n) { z[i] = x[i] + y[i]; below[i] = x[n + i] + y[n + i]; }",
        "uniform int n; layout(std430, binding = 3) buffer Below { float below[]; };",
    )
    first_row = adder()

    def add(device, op, x, y, z):
        device.launch(first_row, args=[x, y, z, 7], grid=7)
        device.launch(source, args=[x[1:], y[1:], z[1], z[2], 7], grid=7)

    assert_passed(check(add))


def test_buffer_and_offset(adder, check):
    source = adder(
        "if (i < n) z[at.z + i] = x[at.x + i] + y[at.y + i];", "uniform int n; uniform ivec3 at;"
    )

    def add(device, op, x, y, z):
        offsets = (x.offset, y.offset, z.offset)
        device.launch(source, args=[x.buffer, y.buffer, z.buffer, z.size, offsets], grid=z.size)

    assert_passed(check(add))


def test_a_bound_launch_runs_again_after_another(adder, check):
    source = adder("if (i < 3) z[i] += share * y[i];", "uniform float share;")

    def add(device, op, x, y, z):
        z.write(x.read())
        device.launch(source, args=[x, y, z, 0.25], grid=3)
        device.launch(source, args=[x, y, z, 0.5], grid=3)
        device.launches[0]()

    assert_passed(check(add, WHOLE_NUMBERS))


def test_a_declared_overread_is_allowed(adder, check_add):
    source = adder("if (i < n) z[i] = x[i] + y[i]; else if (x[i] == 0.125) z[0] = 0.0;")
    assert_passed(check_add(source, facts={"overread": 12}))
