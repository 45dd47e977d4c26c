"""Undefined symbols, and libraries that share a name."""

import shutil
import subprocess

import pytest

import kernelproof as kp

LOOP = "for (int i = 0; i < n; i++) z[i] = x[i] + y[i];"
UNDEFINED = f"""extern float t1[], t2[], spare[];
float helper(void), unused(void);
float other(int i) {{ return spare[i] + unused(); }}
__attribute__((noinline)) static float inner(int i) {{ return t2[i] + helper(); }}
void needy(float *x, float *y, float *z, int n) {{ z[0] = t1[n]; z[1] = inner(n); }}
void add(float *x, float *y, float *z, int n) {{ {LOOP} }}"""


@pytest.fixture
def sh(tmp_path):
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    return lambda line: subprocess.run(line, shell=True, cwd=tmp_path, check=True)


def test_only_the_undefined_symbols_that_a_function_uses_matter(target, check_add):
    assert check_add(kp.Source(UNDEFINED), target).outcome == "passed"
    result = check_add(kp.Source(UNDEFINED), target, "needy")
    assert result.outcome == "build_failed"
    assert "undefined symbol: t1, helper, t2" in result.message
    assert "spare" not in result.message
    assert "unused" not in result.message


def test_undefined_symbols_of_a_prebuilt_library(check_add, sh, tmp_path):
    (tmp_path / "k.c").write_text(UNDEFINED)
    sh("gcc -shared -fPIC -Wl,-z,now,-soname,libk.so k.c -o libk.so")
    assert check_add(tmp_path / "libk.so", "simd").outcome == "passed"
    result = check_add(tmp_path / "libk.so", "simd", "needy")
    assert result.outcome == "build_failed"
    assert all(name in result.message for name in ("t1", "t2", "helper"))


def test_an_undefined_symbol_that_a_constructor_uses(target, check_add, adder):
    before = "void prepare(void); __attribute__((constructor)) void first(void) { prepare(); }"
    result = check_add(adder(before=before), target)
    assert result.outcome == "build_failed"
    assert "undefined symbol: prepare" in result.message


def values_of(check, programs):
    """What each program's `get` returns when one kernel launches them all."""

    def add(device, op, x, y, z):
        print([device.launch(program, "get", returns="i4") for program in programs], end="")
        z.write(x.read() + y.read())

    return check(add, "simd")


def caller(function="value"):
    return kp.Source(f"int {function}(void); int get(void) {{ return {function}(); }}")


def library(path, value, soname="libk.so", function="value"):
    text = f"int {function}(void) {{ return {value}; }}"
    return (
        f"mkdir -p $(dirname {path}); "
        f"echo '{text}' | gcc -w -shared -fPIC -xc - -Wl,-soname,{soname} -o {path}"
    )


def test_one_kernel_with_libraries_of_one_soname(check, sh, tmp_path):
    for value in (1, 2, 3):
        sh(library(f"{value}/libk.so", value))
    programs = [[caller(), tmp_path / f"{value}/libk.so"] for value in (1, 2, 3, 1)]
    result = values_of(check, programs)
    assert result.printed == "[1, 2, 3, 1]", result.message


def test_a_library_or_a_function_named_as_one_that_is_loaded(check, sh, tmp_path):
    sh(library("a/libffi.so.8", 1, "libffi.so.8"))  # that of ctypes
    sh(library("b/libk.so", 2, function="getpid"))
    programs = [[caller(), tmp_path / "a/libffi.so.8"], [caller("getpid"), tmp_path / "b/libk.so"]]
    result = values_of(check, programs)
    assert result.printed == "[1, 2]", result.message


def test_two_libraries_with_one_inline_function(check, sh, tmp_path):
    (tmp_path / "k.cpp").write_text(
        "inline int &kept() { static int n = N; return n; }\n"
        'extern "C" int get() { return kept(); }'
    )
    sh("for n in 1 2; do g++ -shared -fPIC -DN=$n k.cpp -o $n.so; done")
    result = values_of(check, [tmp_path / "1.so", tmp_path / "2.so"])
    assert result.printed == "[1, 2]", result.message


def test_a_library_that_calls_back_into_each_program(check, sh, tmp_path):
    sh("echo 'int back(); int value() { return back(); }' | gcc -shared -fPIC -xc - -o libk.so")
    backs = [kp.Source(f"int back(void) {{ return {value}; }}") for value in (1, 2)]
    result = values_of(check, [[caller(), back, tmp_path / "libk.so"] for back in backs])
    assert result.printed == "[1, 2]", result.message


def test_a_soname_that_stands_for_another_file_is_an_error(check, sh, tmp_path):
    sh(library("libk.so", 1))
    sh(library("libk_new.so", 2))
    result = values_of(check, [[caller(), tmp_path / "libk_new.so"]])
    assert result.outcome == "build_failed"
    assert "libk_new.so is not what the loader finds under its SONAME" in result.message
