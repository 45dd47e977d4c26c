"""`kp.check` must not go on checking code that a notebook or a test has since changed."""

import ctypes
import functools
import importlib
import os
import re
import subprocess
import sys

import pytest

import kernelproof as kp

CASES = ["elementwise shape=3+3 kind=add"]
adds = kp.kernel(kp.Elementwise, backend="numpy", when={"kind": "add"})
LIBRARY = """
import ctypes
import threading
from pathlib import Path

SIGN = 1
SETTINGS = {"sign": 1}
LOCK = threading.Lock()
BUFFER = ctypes.create_string_buffer(b"\\1", 1 << 20)
ADDRESS = ctypes.addressof(BUFFER)
handle = None

compiled = None

class Defaults:
    sign = 1

class Tuning(Defaults):
    class Inner:
        sign = 1

class Engine:
    __slots__ = ("lock", "calls", "sign")

    def __init__(self):
        self.lock, self.calls, self.sign = threading.Lock(), 0, 1

ENGINE = Engine()

def one(value=1):
    return value

def from_source():
    global compiled
    compiled = compiled or eval("lambda: " + Path(__file__).with_suffix(".src").read_text())
    return compiled()

def sign():
    global handle
    handle = handle or ctypes.CDLL(None)
    ENGINE.calls += 1
    with LOCK:
        signs = SIGN * SETTINGS["sign"] * Tuning.sign * Tuning.Inner.sign * ENGINE.sign * one()
        return signs * ctypes.string_at(ADDRESS, 1)[0]
"""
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
    name = "library_of_" + re.sub(r"\W", "_", request.node.name)
    (tmp_path / f"{name}.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__(name)
    del sys.modules[name]


def adder_with(library):
    @adds
    def add(device, op, a, b, total):
        total.array = a.array
        total.array += library.sign() * b.array

    return add


def negated(function):
    return functools.wraps(function)(lambda: -function())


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
    (tmp_path / f"{library.__name__}.py").write_text(LIBRARY.replace("N = 1", "N = -1"))
    assert not kp.check(adder_with(library), cases=CASES)


def test_kernels_of_one_name_in_one_module_are_told_apart(tmp_path, monkeypatch):
    (tmp_path / "namesakes.py").write_text(NAMESAKES)
    monkeypatch.syspath_prepend(tmp_path)
    kernels = importlib.import_module("namesakes").kernels
    assert [kp.check(kernel, cases=CASES).passed for kernel in kernels] == [True, False]


@pytest.mark.parametrize(
    "patch",
    [
        lambda patcher, library: patcher.setattr(library, "SIGN", -1),
        lambda patcher, library: patcher.setitem(library.SETTINGS, "sign", -1),
        lambda patcher, library: patcher.setattr(library.Tuning, "sign", -1),
        lambda patcher, library: patcher.setattr(library, "sign", lambda: -1),
        lambda patcher, library: patcher.setattr(library.Tuning.Inner, "sign", -1),
        lambda patcher, library: patcher.setattr(library.ENGINE, "sign", -1),
        lambda patcher, library: patcher.setattr(library.one, "__defaults__", (-1,)),
        lambda patcher, library: patcher.setattr(library, "one", negated(library.one)),
    ],
    ids=["global", "item", "inherited", "function", "nested", "slot", "default", "wrapped"],
)
def test_patched_module_is_checked_as_patched(library, patch):
    passed = [kp.check(adder_with(library), cases=CASES).passed]
    with pytest.MonkeyPatch.context() as patcher:
        patch(patcher, library)
        passed.append(kp.check(adder_with(library), cases=CASES).passed)
    assert [*passed, kp.check(adder_with(library), cases=CASES).passed] == [True, False, True]


def test_handles_that_a_call_has_made_are_no_patch(library):
    assert kp.check(adder_with(library), cases=CASES)
    assert library.sign() == 1
    assert kp.check(adder_with(library), cases=CASES)


def test_kernel_that_was_built_on_first_use_is_built_again(library, tmp_path):
    @adds
    def add(device, op, a, b, total):
        total.array = a.array + library.from_source() * b.array

    source = tmp_path / f"{library.__name__}.src"
    source.write_text("1")
    assert library.from_source() == 1
    assert kp.check(add, cases=CASES)
    source.write_text("-1")
    assert not kp.check(add, cases=CASES)


def test_patch_that_cannot_be_sent_is_refused(library):
    assert kp.check(adder_with(library), cases=CASES)
    library.sign = ctypes.CDLL(None).getpid
    with pytest.raises(kp.UsageError, match="sign was changed after its import"):
        kp.check(adder_with(library), cases=CASES)


def test_change_that_may_be_a_patch_or_an_edit_is_refused(library):
    library.SIGN = -1
    with pytest.raises(kp.UsageError, match="SIGN differs from what"):
        kp.check(adder_with(library), cases=CASES)


def test_rebuilt_library_is_seen(tmp_path):
    path = str(tmp_path / "libsign.so")

    @adds
    def add(device, op, a, b, total):
        total.array = a.array + ctypes.CDLL(path).sign() * b.array

    passed = []
    for sign in (1, -1):
        source = f"int sign(void) {{ return {sign}; }}".encode()
        subprocess.run(["gcc", "-shared", "-xc", "-", "-o", path], input=source, check=True)
        passed.append(kp.check(add, cases=CASES).passed)
    assert passed == [True, False]
