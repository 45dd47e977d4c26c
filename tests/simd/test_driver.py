"""Mistakes in sources and adapters, the cache, threads and the choice of level and compiler."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.device_impl.backends.simd import compilers, levels
from kernelproof.device_impl.backends.simd.building import built
from kernelproof.device_impl.backends.simd.driver import open_driver
from kernelproof.device_impl.runtime.device import Device
from kernelproof.device_impl.runtime.driver import BuildError
from kernelproof.device_impl.runtime.fences import Placement
from kernelproof.device_impl.runtime.launch import program_of


def device_in_this_process(threads=1, folder=Path()):
    return Device(open_driver("", threads), folder, Placement(), lambda: None)


@pytest.fixture
def compiles(monkeypatch, tmp_path):
    """The sources that get compiled from here on. A fresh folder makes a fresh cache entry."""
    compiler = type(compilers.compiler_for(levels.select_level("")))
    compile, seen = compiler.compile, []

    def counted(self, folder, source, options):
        seen.append(source)
        compile(self, folder, source, options)

    monkeypatch.setattr(compiler, "compile", counted)
    return seen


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
        ("gives", (), "returns a struct P"),
        ("joined", (), "takes a U, which needs a wrapper"),
    ],
)
def test_structs_and_overloads_that_do_not_fit(check, entry, fields, words):
    text = """struct P { float *z; long n; };  union U { int i; float f; };
    long pointed(P *p) { return p->n; }  P gives(P *p) { return *p; }
    int joined(U u) { return u.i; }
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


def test_the_cache_follows_headers_and_builds_once(tmp_path, compiles):
    for name in ("early", "late"):
        (tmp_path / name).mkdir()
    (tmp_path / "k.c").write_text("#include <value.h>\nint get(void) { return VALUE; }")

    def value():
        device = device_in_this_process(folder=tmp_path)
        return device.launch("k.c", "get", includes=["early", "late"])

    (tmp_path / "late/value.h").write_text("#define VALUE 1")
    assert (value(), value(), len(compiles)) == (1, 1, 1)
    (tmp_path / "late/value.h").write_text("#define VALUE 2")
    assert value() == 2
    (tmp_path / "early/value.h").write_text("#define VALUE 3")
    assert value() == 3


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_the_cache_follows_a_static_library(tmp_path):
    (tmp_path / "k.c").write_text("int value(void);\nint get(void) { return value(); }")
    for value in (1, 2):
        (tmp_path / "value.c").write_text(f"int value(void) {{ return {value}; }}")
        archive = "gcc -c -fPIC value.c && ar r libvalue.a value.o"
        subprocess.run(archive, shell=True, cwd=tmp_path, check=True)
        device = device_in_this_process(folder=tmp_path)
        assert device.launch("k.c", "get", options=[f"-L{tmp_path}", "-lvalue"]) == value


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_the_cache_follows_the_flags_in_cc(monkeypatch):
    for value in (1, 2):
        monkeypatch.setenv("CC", f"gcc -DVALUE={value}")
        source = kp.Source("int get(void) { return VALUE; }")
        assert device_in_this_process().launch(source, "get") == value


def test_builders_at_the_same_time_share_one_build(tmp_path, compiles):
    (tmp_path / "k.c").write_text("int get(void) { return 1; }")
    compiler = compilers.compiler_for(levels.select_level(""))
    program = program_of(tmp_path, "k.c", None, (), ())
    with ThreadPoolExecutor(4) as pool:
        libraries = {path for path, _ in pool.map(built, [compiler] * 4, [program] * 4)}
    assert (len(libraries), len(compiles)) == (1, 1)


def test_a_failed_build_is_not_repeated(compiles):
    device = device_in_this_process()
    for _ in range(2):
        with pytest.raises(BuildError, match="source:1:"):
            device.launch(kp.Source("nonsense;;;{"), "get")
    assert len(compiles) == 1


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


def test_a_compiler_that_is_missing_is_unavailable(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(kp.Unavailable, match="CC=no-such-compiler does not run"):
        open_driver("", 1)
    monkeypatch.delenv("CC")
    monkeypatch.setattr(compilers.importlib.util, "find_spec", lambda name: None)
    with pytest.raises(kp.Unavailable, match="pip install ziglang or set CC"):
        open_driver("", 1)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_cc_needs_no_zig(monkeypatch):
    monkeypatch.setenv("CC", "gcc -std=gnu11")
    monkeypatch.setattr(compilers.importlib.util, "find_spec", lambda name: None)
    device = device_in_this_process()
    assert device.info.version.startswith("gcc")
    assert device.launch(kp.Source("int get(void) { return __GNUC__; }"), "get") > 4  # clang says 4
