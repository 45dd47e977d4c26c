"""What NVRTC is given and what comes of it. None of this needs a GPU."""

import os
from pathlib import Path

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.device_impl.backends.cuda.building import built
from kernelproof.device_impl.backends.cuda.packing import packed_arguments
from kernelproof.device_impl.runtime.device import Struct
from kernelproof.device_impl.runtime.faults import AdapterError, BuildError
from kernelproof.device_impl.runtime.launch import program_of
from kernelproof.validation.mutation.reach import reaches
from kernelproof.validation.starters import starter_files

pytest.importorskip("cuda.pathfinder", reason="needs the extra `cuda`")

EXAMPLE = Path(__file__).parents[2] / "examples" / "cuda"
COMMON = """\
#pragma once
#include <cublas_v2.h>
#include <string>
#define EVERYWHERE __host__ __device__
template <class T> EVERYWHERE T ceil_div(T a, T b) { return (a + b - 1) / b; }
constexpr int twice(int a) { return 2 * a; }
void require(cudaError_t error) { if (error) { fprintf(stderr, "}"); exit(EXIT_FAILURE); } }
static cublasHandle_t handle;
struct Size {
    int n;
    Size(std::string text) : n{0} { n = atoi(text.c_str()); }
    __device__ int get() const { return n; }
};
"""
EXTENSION = """\
#include <torch/extension.h>
#include <cfloat>
#include <cmath>
#include "common.h"
using torch::Tensor;
namespace ops {
template <int N> __global__ void fill(float *x, Size size) {
    x[0] = std::max(-INFINITY, FLT_MIN) + ceil_div(size.get(), twice(N)) + M_PI;
}
void launch(Tensor x) {
#ifndef NDEBUG
    require(cudaGetLastError());
#endif
    fill<2><<<1, 1>>>(x.data_ptr<float>(), Size("3"));
}
}
#define BIND(name) void name(Tensor x) {}
BIND(first)
__global__ void other(int *x) { x[0] = 1; }
int main() { std::cout << 1'000; }
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("launch", &ops::launch); }
"""


@pytest.fixture
def build(tmp_path):
    def build(source, entry="k", defines=None, includes=(), options=()):
        return built(program_of(tmp_path, source, defines, includes, options), entry, "sm_90a")

    return build


@pytest.fixture
def extension(tmp_path):
    (folder := tmp_path / "meine Übung").mkdir()
    (folder / "common.h").write_text(f"// Größe\n{COMMON}", encoding="latin-1")
    (folder / "extension.cu").write_text(EXTENSION, encoding="utf-8-sig", newline="\r\n")
    return folder / "extension.cu"


def test_the_example_builds(build):
    softmax = build(EXAMPLE / "softmax.cu", "softmax<nv_bfloat16>")
    assert list(map(str, softmax.parameters)) == ["__nv_bfloat16 const*", "__nv_bfloat16*", "int"]
    assert build(EXAMPLE / "matmul.cu", "matmul", {"TILE": 16}).cubin.startswith(b"\x7fELF")


@pytest.mark.parametrize("op", ["softmax", "quantize", "pooling"])
def test_a_starter_builds(build, op):
    text = starter_files(op, "cuda")[f"{op}_cuda.cu"]
    assert build(kp.Source(text), f"{op}_cuda").parameters


def test_sources_are_one_unit(build):
    sources = [kp.Source("typedef short T;"), kp.Source("__global__ void k(T x) {}")]
    assert str(*build(sources).parameters) == "short"


def test_host_code_is_left_out(build, extension):
    kernel = build(extension, "ops::fill<3>", options="-O3 --use_fast_math")
    assert list(map(str, kernel.parameters)) == ["float*", "Size"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("__global__ void k() { unknown = 1; }", 'identifier "unknown" is undefined'),
        ("#define D __device__\nD int f() { return unknown; }", '(3): error: identifier "unknown"'),
        ('static_assert(sizeof(int) == 3, "odd");', "odd"),
        ("template <class T> struct S {}; template <> struct S<int> { oops x; };", "oops"),
        ("#include <settings.h>", 'cannot open source file "settings.h"'),
        ("int f() { return host_only(); }\n__global__ void g() { f(); }", "host_only"),
    ],
)
def test_an_error_that_may_bear_on_device_code_fails_the_build(build, text, words):
    with pytest.raises(BuildError) as raised:
        build(kp.Source(f"int main() {{ std::cout << 1; }}\n{text}\n__global__ void z() {{}}"), "z")
    assert words in str(raised.value)
    assert "cout" not in str(raised.value)


