"""What an adapter can ask of the backend `cuda`, and the commands that build on it."""

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.loading import kernels_of, load_module
from kernelproof.validation.check.defining import built_in_ops
from kernelproof.validation.starters import starter_files

CASE = "elementwise shape=3x7+3x7 kind=add"
ADD = """
#define EACH for (int i = threadIdx.x; i < n; i += blockDim.x)
__global__ void add(const float *x, const float *y, float *z, int n) { EACH z[i] = x[i] + y[i]; }
"""


def check(adapter, case=CASE, **facts):
    (result,) = kp.check(kp.kernel(kp.Elementwise, backend="cuda", **facts)(adapter), cases=[case])
    print(result.message)
    return result


def test_structs_vectors_and_small_types_arrive():
    source = kp.Source("""
        #include <cuda_bf16.h>
        enum class Kind : short { add = 7 };
        struct Operands { const float *x; char flag; const float *y; double scale; };
        __global__ void add(Operands o, const Operands *p, float *z, int3 n, nv_bfloat16 half,
                            Kind kind, bool yes, const int *nothing) {
            if (threadIdx.x < n.z && kind == Kind::add && yes && !nothing && o.flag == 5)
                z[threadIdx.x] = o.x[threadIdx.x] + p->y[threadIdx.x] * o.scale * float(half);
        }""")

    def add(device, op, x, y, z):
        operands = device.struct(x, np.int8(5), y, np.float64(2))
        args = [operands, operands, z, (0, 0, z.size), 0.5, 7, True, None]
        device.launch(source, "add", args=args, grid=32, local=32)

    assert check(add).outcome == "passed"


def test_launches_follow_one_another_through_a_workspace_and_much_shared_memory():
    source = kp.Source(
        ADD
        + """
        extern "C" __global__ void move(const float *x, float *z, int n) {
            extern __shared__ float staged[];
            EACH staged[16000 + i] = x[i];
            EACH z[i] = staged[16000 + i];
        }"""
    )

    def add(device, op, x, y, z):
        total = device.scratch(z.size, "F32")
        device.launch(source, "add", args=[x, y, total, z.size], grid=8)
        device.launch(source, "move", args=[total, z, z.size], grid=8, shared=64 << 10)

    assert check(add).outcome == "passed"


def test_a_stray_read_of_one_among_many_workspaces_is_named():
    source = kp.Source(ADD + "__global__ void peek(volatile float *p, int i) { (void)p[i]; }")

    def add(device, op, x, y, z):
        for number in range(40):
            device.launch(
                source, "peek", args=[device.scratch(5, "F32"), 4 + (number == 30)], grid=1
            )
        device.launch(source, "add", args=[x, y, z, z.size], grid=8)

    result = check(add)
    assert result.outcome == "out_of_bounds"
    assert "device.scratch 30 past its end" in result.message


def test_vector_loads_get_the_alignment_that_cuda_promises():
    source = kp.Source("""__global__ void add(const float4 *x, const float *y, float *z) {
        float4 v = x[0];
        z[0] = v.x + y[0], z[1] = v.y + y[1], z[2] = v.z + y[2], z[3] = v.w + y[3];
        z[4] = ((const float *)x)[4] + y[4];
    }""")

    def add(device, op, x, y, z):
        device.launch(source, "add", args=[x, y, z], grid=1)

    assert check(add, "elementwise shape=5+5 kind=add").outcome == "passed"


@pytest.mark.parametrize(
    ("body", "outcome", "words"),
    [
        ("assert(n < 0);", "crashed", "ASSERT"),
        ("((float *)(size_t)(4 * n))[0] = 1;", "out_of_bounds", "far from any tensor"),
        ("while (*(volatile const float *)x < INFINITY);", "timed_out", "no answer"),
    ],
)
def test_a_kernel_that_ends_badly_says_how(body, outcome, words):
    source = kp.Source(f"__global__ void add(const float *x, int n) {{ {body} }}")

    @kp.kernel(kp.Elementwise, backend="cuda")
    def add(device, op, x, y, z):
        device.launch(source, "add", args=[x, z.size], grid=1)

    (result,) = kp.check(add, cases=["elementwise shape=1+1 kind=add"], timeout=2)
    print(result.message)
    assert (result.outcome, words in result.message) == (outcome, True)


def test_every_ops_starter_passes(tmp_path):
    kernels = []
    for op in built_in_ops():
        files = starter_files(op, "cuda")
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        kernels += kernels_of(load_module(tmp_path / next(iter(files))))
    results = kp.check(*kernels, tier="smoke")
    assert results.passed, results
    assert len({result.op for result in results if result.outcome == "passed"}) == len(kernels)


def test_a_starter_is_timed_and_mutated(run, tmp_path):
    run("kernelproof new elementwise --backend cuda", tmp_path, 0)
    assert "GB/s" in run("kernelproof bench elementwise_cuda.py --no-peers --rounds 2", tmp_path, 0)
    assert "killed" in run("kernelproof mutate elementwise_cuda.py", tmp_path, 0)
