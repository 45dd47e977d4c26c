"""Mistakes and limits get a message that names them, and never blame the shader's results."""

import ctypes
from pathlib import Path

import pytest

import kernelproof as kp
from kernelproof.device_impl.backends.gles.driver import open_driver
from kernelproof.device_impl.runtime.client import Worker

INSTALL = "apt-get install libegl1 libegl-mesa0 libgles2 libgl1-mesa-dri"


def test_missing_libraries_name_the_install_line(monkeypatch):
    def missing(name):
        raise OSError(name)

    monkeypatch.setattr(ctypes, "CDLL", missing)
    monkeypatch.setenv("LP_NUM_THREADS", "1")
    with pytest.raises(kp.Unavailable, match=INSTALL):
        open_driver("", 1)


def test_libraries_without_a_driver_name_the_install_line(monkeypatch, tmp_path):
    monkeypatch.setenv("__EGL_VENDOR_LIBRARY_FILENAMES", str(tmp_path / "none.json"))
    with pytest.raises(kp.Unavailable, match=INSTALL):
        _ = Worker("gles", 1).info


def test_an_unknown_device_lists_the_known_ones(gles):
    with pytest.raises(kp.Unavailable, match="no OpenGL ES device matches 'abacus'") as raised:
        _ = Worker("gles:abacus", 1).info
    assert gles.name in str(raised.value)


def test_the_context_is_opengl_es(gles):
    assert gles.version.startswith("OpenGL ES 3.")


def test_the_log_names_the_included_file_until_it_is_mended(adder, check_add, tmp_path):
    header = tmp_path / "header.glsl"
    header.write_text("/* two\nlines */\nuniform int n;\nfloat f() { return undeclared; }\n")
    source = adder(declarations='#include "header.glsl"')
    first = check_add(source, includes=[tmp_path], defines={"A": 1})
    assert first.outcome == "build_failed"
    assert f"{header}:4" in first.message
    assert "undeclared" in first.message
    header.write_text("uniform int n;\n")
    assert check_add(source, includes=[tmp_path], defines={"A": 1}).outcome == "passed"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('#version 310 es\n#include "lost.glsl"\n', "lost.glsl"),
        ("#version 310 es\nlayout(local_size_x = 1) in;\nvoid start() {}\n", "broken.comp: "),
        ("#version 310 es\nvoid main() {\n", "broken.comp:"),
        ("", "broken.comp"),
    ],
)
def test_source_that_does_not_build(check_add, text, message):
    result = check_add(kp.Source(text, "broken.comp"))
    assert result.outcome == "build_failed"
    assert message in result.message


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        ({"values": []}, "uniforms: 1 (int n). The adapter passes 3 tensor(s)"),
        ({"values": [21, None]}, "storage blocks: 3 (x, y, z)"),
        ({"values": [21.0]}, "argument 4 of add.comp is 'int n', which takes an integer"),
        ({"values": [2**31]}, "-2147483648..2147483647"),
        ({"local": 4}, "local is (4, 1, 1), but add.comp declares (8, 1, 1)"),
        ({"grid": None}, "needs a grid"),
        ({"grid": (1, 1, 1, 1)}, "one to three extents"),
        ({"entry": "add"}, "starts at main"),
    ],
)
def test_adapter_mistake(adder, check_add, launch, message):
    result = check_add(adder(), **launch)
    assert result.outcome == "adapter_error"
    assert message in result.message


def test_a_texture_is_refused(adder, check_add):
    result = check_add(adder(declarations="uniform int n; uniform highp sampler2D image;"))
    assert result.outcome == "adapter_error"
    assert "sampler2D image" in result.message


def test_too_many_work_groups(adder, check_add):
    result = check_add(adder(), grid=(8, 2**31))
    assert result.outcome == "unsupported"
    assert "work groups" in result.message


def test_too_large_a_work_group(check_add):
    result = check_add(kp.Source("layout(local_size_x = 512, local_size_y = 512) in;"))
    assert result.outcome == "unsupported"
    assert "(512, 512, 1)" in result.message


@pytest.mark.parametrize("size_argument", [1, 2**31])
def test_too_large_a_buffer(llvmpipe, adder, check, size_argument):
    """The size of a huge tensor does not fit an int either, which is not the adapter's fault."""
    source = adder()

    def add(device, op, x, y, z):
        large = device.scratch(2**25 + 1, "F32")
        device.launch(source, args=[x, y, large, size_argument], grid=1)

    result = check(add)
    assert result.outcome == "unsupported"
    assert "at most 134,217,728" in result.message


