from xml.etree import ElementTree

import pytest

CASES = "--kp-dataset=cases.csv"
USES_KERNEL = "from kernels import double\n"


def test_project_without_kernels_loads_nothing_heavy(project):
    project.write(
        "test_plain.py",
        "import sys\n"
        "def test_light():\n"
        "    assert 'kernelproof.validation.plugin' in sys.modules\n"
        "    assert not {'numpy', 'torch', 'jinja2', 'rich'} & set(sys.modules)\n",
    )
    status, output = project.pytest()
    assert status == 0
    assert "kernelproof" not in output


def test_tests_and_checks_run_side_by_side(project, undisturbed):
    for package in ("fixtures", "validation", "reference"):
        project.write(f"{package}/__init__.py", "OURS = True\n")
    project.write("wrong")
    project.write(
        "test_mixed.py",
        f"{USES_KERNEL}import fixtures, validation\n"
        "def test_own_packages():\n    assert fixtures.OURS and validation.OURS\n",
    )
    project.write("test_same_kernel_again.py", USES_KERNEL)
    status, output = project.pytest(CASES, "-n2", "--kp-report=out", "--junitxml=own.xml")
    assert status == 1
    assert "replay: kernelproof replay" in output
    assert project.verdicts() == undisturbed
    assert project.info()["finished"]
    suite = ElementTree.fromstring(project.read("own.xml"))[0]
    assert int(suite.get("tests")) == len(undisturbed) + 1
    assert int(suite.get("failures")) == sum(v[1] != "passed" for v in undisturbed)


def test_plugin_starts_by_itself_at_the_first_kernel(project):
    project.write("wrong")
    project.write("test_kernel.py", USES_KERNEL)
    status, output = project.pytest()
    assert status == 1
    assert "replay: kernelproof replay" in output


def test_failing_test_fails_pytest_but_not_the_kernels(project):
    project.write("test_mixed.py", f"{USES_KERNEL}def test_own():\n    assert 1 == 2\n")
    status, output = project.pytest(CASES, "--kp-history=runs")
    assert status == 1
    assert "assert 1 == 2" in output
    assert project.info("runs/latest")["status"] == "passed"


def test_skipped_checks_are_recorded_as_not_run(project):
    mark = "import pytest\npytestmark = pytest.mark.skip('no board')\n"
    project.write("test_skipped.py", USES_KERNEL + mark)
    assert project.pytest(CASES, "--kp-report=out")[0] == 5
    assert {v[1:] for v in project.verdicts()} == {("unavailable", "skipped by pytest: no board")}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--kp-seed=soon"], "seed must be a whole number"),
        (["--kp-op=dubble", "-n1"], "unknown op 'dubble'"),
        ([CASES, "-n1"], "no such table"),
    ],
)
def test_bad_input_exits_with_2(project, arguments, message):
    project.write("bad-reference")
    project.write("test_kernel.py", USES_KERNEL)
    status, output = project.pytest(*arguments)
    assert status == 2
    assert message in output


def test_check_ignores_the_projects_pytest_settings(project):
    project.write("pytest.ini", "[pytest]\naddopts = --no-such-flag\n")
    project.write("conftest.py", "raise SystemExit(9)\n")
    project.write("test_broken.py", "syntax error\n")
    project.environment |= {"PYTEST_ADDOPTS": "-k nothing", "PYTEST_PLUGINS": "no_such_plugin"}
    assert project.check()[0] == 0