@pytest.mark.parametrize("entry", ["missing", "generic", "helper"])
def test_an_entry_must_name_one_kernel(build, entry):
    source = "template <class T> __global__ void generic(T *x) {} __device__ void helper() {}"
    with pytest.raises(AdapterError, match=f"'{entry}' does not name one __global__ function"):
        build(kp.Source(source), entry)


def test_a_build_is_kept_until_a_file_that_it_looked_at_changes(build, tmp_path, monkeypatch):
    for folder in ("first", "second"):
        (tmp_path / folder).mkdir()
    (tmp_path / "k.cu").write_text("#include <type.h>\n__global__ void k(T x) {}")

    def parameter():
        return str(build("k.cu", includes=["first", "second"]).parameters[0])

    (header := tmp_path / "second/type.h").write_text("typedef short T;")
    assert parameter() == "short"
    with monkeypatch.context() as patch:
        patch.setattr("sys.executable", "/no/compiler")
        assert parameter() == "short"
    before = header.stat()
    header.write_text("typedef float T;")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert parameter() == "float"
    (tmp_path / "first/type.h").write_text("typedef long T;")
    assert parameter() == "long"


def test_mutation_tells_a_kernels_code_from_that_of_its_neighbours(build):
    def digest(own, other):
        text = (
            f"__global__ void k(int *x) {{ *x = {own}; }} __global__ void z(int *x) {{ {other} }}"
        )
        return build(kp.Source(text)).digest

    assert digest(1, "") == digest("\n1", "*x = 2;") != digest(2, "")


def test_mutation_finds_the_users_files_among_foreign_headers(extension):
    program = program_of(extension.parent, extension, None, (), ())
    (reach,) = reaches("cuda", program, ["other"]).values()
    assert {file.name for file in reach.files} == {"extension.cu", "common.h"}


SIGNATURE = kp.Source("""
    #include <cuda_fp16.h>
    enum class Mode : short { on = 7 };
    struct Pair { char tag; double value; };
    typedef unsigned char byte;
    extern "C" __global__ void k(const float *__restrict__ p, byte b, size_t n, half h, int2 v,
                                 Mode m, bool yes, Pair pair) {}""")
RIGHT = [None, 255, 2**40, 0.5, (1, -2), 7, True, Struct((np.int8(1), np.float64(2)))]


def test_arguments_get_the_types_of_the_parameters(build):
    values = packed_arguments("k", build(SIGNATURE).parameters, RIGHT, id)
    assert [value.tobytes().hex() for value in values[:-1]] == [
        *("0000000000000000", "ff", "0000000000010000", "0038", "01000000feffffff", "0700", "01")
    ]
    assert values[-1].tobytes()[::8] == b"\x01\x00"
    assert np.frombuffer(values[-1].tobytes())[1] == 2


@pytest.mark.parametrize(
    ("index", "wrong", "words"),
    [
        (0, 3, "argument 1 of k is 'float const\\*', which takes a tensor"),
        (1, 256, "'unsigned char', which takes 0..255"),
        (2, 1.5, "'unsigned long', which takes an integer"),
        (4, 1, "'int2', which takes a sequence of 2 numbers"),
        (7, Struct((1, 2)), "'Pair', which has 16 bytes; the adapter passes 8"),
        (slice(7, None), [], "takes 8 arguments; the adapter passes 7"),
    ],
)
def test_a_wrong_argument_is_named(build, index, wrong, words):
    args = list(RIGHT)
    args[index] = wrong
    with pytest.raises(AdapterError, match=words):
        packed_arguments("k", build(SIGNATURE).parameters, args, id)
