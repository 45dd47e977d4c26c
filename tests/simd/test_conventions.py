"""Every kind of argument and result arrives as the function expects it."""

import shutil
import subprocess

import numpy as np
import pytest

import kernelproof as kp

TYPES = """
typedef float F4 __attribute__((vector_size(16)));
typedef short S4 __attribute__((vector_size(8)));
struct alignas(16) Padded { unsigned n; };
struct alignas(16) Vec3 { float a, b, c; };
struct alignas(32) Big { long n; float f; long u, v; };
struct Member16 { alignas(16) long n; long m; };
struct __attribute__((packed)) Packed { char tag; unsigned n; };
#pragma pack(push, 2)
struct Pack2 { short s; double d; };
#pragma pack(pop)
struct Copied { long n; Copied(const Copied &o) : n(o.n) {} };
struct Destroyed { double d; ~Destroyed() {} };
struct Holder { Destroyed inner; };
struct Defaulted { long n; Defaulted(int k) : n(k) {} Defaulted(const Defaulted &) = default; };
struct Halves { _Float16 a, b, c; };
struct Doubles { double d[2]; struct { double e, f; } inner; };
struct Vectors { F4 a, b; };
struct Bits { unsigned a : 3; int b : 7; unsigned : 6; bool c : 1; float f; long wide : 40; };
union Either { float f; int i; };
union Floats { float f[2]; float g; };
struct Empty {};
struct Derived : Empty, Halves { float f; };
struct Tagged { Empty tag; float f; };
enum class Small : signed char { LOW = -3 };
typedef float _Complex Complex;
typedef __int128 Wide;
"""
# For each type: the fields that are passed, and a sum of them as C++ sees it.
VALUES = {
    "F4": ((1, 2, 3, 4), "v[0] + 10 * v[3]", 41),
    "S4": ((1, 2, 3, -4), "v[0] + 10 * v[3]", -39),
    "Padded": ((5,), "v.n", 5),
    "Vec3": ((1, 2, 3), "v.a + 10 * v.c", 31),
    "Big": ((1, 2, 3, 4), "v.f + 10 * v.v", 42),
    "Member16": ((1, 2), "v.n + 10 * v.m", 21),
    "Packed": ((1, 70000), "v.tag + v.n", 70001),
    "Pack2": ((1, 2.5), "v.s + v.d", 3.5),
    "Copied": ((7,), "v.n", 7),
    "Destroyed": ((7,), "v.d", 7),
    "Holder": ((7,), "v.inner.d", 7),
    "Defaulted": ((7,), "v.n", 7),
    "Halves": ((1, 2, 3), "(float)v.a + 10 * (float)v.c", 31),
    "Doubles": ((1, 2, 3, 4), "v.d[1] + 10 * v.inner.f", 42),
    "Vectors": ((1, 2, 3, 4, 5, 6, 7, 8), "v.a[1] + 10 * v.b[3]", 82),
    "Bits": (
        (5, -9, 1, 0.5, -(2**35)),
        "v.a + 10 * v.b + v.c + (double)v.f + v.wide",
        -83.5 - 2**35,
    ),
    "Either": ((2.5,), "v.f", 2.5),
    "Floats": ((1, 2), "v.g + 10 * v.f[1]", 21),
    "Empty": ((), "0", 0),
    "Derived": ((1, 2, 3, 4), "(float)v.c + 10 * v.f", 43),
    "Tagged": ((2.5,), "v.f", 2.5),
    "Complex": ((1, 2), "__real__ v + 10 * __imag__ v", 21),
    "Small": (-3, "(int)v", -3),
    "bool": (True, "v", 1),
    "Wide": (-(2**100), "(long)(v >> 90)", -1024),
}
# Each value comes once while there are registers left, and once after they have run out.
FILLER = ", ".join(["long", "double"] * 8)
TEXT = TYPES + "".join(
    f"""static double sum(const {name} &v) {{ return {expression}; }}
{name} echo_{name}(double *out, {name} early, int i, float f, {FILLER}, char,
                   {name} late, long j) {{
    out[0] = sum(early), out[1] = sum(late), out[2] = i + f + j;
    return late;
}}\n"""
    for name, (_, expression, _) in VALUES.items()
)


RISC_V = ("Pack2", "Tagged", "Complex", "Bits")  # near its rules for floats in structs


