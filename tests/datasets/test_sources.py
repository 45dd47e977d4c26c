"""How cases from files and from Python reach a plan."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import kernelproof as kp
from kernelproof import fixtures
from kernelproof.fixtures.registry import load_installed_packages
from kernelproof.validation.session import catalogue
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.plan import checks_of

MINE = "op,name,shape\nsoftmax,{},7"


def kernel(op=kp.Softmax, name="mine", **declared):
    return kp.kernel(op, backend="numpy", name=name, **declared)(lambda device, op, *tensors: None)


def names_in(tier, **options):
    return {check.case.name for check in checks_of([kernel()], Options(tier=tier, **options))} - {
        ""
    }


@pytest.fixture
def built_in_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(fixtures, "__file__", str(tmp_path / "fixtures" / "__init__.py"))
    catalogue._filed.cache_clear()
    yield
    catalogue._filed.cache_clear()


@pytest.mark.usefixtures("built_in_folder")
def test_a_file_dropped_into_fixtures_extends_its_tier(write):
    write("fixtures/mine.csv", MINE.format("anywhere"))
    write("fixtures/smoke/mine.csv", MINE.format("quick"))
    assert names_in("smoke") == {"quick"}
    assert names_in("precommit") == {"quick", "anywhere"}


def test_pyproject_extends_a_tier_and_those_above(write, monkeypatch):
    write("a.csv", MINE.format("a"))
    write("more/b.csv", MINE.format("b"))
    write("pyproject.toml", '[tool.kernelproof.datasets]\nsmoke = "a.csv"\nprecommit = ["more"]')
    assert names_in("smoke") == {"a"}
    assert names_in("smoke", dataset=("more",)) == {"b"}
    write("pyproject.toml", '[tool.kernelproof]\ndatasets = ["a.csv"]')
    monkeypatch.chdir("more")
    assert (names_in("smoke"), names_in("precommit")) == (set(), {"a"})


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ('dataset = ["a.csv"]', "did you mean 'datasets'"),
        ('datasets.nigthly = ["a.csv"]', "did you mean 'nightly'"),
        ('datasets = ["none.csv"]', "no file or folder"),
        ("datasets = 3", "are paths"),
    ],
)
def test_a_wrong_pyproject_is_refused(setting, said, write):
    write("pyproject.toml", f"[tool.kernelproof]\n{setting}")
    with pytest.raises(kp.UsageError, match=f"pyproject.toml.*{said}"):
        names_in("smoke")


def test_a_file_with_only_a_dataset_is_for_the_built_in_kernels(examples, write, listed):
    file = write("my_ramps.py", (examples / "datasets" / "ramps.py").read_text())
    ids = listed("ramps", file)
    assert len(ids) > 5
    assert all(case_id.endswith("values=ramp") for case_id in ids)


def test_an_installed_package_registers_by_its_entry_point(write, monkeypatch):
    write("site/shapes-1.dist-info/METADATA", "Name: shapes\nVersion: 1\n")
    write("site/shapes-1.dist-info/entry_points.txt", "[kernelproof]\nshapes = vendor_shapes\n")
    register = 'kp.register_dataset("vendor", ["softmax name=vendor shape=3"], tier="smoke")'
    write("site/vendor_shapes.py", f"import kernelproof as kp\n{register}")
    monkeypatch.syspath_prepend("site")
    load_installed_packages.cache_clear()
    assert names_in("smoke") == {"vendor"}


def test_a_case_that_no_kernel_takes_is_unsupported():
    cases = kp.axis("shape", "3", "4") * kp.axis("dtype", "F16", "S8") * {"op": "softmax"}
    results = kp.check(kernel(), cases=cases + {"op": "im2col", "shape": "1x1x1x1", "kernel": 1})
    assert [result.outcome for result in results] == ["unsupported"] * 3
    assert "2 of 5 combinations are invalid" in repr(results)
    assert not results


def test_a_billion_rows_from_python_are_never_made():
    thousands = (kp.axis(name, *range(1, 1001)) for name in ("kernel", "stride", "pad"))
    with pytest.raises(kp.UsageError, match="1,000,000,000 cases"):
        kp.check(kernel(), cases=kp.product(*thousands))


def test_network_layers_are_fitted_to_a_kernel():
    narrow = kernel(kp.Conv2d, dtypes=["QASYMM8_SIGNED"], when={"layout": "NHWC"}).constraints
    layers = [case for case in catalogue.fitted_cases(narrow, "nightly") if case.name]
    assert {case.name for case in layers} == {"resnet50", "inception", "squeezenet", "mobilenet"}
    assert "1x224x224x3+64x7x7x3" in {case.fields()["shape"] for case in layers}


CONFTEST = """
import numpy as np
import kernelproof as kp

@kp.value_generator("sevens")
def sevens(random, case, index):
    return np.full(case.inputs[index].shape, 7)

rows = {"op": "concatenate", "shape": "2+3", "values": "sevens"}
kp.register_dataset("ours", rows * kp.axis("dtype", "F32", "F16", "U8") * kp.axis("axis", 0, 1))
"""
KERNEL = """
import numpy as np
import kernelproof as kp

@kp.kernel(kp.Concatenate, backend="numpy", dtypes="{0}")
def join_{0}(device, op, a, b, out):
    out.array[...] = np.concatenate([a.array, b.array]) + {1}
"""


def test_pytest_takes_a_conftests_dataset_across_files_and_saves_what_fails(write, listed):
    write("conftest.py", CONFTEST)
    write("test_right.py", KERNEL.format("F32", 0))
    write("test_wrong.py", KERNEL.format("F16", 1))
    flags = ["--kp-dataset=ours", "--kp-save=failed.toml", "--kp-report=report", "-n1"]
    run = subprocess.run([sys.executable, "-m", "pytest", *flags], capture_output=True, text=True)
    results = [json.loads(line) for line in Path("report/results.jsonl").read_text().splitlines()]
    outcomes = sorted((result["dtype"], result["outcome"]) for result in results)
    assert outcomes == [("F16", "mismatch"), ("F32", "passed"), ("U8", "unsupported")]
    assert "conftest.py" in next(r["replay"] for r in results if r["outcome"] == "mismatch")
    assert run.stdout.count("3 of 6 combinations are invalid") == 1
    assert ["dtype=F16" in case_id for case_id in listed("failed.toml")] == [True]
