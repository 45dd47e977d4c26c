"""Each way in, by its example."""

import ast
import json
import re
import shutil
import sys
from pathlib import Path

import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.loading import kernels_of, load_module

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
CONVENTIONS = sorted((EXAMPLES / "conventions").glob("*.py"))


def assert_passes(file, tier):
    results = kp.check(*kernels_of(load_module(file)), tier=tier)
    if {result.outcome for result in results} == {"unavailable"}:
        pytest.skip(results[0].message)
    assert results.passed, results


@pytest.mark.parametrize("file", ["intrinsics/adds.py", "shader/prelu.py"])
def test_example_passes(file):
    assert_passes(EXAMPLES / file, "smoke")


@pytest.mark.parametrize("file", CONVENTIONS, ids=lambda file: file.stem)
def test_foreign_convention_passes_through_a_short_adapter(file):
    assert len(file.read_text().splitlines()) <= 25
    assert_passes(file, "smoke")


def test_prebuilt_library(shell, tmp_path):
    folder = shutil.copytree(EXAMPLES / "shared_library", tmp_path / "with spaces")
    build = ast.get_docstring(ast.parse((folder / "mul.py").read_text())).partition(": cc ")[2]
    assert shell(f"'{sys.executable}' -m ziglang cc -nostdlib {build}", folder).returncode == 0
    assert_passes(folder / "mul.py", "smoke")


@pytest.mark.slow
def test_script(shell):
    done = shell("python from_python.py", EXAMPLES)
    assert done.returncode == 0, done.stdout
    assert re.search(r"\d{3} checks passed", done.stdout)


def test_triton():
    pytest.importorskip("triton")
    assert_passes(EXAMPLES / "triton_add.py", "smoke")


def test_pytest_project(shell, tmp_path):
    folder = shutil.copytree(EXAMPLES / "pytest_project", tmp_path / "project")
    plugin = "-p kernelproof.validation.plugin --kp-tier=smoke"
    done = shell(f"pytest {plugin} --kp-known-failures=known.toml", folder)
    assert done.returncode == 0, done.stdout
    assert re.search(r"\d+ passed, \d+ xfailed", done.stdout)


def test_readme_shows_what_the_failing_example_prints(shell, tmp_path):
    folder = shutil.copytree(EXAMPLES / "max_pool", tmp_path / "example")
    readme = (ROOT / "README.md").read_text()
    assert (folder / "max_pool.py").read_text() in readme
    # In one process, so that the first failure is always the same.
    done = shell("kernelproof check max_pool.py -n 0 --report out --save found.toml", folder)
    assert done.returncode == 1
    shown = re.search(r"```text\n(FAILED.*?)```", readme, re.DOTALL)[1]
    assert shown in done.stdout

    lines = (folder / "out" / "results.jsonl").read_text().splitlines()
    failure = [result for result in map(json.loads, lines) if "replay" in result][-1]
    replayed = shell(failure["replay"], folder)
    assert replayed.returncode == 1
    assert failure["message"] in replayed.stdout

    regression = "kernelproof check max_pool.py --dataset found.toml"
    assert "1 of 1 checks failed" in shell(regression, folder).stdout
    source = folder / "max_pool.cl"
    source.write_text(source.read_text().replace("FLT_MIN", "-INFINITY"))
    assert shell(regression, folder).returncode == 0
