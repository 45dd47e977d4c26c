import shutil
import subprocess
from pathlib import Path

import pytest

import kernelproof as kp

CASE = "elementwise shape=9+9 dtype=F32 kind=add"


@pytest.fixture
def folder(tmp_path, monkeypatch, available):
    """The working folder, with `add.c` in it, whose operator is the macro OP of `op.h`."""
    available("simd")
    monkeypatch.chdir(tmp_path)
    Path("add.c").write_text(
        "#ifndef OP\n#include <op.h>\n#endif\n"
        "void NAME(float *x, float *y, float *z, int n) { while (n--) z[n] = x[n] OP y[n]; }\n"
    )
    Path("op.h").write_text("#define OP +\n")
    return tmp_path


@pytest.fixture
def sh(folder):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    return lambda line: subprocess.run(line, shell=True, check=True)


@pytest.fixture
def check(folder):
    """Checks the function `add` of some sources. {} in an option stands for their folder."""

    def check(*sources, options="", includes=(".",)):
        launch = {
            "source": [folder / source for source in sources or ["add.c"]],
            "includes": [folder / include for include in includes],
            "options": ["-DNAME=add", *options.replace("{}", str(folder)).split()],
        }

        @kp.kernel(kp.Elementwise, backend="simd")
        def add(device, op, x, y, z):
            device.launch(entry="add", args=[x, y, z, z.size], **launch)

        (result,) = kp.check(add, cases=[CASE])
        return result

    return check


@pytest.fixture
def use_compiler(sh, folder, monkeypatch):
    """Makes CC a script with this text."""

    def use_compiler(text):
        Path("cc").write_text(f"#!/bin/sh\n{text}\n".replace("{}", str(folder)))
        Path("cc").chmod(0o755)
        monkeypatch.setenv("CC", str(folder / "cc"))

    return use_compiler
