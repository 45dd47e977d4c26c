"""Each kind of source that users bring passes unmodified."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

import kernelproof as kp

LOOP = "for (int i = 0; i < n; i++) z[i] = x[i] + y[i];"


def assert_passed(result):
    assert result.outcome == "passed", result.message


def test_intrinsics_of_each_level(level, check_add, adder):
    header, lanes, step = {
        "simd:avx2": (
            "immintrin",
            8,
            "_mm256_storeu_ps(z, _mm256_loadu_ps(x) + _mm256_loadu_ps(y))",
        ),
        "simd:avx512": (
            "immintrin",
            16,
            "_mm512_storeu_ps(z, _mm512_loadu_ps(x) + _mm512_loadu_ps(y))",
        ),
        "simd:neon": ("arm_neon", 4, "vst1q_f32(z, vaddq_f32(vld1q_f32(x), vld1q_f32(y)))"),
    }[level]
    body = f"for (; n >= L; n -= L, x += L, y += L, z += L) {step};\n{LOOP}"
    assert_passed(check_add(adder(body, f"#include <{header}.h>"), level, defines={"L": lanes}))


def test_cpp_with_namespaces_references_and_containers(target, check):
    text = """#include <vector>
    struct Job { const float *x, *y; float *z; std::size_t n; };
    static const std::vector<float> weights(2, 1.f);
    namespace ops::fast { void add(const Job &job) {
        std::vector<float> sums;
        for (std::size_t i = 0; i < job.n; i++) sums.push_back(job.x[i] + weights[1] * job.y[i]);
        for (std::size_t i = 0; i < job.n; i++) job.z[i] = sums[i];
    } }"""

    def add(device, op, x, y, z):
        device.launch(
            kp.Source(text, "add.cpp"), "fast::add", args=[device.struct(x, y, z, z.size)]
        )

    assert_passed(check(add, target))


def test_standard_headers_and_printing(target, check_add, adder):
    headers = "".join(f"#include <{name}.h>\n" for name in ("math", "stdio", "stdlib", "string"))
    body = """float *t = malloc(n * sizeof *t);
    memset(t, 0, n * sizeof *t);
    for (int i = 0; i < n; i++) t[i] += x[i] + y[i] * powf(n, n - 21) * erf(n);
    memcpy(z, t, n * sizeof *t);
    free(t);
    printf("%d %s %.1f\\n", n, "and", n / 2.0);"""
    result = check_add(adder(body, headers), target)
    assert_passed(result)
    assert result.printed == "21 and 10.5\n"


def test_several_files_with_includes_defines_and_options(target, check_add, tmp_path):
    (tmp_path / "my headers").mkdir()
    (tmp_path / "my headers" / "sum.h").write_text("float sum(float x, float y);")
    (tmp_path / "sum.c").write_text("float sum(float x, float y) { return x OP y * ONE; }")
    (tmp_path / "add.c").write_bytes(
        b'\xef\xbb\xbf#include "sum.h"\r\n// \xe9\r\n__attribute__((visibility("hidden")))\r\n'
        b"void add(float *x, float *y, float *z, int n) { while (n--) z[n] = sum(x[n], y[n]); }"
    )
    sources = [tmp_path / "add.c", tmp_path / "sum.c"]
    launch = {"includes": [tmp_path / "my headers"], "defines": {"OP": "+"}}
    assert_passed(check_add(sources, target, options="-O0 -DONE=1 -lm", **launch))


ARGUMENTS = """#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
typedef struct { int8_t small; size_t large; struct { float pair[2]; } inner; const float *p; } Big;
typedef struct { int16_t count; float weight; double more; } Mixed;
typedef struct { float a, b, c; } Floats;
enum mode { FIRST, SECOND };
double many(int8_t a, uint64_t b, Big big, Mixed mixed, Floats floats, enum mode mode, bool flag,
            double c, _Float16 d, float e, float f, float g, float h, int16_t i, long j, void *null,
            int k, Mixed last) {
    return a == -3 && b == UINT64_MAX && big.small == -1 && big.large == 1ul << 40 &&
           big.inner.pair[1] == 2.5f && !big.p && mixed.count == 7 && mixed.weight == 8 &&
           mixed.more == 0.1 && floats.c == 3 && mode == SECOND && flag && c == 0.2 && d == 0.5 &&
           e + f + g == 6 && h == 4 && i == -5 && j == -6 && !null && k == 9 && last.more == 2
           ? -0.3 : 0;
}
int8_t gather(const float **rows, const size_t *size, const void *params, float *z) {
    const struct { int32_t n; int64_t wide; float factor; } *p = params;
    for (size_t i = 0; i < size[1]; i++) z[i] = rows[0][i] + rows[1][i] * p->factor * p->wide;
    return -p->n;
}
void ranges(const float *x, const float *y, float *z, float *starts, long begin, long end) {
    for (long i = begin; i < end; i++) z[i] = x[i] + y[i], starts[i] = begin;
}
"""


def test_every_kind_of_argument_and_result(target, check):
    def add(device, op, x, y, z):
        source, struct = kp.Source(ARGUMENTS), device.struct
        records = struct(-1, 2**40, 0, 2.5, None), struct(7, 8, 0.1), struct(1, 2, 3)
        numbers = 1, True, 0.2, 0.5, 1, np.float64(2), 3, 4, ctypes.c_int(-5), -6, None, 9
        args = [-3, 2**64 - 1, *records, *numbers, struct(0, 1, 2)]
        assert device.launch(source, "many", args=args) == -0.3
        args = [struct(x, y), struct(0, z.size), struct(4, np.int64(2), 0.5), z]
        assert device.launch(source, "gather", args=args) == -4

    result = check(add, target)
    assert_passed(result)
    assert result.variant == "many+gather"


def test_even_a_small_grid_is_split_into_ranges(target, check):
    def add(device, op, x, y, z):
        starts = device.scratch(z.size, "F32")
        args = [x, y, z, starts]
        device.launch(kp.Source(ARGUMENTS), "ranges", args=args, grid=z.size, local=1000)
        assert starts.read().tolist() == [0] * 7 + [7] * 7 + [14] * 7

    assert_passed(check(add, target))


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
@pytest.mark.parametrize("flag", ["-g", "-s"])
def test_prebuilt_library_with_or_without_signatures(check, tmp_path, flag):
    (tmp_path / "add.c").write_text(
        f"float add(float *x, float *y, float *z, long n, float f) {{ {LOOP} return 2 * f; }}"
    )
    subprocess.run(["gcc", "-shared", flag, "add.c", "-o", "libadd.so.1"], cwd=tmp_path, check=True)

    def add(device, op, x, y, z):
        args = [x, y, z, z.size, 1.25]
        assert device.launch(tmp_path / "libadd.so.1", "add", args=args, returns=np.float32) == 2.5

    assert_passed(check(add, "simd"))


def test_a_library_whose_dependency_the_adapter_has_loaded(check, tmp_path):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    (tmp_path / "inner.c").write_text(
        f"void inner(float *x, float *y, float *z, int n) {{ {LOOP} }}"
    )
    (tmp_path / "add.c").write_text(
        "void inner(); void add(void *x, void *y, void *z, int n) { inner(x, y, z, n); }"
    )
    line = "gcc -shared -fPIC inner.c -Wl,-soname,libinner.so -o libinner.so"
    line += " && gcc -std=c11 -shared -fPIC add.c -L. -linner -o add.so"
    subprocess.run(line, shell=True, cwd=tmp_path, check=True)

    def add(device, op, x, y, z):
        ctypes.CDLL(str(tmp_path / "libinner.so"))
        device.launch(tmp_path / "add.so", "add", args=[x, y, z, z.size])

    assert_passed(check(add, "simd"))


def test_an_empty_grid_calls_nothing(target, check):
    def add(device, op, x, y, z):
        device.launch(kp.Source(ARGUMENTS), "ranges", args=[None] * 4, grid=0)
        z.write(x.read() + y.read())

    assert_passed(check(add, target))
