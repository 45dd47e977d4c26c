"""`kp.check` must not go on checking code that a notebook or a test has since changed."""

import importlib
import os
import sys

import pytest

import kernelproof as kp

CASES = ["elementwise shape=3+3 kind=add"]
adds = kp.kernel(kp.Elementwise, backend="numpy", when={"kind": "add"})
NAMESAKES = """
import kernelproof as kp

def adder(sign):
    @kp.kernel(kp.Elementwise, backend="numpy", when={"kind": "add"})
    def add(device, op, a, b, total):
        total.array = a.array + sign * b.array
    return add

kernels = [adder(1), adder(-1)]
"""


@pytest.fixture
def library(tmp_path, monkeypatch, request):
    name = f"library_of_{request.node.name}"
    (tmp_path / f"{name}.py").write_text("SIGN = 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__(name)
    del sys.modules[name]


def adder_with(library):
    @adds
    def add(device, op, a, b, total):
        total.array = a.array
        total.array += library.SIGN * b.array

    return add


def test_changed_value_is_seen():
    @adds
    def add(device, op, a, b, total):
        total.array = a.array + sign * b.array

    passed = []
    for value in (1, -1, 1):
        sign = value
        passed.append(kp.check(add, cases=CASES).passed)
    assert passed == [True, False, True]


def test_changed_environment_is_seen(monkeypatch):
    @adds
    def add(device, op, a, b, total):
        total.array = a.array + int(os.environ.get("SIGN", "1")) * b.array

    assert kp.check(add, cases=CASES)
    monkeypatch.setenv("SIGN", "-1")
    assert not kp.check(add, cases=CASES)


def test_edited_module_is_seen(library, tmp_path):
    assert kp.check(adder_with(library), cases=CASES)
    (tmp_path / f"{library.__name__}.py").write_text("SIGN = -1\n")
    library.SIGN = -1
    assert not kp.check(adder_with(library), cases=CASES)


def test_kernels_of_one_name_in_one_module_are_told_apart(tmp_path, monkeypatch):
    (tmp_path / "namesakes.py").write_text(NAMESAKES)
    monkeypatch.syspath_prepend(tmp_path)
    kernels = importlib.import_module("namesakes").kernels
    assert [kp.check(kernel, cases=CASES).passed for kernel in kernels] == [True, False]


def test_patched_module_gives_a_warning(library):
    library.SIGN = -1
    with pytest.warns(RuntimeWarning, match="SIGN is -1 here but 1 in the worker"):
        kp.check(adder_with(library), cases=CASES)
