"""What kernels can rely on under qemu, and what happens without it."""

import shutil

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.device_impl.backends.simd import levels
from kernelproof.device_impl.runtime.client import device_info

LOOP = "for (int i = 0; i < n; i++) z[i] = x[i] + y[i];"
FUNCTIONS = ("exp", "exp2", "expm1", "log", "log1p", "tanh", "erf", "sqrt", "nearbyint", "sin")
LIBRARY = kp.Source(
    """#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
void add(const float *x, const float *y, float *z, int n, int fault) {
    float *copy = malloc(4 * n + 1);
    memcpy(copy, y, 4 * n + (fault == 1));
    assert(fault != 2);
    if (fault == 3) *(volatile int *)16 = 0;
    if (fault == 4) __builtin_trap();
    for (int i = 0; i < n; i++) z[i] = x[i] + copy[i];
    free(copy);
    if (fault == 5) fprintf(stderr, "%d %.*f %s %g%%", n, 2, 0.5, "of", ldexp(1.5, fault));
}
void truncate(const float *x, int *y, int n) { for (int i = 0; i < n; i++) y[i] = x[i]; }
void each_pow(const float *x, const float *y, float *z, int n) {
    for (int i = 0; i < n; i++) z[i] = powf(x[i], y[i]);
}
"""
    + "".join(
        f"void each_{f}(float *x, int n) {{ for (int i = 0; i < n; i++) x[i] = {f}f(x[i]); }}\n"
        for f in FUNCTIONS
    ),
    "add.c",
)


@pytest.fixture(params=["simd:sve128", "simd:rvv128"])
def guest(request, available):
    """One target for each architecture."""
    if not device_info(available(request.param)).emulated:
        pytest.skip("it is native here")
    return request.param


@pytest.fixture
def without_qemu(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.mark.parametrize(
    ("fault", "outcome", "words"),
    [
        (1, "out_of_bounds", "byte offset 84 of y (input 1), past its end (84 bytes), at add.c:8"),
        (2, "crashed", "called __assert_fail, at add.c:9"),
        (3, "crashed", "address 0x10, which is in no tensor, at add.c:10"),
        (4, "crashed", "at add.c:11"),
        (5, "passed", "21 0.50 of 48%"),
    ],
)
def test_library_calls_and_faults(guest, check_add, fault, outcome, words):
    result = check_add(LIBRARY, guest, values=[21, fault])
    assert result.outcome == outcome, result.message
    assert words in result.message + result.printed


def test_the_guests_own_libm_is_within_one_ulp(guest, check):
    def add(device, op, x, y, z):
        import math

        special = [0, -0.0, 1, -1, 2, -3, 0.5, -0.5, np.inf, -np.inf, np.nan, 1e-45, 2.0**24 + 2]
        sizes = np.concatenate([np.geomspace(1e-40, 3e38, 300), np.linspace(0.01, 105, 700)])
        values = np.float32([*special, *sizes, *-sizes])
        own = {"erf": np.vectorize(math.erf), "nearbyint": np.rint}

        def compare(name, actual, function, *operands):
            with np.errstate(all="ignore"):
                exact = function(*(operand.astype(float) for operand in operands)).astype("f4")
            known = ~np.isnan(exact)
            assert np.array_equal(np.isnan(actual), ~known), name
            steps = actual[known].view("i4").astype(int) - exact[known].view("i4")
            assert np.abs(steps).max() <= 1, name

        for name in FUNCTIONS:
            results = device.tensor(values)
            device.launch(LIBRARY, f"each_{name}", args=[results, values.size])
            compare(name, results.read(), own.get(name) or getattr(np, name), values)
        some = np.float32([*special, *values[13::40]])
        bases, powers = (grid.ravel() for grid in np.meshgrid(some, some))
        results = device.scratch(bases.size, "F32")
        args = [device.tensor(bases), device.tensor(powers), results, bases.size]
        device.launch(LIBRARY, "each_pow", args=args)
        compare("pow", results.read(), np.power, bases, powers)
        z.write(x.read() + y.read())

    result = check(add, guest)
    assert result.outcome == "passed", result.message


def test_casts_in_vectors_and_more_tensors_than_stay_mapped(guest):
    @kp.kernel(kp.Elementwise, backend=guest)
    def add(device, op, x, y, z):
        for count in range(100, 160):
            whole = device.scratch(count, "S32")
            halves = device.tensor(-np.arange(count) / 2, "F32")
            device.launch(LIBRARY, "truncate", args=[halves, whole, count])
            assert whole.read().tolist() == [-(i // 2) for i in range(count)]
        device.launch(LIBRARY, "add", args=[x, y, z, z.size, 0])

    (result,) = kp.check(add, cases=["elementwise shape=5+5 dtype=F32 kind=add"])
    assert result.outcome == "passed", result.message


PRODUCTS = kp.Source(
    """#include <arm_neon.h>
int bytes(void) { return vmmlaq_s32(vdupq_n_s32(1), vdupq_n_s8(-2), vdupq_n_s8(3))[0]; }
float brains(void) {
    bfloat16x8_t twos = vdupq_n_bf16(vcvth_bf16_f32(2));
    return vbfdotq_f32(vdupq_n_f32(1), twos, twos)[0];
}
void add(const float *x, const float *y, float *z, int n) { """
    + LOOP
    + "}",
    "products.c",
)


def with_products(device, op, x, y, z):
    assert (device.launch(PRODUCTS, "bytes"), device.launch(PRODUCTS, "brains")) == (-47, 9)
    device.launch(PRODUCTS, "add", args=[x, y, z, z.size])


@pytest.mark.skipif(not shutil.which("qemu-aarch64"), reason="needs qemu")
def test_neon_has_i8mm_and_bf16(emulator, check):
    result = check(with_products, emulator)
    assert result.outcome == "passed", result.message


def test_without_qemu_neon_runs_all_but_those(emulator, without_qemu, check, check_add):
    assert check_add(PRODUCTS, emulator).outcome == "passed"
    result = check(with_products, emulator)
    assert result.outcome == "unsupported"
    assert "needs I8MM" in result.message
    assert "apt install qemu-user" in result.message


def test_without_qemu_the_remedy_is_named(guest, without_qemu, check_add, adder):
    result = check_add(adder(), guest)
    assert result.outcome == "unavailable"
    assert "apt install qemu-user" in result.message


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo qemu-aarch64 version 6.2.0", "needs qemu 7.2 or later"),
        ('[ "$1" = -version ] && echo qemu-aarch64 version 9.0.0', "does not start"),
    ],
)
def test_an_old_or_broken_qemu_is_unavailable(emulator, without_qemu, tmp_path, script, words):
    (tmp_path / "qemu-aarch64").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "qemu-aarch64").chmod(0o755)
    with pytest.raises(kp.Unavailable, match=words):
        device_info("simd:sve")


def test_a_host_runs_its_own_length_and_emulates_the_others(monkeypatch):
    monkeypatch.setattr(levels.platform, "machine", lambda: "aarch64")
    monkeypatch.setattr(levels, "host_features", lambda: {"asimd", "sve"})
    monkeypatch.setattr(levels, "_ask_for_length", lambda name, bits: min(bits, 256))
    selectors = ("sve128", "sve256", "sve512", "sme256", "rvv256", "sve")
    emulated = [levels.select_level(selector).emulated for selector in selectors]
    assert emulated == [False, False, True, True, True, False]
