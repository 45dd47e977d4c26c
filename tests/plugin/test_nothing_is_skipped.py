"""What was asked for and did not run is never passed over in silence."""

import pytest

MORE = """

@kp.kernel(Double, backend="numpy")
def picky(device, op, x, out):
    if x.size > int(os.environ["LARGEST"]):
        raise kp.Unsupported("too large")
    out.array[...] = 2 * x.array


@kp.kernel(Double, backend="opencl:abacus")
def exotic(device, op, x, out):
    pass


@kp.kernel(kp.Softmax, backend="numpy")
def of_another_op(device, op, x, out):
    pass


@kp.kernel(Double, backend="simd")
def compiled(device, op, x, out):
    device.launch(kp.Source("void f(void) {}"), "f")
"""


@pytest.fixture
def project(project):
    project.write("kernels.py", project.read("kernels.py") + MORE)
    return project


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["undeclared.py"], "no kernel is declared in undeclared.py"),
        (["--kernel=double,dubble"], "unknown kernel 'dubble'; did you mean 'double'"),
        (["--backend=numpy,gles"], "--backend gles selects no kernel"),
        (["--op=double,pooling"], "--op pooling selects no kernel"),
        (["--kernel=double,exotic", "--backend=numpy", "-n1"], "--kernel exotic selects no kernel"),
    ],
)
def test_what_selects_nothing_is_an_error(project, arguments, words):
    project.write("undeclared.py", "import kernels\ndef add(device, op, x, out): pass")
    status, output = project.check(*arguments)
    assert status == 2
    assert words in output


def test_kernel_that_declines_nearly_all_fails_the_run(project):
    found = []
    for largest in ("1", "6"):
        project.environment["LARGEST"] = largest
        status, output = project.check("--kernel=double,picky")
        found.append((status, output.splitlines()[-1].partition(" (")[0]))
    assert found == [(1, "picky on numpy declined 11 of its 12 cases"), (0, "18 checks passed")]


def test_verdict_names_the_kernels_that_did_not_run(project):
    status, output = project.check("--kernel=double,exotic,of_another_op")
    assert status == 0
    not_run = "not run on numpy: of_another_op; not run on opencl:abacus: exotic"
    assert output.splitlines()[-1].startswith(f"12 checks passed; {not_run}")


@pytest.mark.parametrize(
    ("kernel", "words"), [("compiled", "has no compiler"), ("picky", "declined 12 of its 12")]
)
def test_pytest_fails_although_its_own_tests_pass(project, kernel, words):
    project.environment |= {"CC": "no-such-compiler", "LARGEST": "0"}
    project.write("test_k.py", f"from kernels import {kernel}\ndef test_own(): pass")
    status, output = project.pytest("--kp-dataset=cases.csv")
    assert status == 1
    assert words in output


def test_pytest_names_kernels_that_it_did_not_collect(project):
    project.write("test_k.py", "import kernels\ndef test_own(): pass")
    status, output = project.pytest("--kp-tier=smoke")
    assert status == 2
    assert "not collected: compiled, double, exotic" in output


def test_known_failure_without_an_outcome_accepts_wrong_values_only(project):
    project.write("known.toml", '[[known]]\nkernel = "double"\nreason = "the last bit"')
    project.write("wrong")
    arguments = ("--kernel=double", "--known-failures=known.toml")
    assert project.check(*arguments)[0] == 0
    project.write("kernels.py", project.read("kernels.py").replace("2 * x.array +", "x.arry +"))
    assert project.check(*arguments)[0] == 1


def test_known_hangs_still_end_the_kernels_run(project):
    project.write("known.toml", '[[known]]\nkernel = "*"\noutcome = "timed_out"\nreason = "slow"')
    project.write(
        "kernels.py",
        project.read("kernels.py").replace(
            'x.shape == (7,) and Path("hang").exists():', "time.sleep(600):"
        ),
    )
    status, output = project.check(
        "--kernel=double", "--known-failures=known.toml", "--timeout=0.2"
    )
    assert status == 1
    assert "double on numpy was given up on" in output
