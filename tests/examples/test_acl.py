"""The helper of the ACL example, on a source tree of our own that takes ACL's arguments."""

import shutil
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "acl"
HELPERS = """
#define AXIS(name, axis) uint name##_stride_##axis, uint name##_step_##axis
#define TENSOR(name) global uchar *name, AXIS(name, x), AXIS(name, y), AXIS(name, z), uint name##_at
#define ELEMENT(name, lane) *(global DATA_TYPE *)(name + name##_at \\
    + get_global_id(0) * name##_step_x + (name##_step_x ? lane * name##_stride_x : 0) \\
    + get_global_id(1) * name##_step_y + get_global_id(2) * name##_step_z)
"""
SOURCE = """
#include "helpers.h"
kernel void add(TENSOR(a), TENSOR(b), TENSOR(sum), uint width) {
    for (uint lane = 0; lane < VEC_SIZE && get_global_id(0) * VEC_SIZE + lane < width; lane++) {
#ifdef QUANTIZED
        float real = (ELEMENT(a, lane) - OFFSET_A) * SCALE_A;
        real += (ELEMENT(b, lane) - OFFSET_B) * SCALE_B;
        ELEMENT(sum, lane) = convert_uchar_sat_rte(real / SCALE_OUT + OFFSET_OUT);
#else
        ELEMENT(sum, lane) = ELEMENT(a, lane) + ELEMENT(b, lane);
#endif
    }
}
"""
ADAPTER = """
import host
import kernelproof as kp

@kp.kernel(kp.Elementwise, backend="opencl", dtypes=["F32", "QASYMM8"], strided=True)
def add(device, op, *tensors):
    for a, b, out in host.slices_3d(*tensors):
        depth, height, width = out.shape
        vector = host.vector_size(4, width)
        defines = {"DATA_TYPE": host.CL_TYPES[str(out.dtype)], "VEC_SIZE": vector}
        defines |= {"QUANTIZED": out.dtype.is_quantized, **host.quantization(A=a, B=b, OUT=out)}
        args = [arg for t in (a, b, out) for arg in host.tensor_arguments(t, 3, vector)]
        grid = (host.vectors_in(width, vector), height, depth)
        host.launch(device, "common/add.cl", "add", defines, [*args, width], grid)
"""
CASES = """op,kind,dtype,shape,memory_pad
elementwise,add,F32,7+7,0
elementwise,add,F32,2x3x5x9+2x3x5x9,1x2x3x0+0+0x1x0x5
elementwise,add,F32,2x1x3x1x6+4x1x5x1,0x0x1x2
elementwise,add,QASYMM8,2x4x3+4x3,1
"""


@pytest.fixture
def folder(tmp_path):
    kernels = tmp_path / "tree" / "src" / "core" / "CL" / "cl_kernels"
    (kernels / "common").mkdir(parents=True)
    (kernels / "helpers.h").write_text(HELPERS)
    (kernels / "common" / "add.cl").write_text(SOURCE)
    (tmp_path / "add.py").write_text(ADAPTER)
    (tmp_path / "cases.csv").write_text(CASES)
    shutil.copy(EXAMPLE / "host.py", tmp_path)
    return tmp_path


def test_strides_steps_and_offsets_reach_every_element(shell, folder, available):
    available("opencl")
    done = shell("ACL_SOURCE=tree kernelproof check add.py --dataset cases.csv -n 0", folder)
    assert done.returncode == 0, done.stdout
    assert "4 checks passed" in done.stdout


def test_a_wrong_tree_is_a_usage_error(shell, folder):
    done = shell(f"ACL_SOURCE=. kernelproof check '{EXAMPLE}/acl_pooling.py'", folder)
    assert done.returncode == 2
    assert "set ACL_SOURCE to ACL's source tree" in done.stdout


def test_every_adapter_has_cases(shell, folder):
    files = " ".join(f"'{file}'" for file in sorted(EXAMPLE.glob("acl_*.py")))
    done = shell(f"ACL_SOURCE=tree kernelproof check {files} --tier smoke --list", folder)
    assert done.returncode == 0, done.stdout
    assert all(op in done.stdout for op in ("pooling", "im2col", "elementwise", "concatenate"))
