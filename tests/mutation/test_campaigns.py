import json
import os
import signal
import subprocess
import sys
import time

import pytest

from kernelproof.validation.report.figures import read_figures

HEADER = b"""\
\xef\xbb\xbf// Gr\xf6\xdfe\r
static float sum(float a, float b) { return a + b; }\r
static float unused(float a) { return -a; }\r
"""
C_SOURCE = """\
#include <assert.h>
#include "../parts/sum.h"
enum { UNUSED = 0 };
void add(const float *x, const float *y, float *out, int n) {
    assert(out);
    volatile int i = n;
    while (i) {
        i--;
        out[i] = sum(x[i], y[i]);
    }
    if (n / 4000) *out = n;
}
"""
TWO_PATHS = """\
void add(const float *x, const float *y, float *out, int n) {
    volatile int large = 0;
    large = n > 9000;
    for (int i = 0; i < n; i++)
        if (large)
            out[i] = x[i] + y[i];
        else
            out[i] = y[i] + x[i];
}
"""
OPENCL_SOURCE = """\
enum { UNUSED = 0 };
kernel void add(global float *x, global float *y, global float *out, int n) {
    size_t i = get_global_id(AXIS);
    if (get_global_id(0) < n) out[i] = x[i] + y[i];
}
"""
ADAPTER = """\
import kernelproof as kp

@kp.kernel(kp.Elementwise, backend={backend!r}, when={{"kind": "add"}}, broadcast=False)
def add(device, op, x, y, out):
    args = [x, y, out, out.size]
    device.launch({source}, "add", args=args, grid=out.size, local=4, defines={{"AXIS": 0}})
"""
MUTATE = "KERNELPROOF_CACHE=cache kernelproof mutate k/add.py -n 1 --json mutation.json --dataset"


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my pröject"
    files = {
        "parts/sum.h": HEADER,
        "k/add.c": C_SOURCE.encode(),
        "k/add.py": ADAPTER.format(backend="simd", source='"add.c"').encode(),
        "short.csv": b"op,kind,shape\nelementwise,add,5+5\n",
        "long.csv": b"op,kind,shape\nelementwise,add,3999+3999\n",
    }
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents)
    return folder


def results(folder):
    return json.loads((folder / "mutation.json").read_text())


def added_lines(mutants):
    return {mutant["diff"].split("\n+")[1].strip(): mutant for mutant in mutants}


def test_c_kernel_with_a_header(shell, project):
    run = shell(f"{MUTATE} short.csv", project)
    assert run.returncode == 0, run.stdout
    found = results(project)
    kills = added_lines(found["kills"])
    assert kills["static float sum(float a, float b) { return a - b; }"]["file"] == "parts/sum.h"
    assert {kill["line"]: kill["outcome"] for kill in found["kills"]}[8] == "timed_out"
    assert "if (n / 3999) *out = n;" in added_lines(found["survivors"])
    assert "k/add.c:11: survived (off by one)" in run.stdout
    assert (found["same_code"], found["never_built"], found["finished"]) == (1, 1, True)
    assert (project / "parts/sum.h").read_bytes() == HEADER
    assert (project / "k/add.c").read_text() == C_SOURCE
    assert not list((project / "cache").rglob("*.so"))
    figures = read_figures([project])
    assert (figures.killed, len(figures.survivors)) == (found["killed"], found["survived"])

    assert shell(f"{MUTATE} long.csv --retry mutation.json", project).returncode == 0
    again = results(project)
    assert again["candidates"] == found["survived"]
    assert set(added_lines(again["kills"])) == {"if (n / 3999) *out = n;"}


@pytest.mark.slow
def test_a_mutant_that_turns_a_path_off_hides_no_fault_in_that_path(shell, project):
    (project / "k/add.c").write_text(TWO_PATHS)
    with (project / "short.csv").open("a") as cases:
        cases.write("elementwise,add,9999+9999\n")
    turning_off = "-    large = n > 9000;\n+    {}"
    fault = "-            out[i] = x[i] + y[i];\n+            out[i] = x[i] - y[i];"
    pair = [{"file": "k/add.c", "diff": diff} for diff in (turning_off, fault)]
    (project / "pair.json").write_text(json.dumps({"format": 1, "survivors": pair}))
    run = shell(f"{MUTATE} short.csv --retry pair.json", project)
    assert run.returncode == 0, run.stdout
    found = results(project)
    assert [mutant["diff"] for mutant in found["survivors"]] == [turning_off]
    assert [mutant["diff"] for mutant in found["kills"]] == [fault]


@pytest.mark.slow
def test_opencl_kernel_given_as_text(shell, project):
    source = f"kp.Source({OPENCL_SOURCE!r}, 'inline.cl')"
    (project / "k/add.py").write_text(ADAPTER.format(backend="opencl:cpu", source=source))
    run = shell(f"{MUTATE} short.csv", project)
    assert run.returncode == 0, run.stdout
    found = results(project)
    assert (found["killed"], found["survived"], found["same_code"]) == (6, 0, 1)
    assert {(kill["file"], kill["line"]) for kill in found["kills"]} == {("inline.cl", 4)}


def test_a_kernel_that_fails_unmutated_gets_no_score(shell, project):
    (project / "parts/sum.h").write_bytes(HEADER.replace(b"a + b", b"a * b"))
    run = shell(f"{MUTATE} short.csv", project)
    assert run.returncode == 1
    assert "add fails unmutated" in run.stdout
    assert "kernelproof replay" in run.stdout
    assert not results(project)["killed"]


def test_an_interrupted_run_keeps_its_results_and_leaves_no_copies(project, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    command = [sys.executable, "-m", "kernelproof", *MUTATE.split()[2:], "short.csv"]
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(command, cwd=project, env=environment, stdout=subprocess.PIPE) as run:
        while run.poll() is None:
            time.sleep(0.05)
            if (project / "mutation.json").exists() and results(project)["killed"]:
                run.send_signal(signal.SIGINT)
                break
        assert b"interrupted" in run.communicate()[0]
    assert run.returncode == 1
    assert results(project)["killed"]
    assert not results(project)["finished"]
    assert not list(scratch.glob("kernelproof-*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("--backend gles", "only OpenCL and C"), ("--retry short.csv", "cannot read short.csv")],
)
def test_bad_input_is_named(shell, project, arguments, message):
    run = shell(f"kernelproof mutate {arguments}", project)
    assert run.returncode == 2
    assert message in run.stdout
