"""A build is of the files as they are now, and the cache is never the kernel's fault."""

import os

import pytest

import kernelproof as kp

KERNEL = """#include <ops/operator.h>
kernel void add(global const float *x, global const float *y, global float *z, int n) {
    int i = get_global_id(0);
    if (i < n) z[i] = x[i] OPERATOR y[i];
}
"""
ADAPTER = """import kernelproof as kp

@kp.kernel(kp.Elementwise, backend="opencl", when={"kind": "add"}, broadcast=False)
def add(device, op, x, y, z):
    device.launch("add.cl", "add", args=[x, y, z, z.size], grid=z.size, includes=["a", "b"])
"""
COMMAND = "kernelproof check add.py --dataset one.toml -n 0 --report report"


def write_operator(folder, operator):
    (folder / "ops").mkdir(parents=True, exist_ok=True)
    (folder / "ops" / "operator.h").write_text(f"#pragma once\n#define OPERATOR {operator}\n")


@pytest.fixture
def project(tmp_path):
    write_operator(tmp_path / "b", "+")
    (tmp_path / "add.cl").write_text(KERNEL)
    (tmp_path / "add.py").write_text(ADAPTER)
    (tmp_path / "one.toml").write_text('[[cases]]\nop="elementwise"\nkind="add"\nshape="9+9"\n')
    return tmp_path


@pytest.mark.parametrize("include", ["<ops/operator.h>", "TEXT(ops/operator.h)"])
def test_a_header_that_appears_earlier_on_the_path(check_add, project, include):
    text = "#define TEXT(name) #name\n" + KERNEL.replace("<ops/operator.h>", include)
    launch = {"source": kp.Source(text), "includes": [project / "a", project / "b"]}
    assert check_add(**launch).outcome == "passed"
    write_operator(project / "a", "-")
    assert check_add(**launch).outcome == "mismatch"


def test_an_edit_during_a_build_leaves_nothing_wrong_in_the_cache(check, check_add, project):
    header = project / "b" / "ops" / "operator.h"
    launch = {"source": project / "add.cl", "includes": [project / "b"]}

    def mended_meanwhile(device, op, x, y, z):
        import pyopencl

        def build(program, options, original=pyopencl.Program.build):
            header.write_text("#define OPERATOR +\n")
            return original(program, options)

        pyopencl.Program.build = build
        device.launch(entry="add", args=[x, y, z, z.size], grid=24, **launch)

    write_operator(project / "b", "-")
    check(mended_meanwhile)
    write_operator(project / "b", "-")
    assert check_add(**launch).outcome == "mismatch"


def test_a_damaged_cache_is_rebuilt(opencl, check_add, adder, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELPROOF_CACHE", str(tmp_path))
    assert check_add(adder()).outcome == "passed"
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert files
    for file in files:
        data = file.read_bytes()
        third = len(data) // 3
        file.write_bytes(data[:third] + b"\xff" * third + data[2 * third :])
    assert check_add(adder()).outcome == "passed"


def test_a_second_worker_compiles_nothing(available, check_add, adder, tmp_path, monkeypatch):
    embedded = available("opencl:embedded")
    monkeypatch.setenv("KERNELPROOF_CACHE", str(tmp_path))
    stamps = []
    for _ in range(2):
        assert check_add(adder(), backend=embedded).outcome == "passed"
        stamps.append({file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.zip")})
    assert stamps[0]
    assert stamps[0] == stamps[1]


def test_a_disk_without_room_stops_the_run(available, shell, project):
    available("opencl:embedded")
    command = f"ulimit -f 1000; KERNELPROOF_CACHE=cache {COMMAND} --backend opencl:embedded"
    done = shell(command, project)
    assert done.returncode == 2, done.stdout
    assert "KERNELPROOF_CACHE" in done.stdout


def test_the_files_of_a_failed_build_are_recorded(opencl, shell, project):
    write_operator(project / "b", "?")
    assert "build_failed" in shell(COMMAND, project).stdout
    recorded = (project / "report" / "run.json").read_text()
    assert "add.cl" in recorded
    assert "operator.h" in recorded


def test_the_compilers_count_of_warnings_is_not_the_kernels_output(check_add, adder, tmp_path):
    before = f"#warning unique to {tmp_path.name} {os.getpid()}\n"
    result = check_add(adder("if (i < n) z[i] = x[i] - y[i];", before=before))
    assert (result.outcome, result.printed) == ("mismatch", "")
