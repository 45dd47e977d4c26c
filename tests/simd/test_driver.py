"""Mistakes in sources and adapters, threads and the choice of level."""

from pathlib import Path

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.device_impl.backends.simd import levels
from kernelproof.device_impl.backends.simd.driver import open_driver
from kernelproof.device_impl.runtime.device import Device
from kernelproof.device_impl.runtime.fences import Placement


def device_in_this_process(threads=1, folder=Path()):
    return Device(open_driver("", threads), folder, Placement(), lambda: None)


def test_the_log_names_the_users_file_and_line(target, check_add, adder):
    result = check_add(adder("z[0] = oops;", name="mine.c"), target)
    assert result.outcome == "build_failed"
    assert "mine.c:3:" in result.message
    assert "oops" in result.message


def test_a_function_that_is_nowhere_is_named(target, check_add, adder):
    result = check_add(adder("helper();", "void helper(void);"), target)
    assert result.outcome == "build_failed"
    assert "undefined symbol: helper" in result.message


@pytest.mark.parametrize(
    ("launch", "outcome", "words"),
    [
        ({"entry": "ad"}, "build_failed", "no function ad, or it is static; found: add"),
        ({"values": []}, "adapter_error", "takes 4 arguments; the adapter passes 3"),
        ({"values": [1.5]}, "adapter_error", "'int n', which takes an integer"),
        ({"values": [2**31]}, "adapter_error", "takes -2147483648..2147483647"),
        ({"values": [None]}, "adapter_error", "argument 4 of add"),
    ],
)
def test_a_launch_that_does_not_fit_the_function(check_add, adder, launch, outcome, words):
    result = check_add(adder(), "simd", **launch)
    assert result.outcome == outcome
    assert words in result.message


@pytest.mark.parametrize(
    ("entry", "fields", "words"),
    [
        ("pointed", (None,), "struct P(float * z, long n) takes 2 arguments"),
        ("pointed", (3, 3), "'float * z', which takes a tensor"),
        ("pointed", (None, 0.5), "'long n', which takes an integer"),
        ("twice", (), "twice is overloaded; name one of _Z5twice"),
    ],
)
def test_structs_and_overloads_that_do_not_fit(check, entry, fields, words):
    text = """struct P { float *z; long n; };
    long pointed(P *p) { return p->n; }
    int twice(int x) { return 2 * x; }  float twice(float x) { return 2 * x; }"""

    def add(device, op, x, y, z):
        device.launch(kp.Source(text, "p.cpp"), entry, args=[device.struct(*fields)])

    result = check(add, "simd")
    assert result.outcome == "adapter_error"
    assert words in result.message.replace("long int", "long")


def test_a_file_that_is_no_library(check_add, tmp_path):
    (tmp_path / "add.so").write_text("text")
    result = check_add(tmp_path / "add.so", "simd")
    assert result.outcome == "build_failed"
    assert "add.so is not a shared library" in result.message


def test_a_later_check_sees_an_edit_to_a_header_elsewhere(check_add, adder, tmp_path):
    source = adder("while (n--) z[n] = x[n] OP y[n];", f'#include "{tmp_path}/op.h"')
    (tmp_path / "op.h").write_text("#define OP -")
    assert check_add(source, "simd").outcome == "mismatch"
    (tmp_path / "op.h").write_text("#define OP +")
    assert check_add(source, "simd").outcome == "passed"


@pytest.mark.parametrize(("threads", "local", "used"), [(3, 1, 3), (3, 12, 2), (1, 1, 1)])
def test_ranges_use_the_threads_that_they_are_worth(threads, local, used):
    source = kp.Source("""#include <pthread.h>
    #include <unistd.h>
    void mark(unsigned long *marks, int *seen, int wanted, long begin, long end) {
        __atomic_add_fetch(seen, 1, __ATOMIC_SEQ_CST);
        for (int i = 0; i < 5000 && __atomic_load_n(seen, __ATOMIC_SEQ_CST) < wanted; i++)
            usleep(1000);
        while (begin < end) marks[begin++] = pthread_self();
    }""")
    device = device_in_this_process(threads)
    marks, seen = device.tensor(np.zeros(24, np.uint64)), device.tensor(np.int32([0]))
    device.launch(source, "mark", args=[marks, seen, used], grid=24, local=local)
    assert marks.read().all()
    assert len(set(marks.read())) == used
    calls = seen.read()[0]
    device.launches[0]()
    assert seen.read()[0] == 2 * calls


def test_a_level_that_the_host_lacks_is_unavailable(monkeypatch):
    monkeypatch.setattr(levels.platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(levels, "host_features", lambda: levels._V3)
    assert levels.select_level("").title == "AVX2"
    with pytest.raises(kp.Unavailable, match="has no AVX-512: it lacks avx512bw"):
        levels.select_level("avx512")
    monkeypatch.setattr(levels.platform, "machine", lambda: "aarch64")
    monkeypatch.setattr(levels, "host_features", lambda: {"asimd"})
    assert (
        levels.select_level("").options == levels.select_level("neon").options == ("-mcpu=native",)
    )
    with pytest.raises(kp.Unavailable, match="AVX2 needs an x86_64 host"):
        levels.select_level("avx2")


def test_structs_of_over_a_megabyte_all_stay_in_place(check, available):
    source = kp.Source("""
    void add(const float *x, const float *y, float *z, const long *a, const long *b, long last) {
        for (int i = 0; i < 21; i++) z[i] = x[i] + y[i] + (a[0] + a[last] - b[0] - b[last] - 2);
    }""")

    def add(device, op, x, y, z):
        a, b = (device.struct(first, *[0] * 70_000, 7) for first in (5, 3))
        device.launch(source, "add", args=[x, y, z, a, b, 70_001])

    result = check(add, available("simd"))
    assert result.outcome == "passed", result.message


def test_a_bool_takes_only_0_and_1(check_add, target):
    source = kp.Source("""#include <stdbool.h>
    void add(const float *x, const float *y, float *z, bool adds) {
        for (int i = 0; i < 21; i++) z[i] = adds ? x[i] + y[i] : 0;
    }""")
    outcomes = [check_add(source, target, values=[adds]).outcome for adds in (True, 1, False, 2)]
    assert outcomes == ["passed", "passed", "mismatch", "adapter_error"]
