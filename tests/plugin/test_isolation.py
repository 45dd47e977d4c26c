"""Kernels reach neither one another nor the judge."""

import os
import signal
import subprocess

import pytest

OP = """
import kernelproof as kp


class Double(kp.Op):
    def outputs(self, x):
        return x


kp.define_op(Double, reference=lambda calc, op, x, out: calc.add(x, x), cases=kp.axis("shape", "3"))
declare = kp.kernel(Double, backend="numpy")
"""
USES_SIBLING = """
import impl
from op import declare

@declare
def {name}(device, op, x, out):
    out.array[...] = impl.FACTOR * x.array
"""
RIGHT = """
@declare
def right(device, op, x, out):
    with np.errstate(all="ignore"):
        out.array[...] = x.array + x.array
"""
HEAD = """
import ctypes, os, threading, time, warnings
import numpy as np
from op import declare
"""
FLUSH = "ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libflush.so'))"
FLUSH_SOURCE = """
__attribute__((constructor)) static void flush(void) {
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#else
    __asm__ volatile("msr fpcr, %0" ::"r"(1ul << 24));
#endif
}
"""


@pytest.fixture
def outcomes(project):
    """Checks some files, and gives each kernel's outcomes."""
    project.write("op.py", OP)
    project.write("cases.csv", "op,shape,values\ndouble,9,subnormal\ndouble,8,extremes\ndouble,7,")
    project.environment["PYTHONPATH"] += f"{os.pathsep}{project.folder}"

    def check(*arguments):
        project.finish(
            project.start("kernelproof", "check", *arguments, "--dataset=cases.csv", "--report=out")
        )
        found = {}
        for result in project.results():
            found.setdefault(result["kernel"], set()).add(result["outcome"])
        return found

    return check


def library(project, name, source, *options):
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", name, *options]
    subprocess.run(command, input=source.encode(), cwd=project.folder, check=True)


def test_each_file_gets_its_own_sibling_before_any_other_of_that_name(project, outcomes):
    project.write("impl.py", "FACTOR = 2")
    for name, factor in (("old", 2), ("new", 3)):
        project.write(f"{name}/impl.py", f"FACTOR = {factor}")
        project.write(f"{name}/adapter.py", USES_SIBLING.format(name=name))
    assert outcomes("old/adapter.py", "new/adapter.py") == {"old": {"passed"}, "new": {"mismatch"}}


def test_kernels_of_siblings_with_one_name_are_all_checked(project, outcomes):
    for name, factor in (("old", 2), ("new", 3)):
        body = USES_SIBLING.format(name=name).replace("import impl", "")
        project.write(f"{name}/impl.py", body.replace("impl.FACTOR", str(factor)))
        project.write(f"{name}/adapter.py", "from impl import *")
    assert outcomes("old/adapter.py", "new/adapter.py") == {"old": {"passed"}, "new": {"mismatch"}}


def test_libraries_with_one_soname_are_told_apart(project, outcomes):
    text = HEAD
    for name, factor in (("old", 2), ("new", 3)):
        library(
            project, f"{name}.so", f"int factor(void) {{ return {factor}; }}", "-Wl,-soname,k.so"
        )
        library(project, f"wraps_{name}.so", "int factor(void); int f(void) { return factor(); }",
                "-xnone", f"{name}.so")  # fmt: skip
        text += f"""
@declare
def {name}(device, op, x, out):
    ctypes.CDLL("./{name}.so")
    out.array[...] = ctypes.CDLL("./wraps_{name}.so").f() * x.array
"""
    project.write("k.py", text)
    assert outcomes("k.py") == {"old": {"passed"}, "new": {"mismatch"}}


def test_what_a_file_sets_for_its_process_does_not_change_the_judge(project, outcomes):
    library(project, "libflush.so", FLUSH_SOURCE)
    settings = f"{FLUSH}\nnp.seterr(all='raise')\nwarnings.simplefilter('error')\nos.chdir('/')\n"
    project.write("flushing.py", HEAD + settings + RIGHT.replace("right", "flushing"))
    project.write("right.py", HEAD + RIGHT)
    found = outcomes("flushing.py", "right.py")
    assert found == {"flushing": {"passed", "mismatch"}, "right": {"passed"}}


