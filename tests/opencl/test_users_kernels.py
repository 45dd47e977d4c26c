"""Right kernels pass unmodified, whatever their conventions."""

import numpy as np

from kernelproof.device_impl.runtime.client import stop_workers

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
        stop_workers()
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
