"""Results of earlier code, or of an earlier run, never stand in for new ones."""

import shlex
import signal
import subprocess

import pytest

USES_FILES = """
import ctypes
import subprocess

def adapter(device, op, x, out):
    import late
    ctypes.CDLL("./libouter.so")
    subprocess.run(["cat", "tool.txt"], capture_output=True)
    text = Path("body.txt").read_text()
    device.launch(["k.c", kp.Source(text)], "twice", args=[x, out, x.size])

kp.kernel(Double, backend="simd", name="uses_files")(adapter)
"""
TWICE = '#include "k.h"\nvoid twice(float *x, float *y, int n) { while (n--) y[n] = TWO * x[n]; }'
REMEMBERS = """
factors = {}

@kp.kernel(Double, backend="numpy")
def remembers(device, op, x, out):
    if x.size == 4:
        factors["plan"] = 3
    out.array[...] = (factors.get("plan", 2) if x.size > 9 else 2) * x.array
"""


def test_run_knows_every_file_that_its_kernel_used(project):
    project.write("kernels.py", project.read("kernels.py") + USES_FILES)
    files = {"k.c": TWICE, "k.h": "#define TWO 2", "late.py": "", "tool.txt": "", "body.txt": ""}
    for name, text in files.items():
        project.write(name, text)
    build = "gcc -shared -xc /dev/null -o"
    links = "-Wl,--no-as-needed,-rpath,$PWD -L. -linner"
    line = f"{build} libinner.so && {build} libouter.so {links}"
    subprocess.run(line, shell=True, cwd=project.folder, check=True)
    assert project.check("--kernel=uses_files", "--report=out")[0] == 0
    assert set(project.info()["sources"]) == {
        *files,
        "kernels.py",
        "cases.csv",
        "libinner.so",
        "libouter.so",
    }

    project.write("k.h", "#define TWO 3")
    (project.folder / "late.py").unlink()
    status, output = project.check("--report=out", "--resume")
    assert status == 2
    assert "late.py, k.h has changed" in output
    assert project.info()["status"] == "passed"


SHADOWED = {
    "simd": ("k.c", "void twice(const float *x, float *y, int n) { LOOP; }", ""),
    "opencl": (
        "k.cl",
        "kernel void twice(global const float *x, global float *y, int n) { LOOP; }",
        ", grid=1",
    ),
}


@pytest.mark.parametrize("backend", SHADOWED)
def test_resume_sees_a_header_that_has_come_to_shadow_another(project, backend, available):
    name, source, grid = SHADOWED[available(backend)]
    launch = f'"{name}", "twice", args=[x, out, x.size], includes=["first", "second"]{grid}'
    adapter = f"def twice(device, op, x, out):\n    device.launch({launch})\n"
    declared = f'@kp.kernel(Double, backend="{backend}")\n{adapter}'
    project.write("kernels.py", project.read("kernels.py").split("@kp.kernel")[0] + declared)
    project.write(name, f'#include "k.h"\n{source}\n')
    project.write("first/other.h")
    project.write("second/k.h", "#define LOOP for (int i = 0; i < n; i++) y[i] = 2 * x[i]\n")
    assert project.check("--report=out")[0] == 0
    project.write("first/k.h", "#define LOOP\n")
    status, output = project.check("--report=out", "--resume")
    assert status == 2
    assert "first/k.h has changed" in output


def assert_red(project, place):
    assert "<h1>Incomplete" in project.read(f"{place}/index.html")
    assert "<error " in project.read(f"{place}/junit.xml")
    for condition in ("failure", "regression"):
        arguments = ("report", place, f"--fail-on={condition}", "--baseline=before")
        assert project.run("kernelproof", *arguments)[0] == 1


@pytest.mark.parametrize("option", ["report", "history"])
def test_run_that_cannot_import_its_kernels_leaves_a_red_report(project, option):
    assert project.check(f"--{option}=out")[0] == project.check("--report=before")[0] == 0
    project.write("kernels.py", "import no_such_module")
    assert project.check(f"--{option}=out")[0] == 2
    assert_red(project, "out")


def test_pytest_that_cannot_import_its_conftest_leaves_a_red_report(project):
    assert project.check("--report=out")[0] == project.check("--report=before")[0] == 0
    project.write("conftest.py", "import no_such_module")
    assert project.pytest("--kp-report=out")[0] != 0
    assert_red(project, "out")


def test_run_claims_its_folder_before_it_loads_anything_heavy(project):
    assert project.check("--history=out")[0] == project.check("--report=before")[0] == 0
    project.write("slow/numpy.py", "import os\nos.kill(os.getpid(), 9)")
    path = project.environment["PYTHONPATH"]
    project.environment["PYTHONPATH"] = f"{project.folder / 'slow'}:{path}"
    assert project.check("--history=out")[0] == -signal.SIGKILL
    project.environment["PYTHONPATH"] = path
    assert_red(project, "out")


def test_failure_that_needs_earlier_calls_says_so_and_replays_them(project):
    project.write("kernels.py", project.read("kernels.py") + REMEMBERS)
    status, output = project.check("--kernel=remembers")
    assert status == 1
    assert output.count("FAILED remembers on numpy: 3 mismatch") == 1
    assert "fails only after earlier calls" in output
    replay = shlex.split(output.partition("replay: ")[2].partition("\n")[0])
    assert replay[-2:] == ["--after", "double shape=4 dtype=F32"]
    assert project.run(*replay)[0] == 1
    assert project.run(*replay[:-2])[0] == 0


def test_refused_command_line_leaves_a_red_report(project):
    assert project.check("--history=out")[0] == project.check("--report=before")[0] == 0
    assert project.check("--history", "out", "--seed=")[0] == 2
    assert_red(project, "out")