def test_a_long_loop_runs_to_its_end(adder, check_add):
    body = """
        uint state = 1u;
        for (int pass = 0; pass < passes; ++pass) state = state * 3u + 1u;
        if (i < 21 && state == expected) z[i] = x[i] + y[i];
    """
    passes = 1_000_000
    expected = (pow(3, passes + 1, 2**33) - 1) // 2
    result = check_add(
        adder(body, "uniform int passes; uniform uint expected;"), [passes, expected]
    )
    assert result.outcome == "passed", result.message


def test_an_endless_loop_times_out(llvmpipe, adder):
    loop = "for (int k = 0; k < n; k += n / 100) z[k] = x[k] + y[k];"
    source = adder(f"if (i < n) z[i] = x[i] + y[i]; if (i == 0) {loop}")

    @kp.kernel(kp.Elementwise, backend="gles")
    def add(device, op, x, y, z):
        device.launch(source, args=[x, y, z, z.size], grid=z.size)

    (result,) = kp.check(add, cases=["elementwise shape=1+1 dtype=F32 kind=add"], timeout=1)
    assert result.outcome == "timed_out"


def test_a_cap_that_cannot_be_raised_is_not_blamed_on_the_shader(
    llvmpipe, adder, check_add, tmp_path, monkeypatch
):
    (tmp_path / "ziglang.py").touch()  # hides the compiler
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("KERNELPROOF_CACHE", str(tmp_path / "cache"))
    body = "int k = 0; while (k < passes) ++k; if (i < 21 && k == passes) z[i] = x[i] + y[i];"
    result = check_add(adder(body, "uniform int passes;"), [70_000])
    assert result.outcome == "unsupported"
    assert "65,535" in result.message


FP16 = "#extension GL_EXT_shader_explicit_arithmetic_types_float16"


@pytest.mark.parametrize(
    ("request_line", "body", "outcome", "words"),
    [
        (f"{FP16} : require", "f16vec2 h = f16vec2(1.0hf);", "unsupported", "types_float16"),
        (f"{FP16} : enable", "float16_t h = float16_t(x[0]);", "unsupported", "NVIDIA"),
        ("#extension GL_ARM_other : require", "other();", "unsupported", "GL_ARM_other"),
        (f"{FP16} : require", "float16_t h = ;", "build_failed", "syntax error"),
        (f"{FP16} : enable", "undeclared = 1;", "build_failed", "undeclared"),
        ("", "float16_t h;", "build_failed", "add.comp:"),
    ],
)
def test_a_missing_extension(llvmpipe, adder, check_add, request_line, body, outcome, words):
    text = adder(body).text.replace("310 es", f"310 es\n{request_line}")
    result = check_add(kp.Source(text, "add.comp"))
    assert (result.outcome, result.skip) == (outcome, None)
    assert words in result.message


def test_too_much_shared_memory(adder, check_add):
    body = "tile[i] = x[0]; barrier(); z[0] = tile[n];"
    result = check_add(adder(body, "uniform int n; shared float tile[65536];"))
    assert (result.outcome, result.skip) == ("unsupported", None)
    assert "shared" in result.message.lower()


@pytest.mark.parametrize(("local", "outcome"), [(2048, "unsupported"), (2**20, "adapter_error")])
def test_a_work_group_from_the_adapter_past_the_limit(llvmpipe, check_add, local, outcome):
    result = check_add(kp.Source("void main() {}"), local=local)
    assert (result.outcome, result.skip) == (outcome, None)


def test_a_damaged_cache_is_rebuilt(adder, check_add, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELPROOF_CACHE", str(tmp_path))
    assert check_add(adder()).outcome == "passed"
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        data = file.read_bytes()
        file.unlink()  # a worker may still have it mapped
        file.write_bytes(data[: len(data) // 2].ljust(len(data), b"\xff"))
    assert check_add(adder()).outcome == "passed"


def test_the_log_keeps_its_lines_when_macros_paste_tokens(check_add):
    text = """#version 310 es
        #define PASTED(a, b) \\
            a##b
        layout(local_size_x = 1) in;
        void main() {
            int PASTED(fir,
                       st) = 1;
            first = PASTED(sec, ond);
        }"""
    result = check_add(kp.Source(text, "pasted.comp"))
    assert result.outcome == "build_failed"
    assert "pasted.comp:8" in result.message
    assert "second" in result.message
