"""Right kernels pass unmodified, whatever their conventions."""

from itertools import combinations
from unittest import mock

import numpy as np
import pytest

POINTERS = "global const float *x, global const float *y, global float *z"


def test_files_with_includes_defines_and_options(check_add, tmp_path):
    folder = tmp_path / "my kernels"
    (folder / "headers").mkdir(parents=True)
    (folder / "headers" / "sum.h").write_text("#define SUM(a, b) ((a) OPERATOR (b) * FACTOR)\n")
    text = f"""#include "sum.h" // Grüße
        kernel void add({POINTERS}, uint n) {{
            size_t i = get_global_id(0);
            if (i < n) z[i] = SUM(x[i], y[i]);
        }}"""
    (folder / "add.cl").write_text(text, encoding="utf-8-sig", newline="\r\n")
    build = {"includes": [folder / "headers"], "defines": {"OPERATOR": "+"}}
    result = check_add(folder / "add.cl", options="-DFACTOR=1", **build)
    assert result.outcome == "passed", result.message


def test_an_edited_header_is_not_served_from_a_cache(check_add, adder, tmp_path):
    source = adder("if (i < n) z[i] = x[i] OPERATOR y[i];", before='#include "operator.h"\n')
    outcomes = []
    for operator in "+-":
        (tmp_path / "operator.h").write_text(f"#define OPERATOR {operator}\n")
        outcomes.append(check_add(source, includes=[tmp_path]).outcome)
    assert outcomes == ["passed", "mismatch"]


def test_numbers_vectors_and_structs_take_their_types_from_the_signature(check_add, adder):
    source = adder(
        "if (i < n && !unused && lanes.z == 3 && big == 1L << 40 && shared->tag == 7)"
        " z[i] = x[i] * one + y[i] * by_value.factor;",
        f"{POINTERS}, count n, float one, short3 lanes, long big, settings by_value,"
        " constant settings *shared, global int *unused",
        "typedef ushort count; typedef struct { char tag; float factor; } settings;",
    )

    def rest(device, z):
        settings = device.struct(np.int8(7), 1.0)
        return [z.size, 1, (1, 2, 3), 2**40, settings, settings, None]

    result = check_add(source, rest)
    assert result.outcome == "passed", result.message


def test_several_launches_with_scratch_and_local_memory(check, adder):
    source = adder(
        "tile[get_local_id(0)] = i < n ? x[i] : 0; barrier(CLK_LOCAL_MEM_FENCE);"
        " if (i < n) z[i] = tile[get_local_id(0)] + y[i];",
        f"{POINTERS}, int n, local float *tile",
    )

    def add(device, op, x, y, z):
        zeros, copy = device.tensor(np.zeros(z.shape, np.float32)), device.scratch(z.shape, "F32")
        for tensors in ((x, zeros, copy), (copy, y, z)):
            args = [*tensors, z.size, device.local(8, "F32")]
            device.launch(source, "add", args=args, grid=z.size, local=8)

    result = check(add)
    assert result.outcome == "passed", result.message


def test_views_and_buffers_with_offsets_reach_padded_rows(check, adder):
    source = adder("if (i < n) z[i] = x[at + i] + y[i];", f"{POINTERS}, int n, int at")

    def add(device, op, x, y, z):
        for row in range(len(z)):
            args = [x.buffer, y[row], z[row], z.shape[1], x[row].offset]
            device.launch(source, "add", args=args, grid=z.shape[1])

    case = "elementwise shape=3x7+3x7 dtype=F32 kind=add memory_pad=1x0x2x1"
    result = check(add, case, strided=True)
    assert result.outcome == "passed", result.message


def test_macros_that_call_the_built_in_function_of_their_name(
    available, check_add, adder, tmp_path
):
    (tmp_path / "helpers.h").write_text(
        "#define convert_float4 convert_float4\n#define vload(n) vload##n\n#define size size\n"
    )
    source = adder(
        "int size = n; if (i < size) z[i] = fma(x[i], fabs(-1), convert_float4((float4)(y[i])).x);",
        before='#include "helpers.h"\n#define fma(a, b, c) \\\n fma((a), (b), (c))\n',
    )
    result = check_add(
        source,
        includes=[tmp_path],
        defines={"fabs(x)": "fabs((float)(x))"},
        backend=available("opencl:embedded"),
    )
    assert result.outcome == "passed", result.message


@pytest.mark.parametrize("device", ["opencl", "oclgrind"])
def test_a_struct_with_vectors_is_laid_out_as_the_program_has_it(request, check_add, adder, device):
    source = adder(
        "if (i < p->n && v.pair.y == 3 && v.last == 4) z[i] = (x[i] + y[i]) * p->one.w;",
        f"{POINTERS}, constant P *p, V v",
        "typedef struct { int n; float4 one; } P;"
        " typedef struct { int first; int2 pair; long last; } V;",
    )

    def rest(device, z):
        return [device.struct(z.size, 0.0, 0.0, 0.0, 1.0), device.struct(1, (2, 3), np.int64(4))]

    result = check_add(source, rest, backend=request.getfixturevalue(device))
    assert result.outcome == "passed", result.message


@pytest.mark.parametrize("device", ["opencl", "oclgrind"])
def test_views_of_one_tensor_get_buffers_that_do_not_overlap(request, check, adder, device):
    source = adder(
        "if (i < n) *(i % 2 ? odd + i - 1 : z + i) = x[i] + y[i];",
        f"{POINTERS}, int n, global float *odd",
    )

    def add(device, op, x, y, z):
        import pyopencl as cl

        spans = []

        def set_arg(kernel, index, value, original=cl.Kernel.set_arg):
            if isinstance(value, cl.Buffer):
                parent = value.associated_memobject
                start = value.offset if parent else value.hostbuf.ctypes.data
                spans.append((parent and parent.int_ptr, start, start + value.size))
            original(kernel, index, value)

        flat = z.reshape(-1)
        with mock.patch.object(cl.Kernel, "set_arg", set_arg):
            device.launch(source, "add", args=[x, y, flat, z.size, flat[1:]], grid=z.size)
        assert len(spans) == 4
        for a, b in combinations(spans, 2):
            assert a[0] != b[0] or a[2] <= b[1] or b[2] <= a[1]

    result = check(add, backend=request.getfixturevalue(device))
    assert result.outcome == "passed", result.message
