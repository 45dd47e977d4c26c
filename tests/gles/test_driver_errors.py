"""Mistakes and limits get a message that names them, and never blame the shader's results."""

import ctypes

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


def test_too_large_a_buffer(llvmpipe, adder, check):
    source = adder()

    def add(device, op, x, y, z):
        device.launch(source, args=[x, y, device.scratch(2**25 + 1, "F32"), 1], grid=1)

    result = check(add)
    assert result.outcome == "unsupported"
    assert "at most 134,217,728" in result.message


@pytest.mark.parametrize(("passes", "outcome"), [(70_000, "unsupported"), (60_000, "passed")])
def test_a_right_shader_is_not_blamed_for_the_loop_cap(llvmpipe, adder, check_add, passes, outcome):
    body = """
        int pass = 0;
        while (pass < passes) ++pass;
        if (i < 21 && pass == passes) z[i] = x[i] + y[i];
    """
    result = check_add(adder(body, "uniform int passes;"), [passes])
    assert result.outcome == outcome
    assert ("65,535" in result.message) == (outcome == "unsupported")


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