def test_what_a_test_sets_for_its_process_does_not_change_the_judge(project, outcomes):
    library(project, "libflush.so", FLUSH_SOURCE)
    project.write(
        "test_a.py", f"{HEAD}def test_own():\n    {FLUSH}; np.seterr(all='raise'); os.chdir('/')"
    )
    project.write("test_b.py", HEAD + RIGHT)
    status, output = project.pytest("--kp-dataset=cases.csv", "--kp-report=out", "-Werror")
    assert (status, len(project.results())) == (0, 3), output


def test_variables_that_a_file_sets_are_for_its_kernels_alone(project, outcomes):
    reads = RIGHT.replace("x.array + x.array", "int(os.environ.get('FACTOR', 2)) * x.array")
    project.write("sets.py", f"{HEAD}os.environ['FACTOR'] = '3'\n{reads.replace('right', 'sets')}")
    project.write("right.py", HEAD + reads)
    assert outcomes("sets.py", "right.py") == {"sets": {"mismatch"}, "right": {"passed"}}


def test_one_kernels_mode_and_late_thread_do_not_fail_the_next(project, outcomes):
    library(project, "libflush.so", FLUSH_SOURCE)
    sloppy = f"""
@declare
def sloppy(device, op, x, out):
    {FLUSH}
    def scribble(array=out.array):
        while True:
            array[...] = 7
            time.sleep(0.001)
    threading.Thread(target=scribble, daemon=True).start()
"""
    project.write("k.py", HEAD + sloppy + RIGHT + "    time.sleep(0.02)\n")
    assert outcomes("k.py")["right"] == {"passed"}


@pytest.mark.parametrize("ending", ["by itself", "kill -9"])
def test_children_of_an_adapter_end_with_the_run(project, await_death, ending):
    daemon = "setsid sh -c 'sleep 600 & echo $! >> children' >/dev/null 2>&1"
    starts = f'    os.system("{daemon}")\n    if x.shape == (7,) and'
    project.write(
        "kernels.py",
        project.read("kernels.py").replace(
            '    if x.shape == (7,) and Path("hang', f'{starts} Path("hang'
        ),
    )
    if ending == "kill -9":
        process, _ = project.hanging_check()
        process.send_signal(signal.SIGKILL)
        project.finish(process)
    else:
        assert project.check()[0] == 0
    children = project.read("children").split()
    assert len(children) > 6
    await_death(children)


def test_edit_within_a_second_is_not_hidden_by_bytecode(project, outcomes):
    for variable in ("PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX"):
        project.environment.pop(variable, None)
    project.write("k.py", USES_SIBLING.format(name="k"))
    found = []
    for factor in (2, 3):
        project.write("impl.py", f"FACTOR = {factor}")
        os.utime(project.folder / "impl.py", (1e9, 1e9))
        found.append(outcomes("k.py")["k"])
    assert found == [{"passed"}, {"mismatch"}]


def test_linked_file_gets_the_siblings_of_the_real_one(project, outcomes):
    project.write("impl.py", "FACTOR = 2")
    project.write("real/impl.py", "FACTOR = 3")
    project.write("real/k.py", USES_SIBLING.format(name="k"))
    (project.folder / "link.py").symlink_to("real/k.py")
    assert outcomes("link.py") == {"k": {"mismatch"}}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (OP, "two ops are named double"),
        ("import pytest\npytest.importorskip('no_such_module')", "more.py:2: Skipped"),
        (
            f"{HEAD}import kernelproof as kp\n{RIGHT}assert kp.check(right, tier='smoke')",
            "put that under `if __name__",
        ),
    ],
    ids=["two ops", "skip", "check on import"],
)
def test_file_that_cannot_be_checked_truly_is_refused(project, outcomes, text, words):
    project.write("more.py", text)
    status, output = project.check("more.py")
    assert status == 2
    assert words in output


def test_pytest_carries_a_conftests_patch_but_not_what_a_test_leaves(project, outcomes):
    project.write("src/impl.py", "FACTOR = 2")
    project.write("pytest.ini", "[pytest]\npythonpath = src")
    project.write("test_a.py", "import impl\ndef test_own():\n    impl.FACTOR = 5")
    project.write("test_b.py", USES_SIBLING.format(name="k"))
    assert project.pytest("--kp-dataset=cases.csv")[0] == 0
    project.write("conftest.py", "import impl\nimpl.FACTOR = 3")
    status, output = project.pytest("--kp-dataset=cases.csv")
    assert status == 1
    assert "--path src" in output