def echoes(source, names=VALUES):
    def add(device, op, x, y, z):
        for name in names:
            fields, _, expected = VALUES[name]
            value = device.struct(*fields) if isinstance(fields, tuple) else fields
            out = device.scratch(6, "F32")
            args = [out, value, 100, 20, *[0] * 17, value, 3]
            result = device.launch(source, f"echo_{name}", args=args)
            sums = out.read().view(np.float64).tolist()
            assert (name, sums, result) == (name, [expected, expected, 123], fields), (
                name,
                sums,
                result,
            )
        z.write(x.read() + y.read())

    return add


def test_types_by_value(target, check):
    result = check(echoes(kp.Source(TEXT, "types.cpp")), target)
    assert result.outcome == "passed", result.message


def test_types_by_value_on_risc_v(available, check, check_add):
    result = check(echoes(kp.Source(TEXT, "types.cpp"), RISC_V), available("simd:rvv128"))
    assert result.outcome == "passed", result.message
    mixed = (
        "struct S { float f; int n : 12; }; void add(float *x, float *y, float *z, struct S s) {}"
    )
    result = check_add(kp.Source(mixed), "simd:rvv128", values=[(1.0, 2)])
    assert (result.outcome, "needs a wrapper" in result.message) == ("adapter_error", True)


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_types_by_value_to_a_library_that_gcc_has_built(check, tmp_path):
    (tmp_path / "types.cpp").write_text(TEXT)
    command = ["g++", "-shared", "-fPIC", "-g", "-w", "types.cpp", "-o", "types.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    result = check(echoes(tmp_path / "types.so"), "simd")
    assert result.outcome == "passed", result.message


ODD = kp.Source(
    """typedef float F8 __attribute__((vector_size(32)));
typedef float F16 __attribute__((vector_size(64)));
struct Virtual { virtual ~Virtual() {} int n; };
struct Narrow { unsigned n : 4; };
struct Counter { long n; ~Counter() {} };
struct Gap { float a; int : 32; float b; };
F8 doubled(F8 v) { return v + v; }
__bf16 halved(__bf16 v) { return (float)v / 2; }
long double third(long double v) { return v / 3; }
long counted(Counter c) { return ++c.n; }
float widest(F16 v) { return v[15]; }
int dynamic(Virtual v) { return v.n; }
int narrow(Narrow v) { return v.n; }
float gap(Gap v) { return v.b; }
int flag(bool v) { return v; }""",
    "odd.cpp",
)


def test_wide_vectors_odd_floats_and_repeated_calls(available, check):
    def add(device, op, x, y, z):
        assert device.launch(ODD, "doubled", args=[np.arange(8)]) == tuple(range(0, 16, 2))
        assert device.launch(ODD, "halved", args=[5]) == 2.5
        assert device.launch(ODD, "third", args=[6]) == 2
        assert device.launch(ODD, "counted", args=[device.struct(1)]) == 2
        assert device.launches[-1]() == 2  # as bench calls it again
        z.write(x.read() + y.read())

    result = check(add, available("simd:avx2"))
    assert result.outcome == "passed", result.message


@pytest.mark.parametrize(
    ("entry", "value", "words"),
    [
        ("widest", [0] * 16, "cannot tell how widest passes F16 by value"),
        ("gap", [1, 2], "cannot tell how gap passes struct Gap by value"),
        ("dynamic", [1], "takes a struct Virtual, which holds a virtual table"),
        ("narrow", [16], "takes 0..15; the adapter passes 16"),
        ("narrow", None, "by value; pass a device.struct"),
        ("flag", 2, "takes 0..1; the adapter passes 2"),
    ],
)
def test_what_cannot_be_passed_rightly_is_refused(available, check, entry, value, words):
    def add(device, op, x, y, z):
        device.launch(ODD, entry, args=[value])

    result = check(add, available("simd:avx2"))
    assert result.outcome == "adapter_error"
    assert words in result.message


@pytest.mark.parametrize(
    ("name", "declarations", "kind"),
    [
        ("tight.c", "struct __attribute__((packed)) Tight { __int128 n; };", "struct Tight"),
        ("tight.c", "#pragma pack(4)\ntypedef struct { __int128 n; } Tight;", "Tight"),
        ("tight.cpp", "namespace a { struct [[gnu::packed]] Tight { __int128 n; }; }", "a::Tight"),
    ],
)
def test_packing_that_changes_only_the_alignment_is_refused(
    target, check, tmp_path, name, declarations, kind
):
    (tmp_path / name).write_text(f"{declarations}\nlong low(int i, {kind} v) {{ return v.n; }}\n")

    def add(device, op, x, y, z):
        device.launch(tmp_path / name, "low", args=[0, device.struct(7)])

    result = check(add, target)
    assert result.outcome == "adapter_error"
    assert "Tight by value, which is packed" in result.message
