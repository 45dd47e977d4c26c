"""`kernelproof bench` as users run it."""

import json
import subprocess
import sys

import pytest

from kernelproof.cli import main

KERNELS = """
import os

import kernelproof as kp

SUMS = {"backend": "numpy", "when": {"kind": "add"}}
calls = []

@kp.kernel(kp.Elementwise, **SUMS)
def right(device, op, x, y, out):
    out.array[...] = x.array + y.array

@kp.kernel(kp.Elementwise, **SUMS)
def wrong(device, op, x, y, out):
    out.array[...] = x.array - y.array

@kp.kernel(kp.Elementwise, **SUMS)
def dies_later(device, op, x, y, out):
    right(device, op, x, y, out)
    calls.append(1)
    if len(calls) > 1:
        os.abort()
"""


def test_only_right_kernels_get_a_time(tmp_path):
    (tmp_path / "sums.py").write_text(KERNELS)
    arguments = ["sums.py", "--megabytes=1", "--rounds=2", "--threads=1", "--json=run/bench.json"]
    command = [sys.executable, "-m", "kernelproof", "bench", *arguments]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert run.returncode == 1, run.stdout + run.stderr
    assert "2 of 3 checks failed" in run.stdout
    stored = json.loads((tmp_path / "run/bench.json").read_text())
    assert (stored["format"], stored["finished"], stored["threads"]) == (1, True, 1)
    (row,) = stored["rows"]
    assert (row["name"], row["kernel"], row["backend"]) == ("add_f32", "right", "numpy")
    rate = 3 * 256 * 56 * 56 * 4 / row["seconds"]
    assert row["bandwidth_share"] == pytest.approx(rate / row["copy_bandwidth"])
    assert row["peers"]["torch eager"] > 0
    assert not row["missing_copies"]
    outcomes = {absence["kernel"]: absence["outcome"] for absence in stored["not_timed"]}
    assert outcomes == {"wrong": "mismatch", "dies_later": "crashed"}


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["--row", "ad_f32"], 2, "did you mean 'add_f32'"),
        (["--threads", "0"], 2, "threads must be"),
        (["--megabytes", "nan"], 2, "megabytes must be"),
        (["--case", "softmax shape=99999x99999"], 2, "--max-case-bytes"),
        (["--framework", "kernels.py"], 2, "takes no files"),
        (["--backend", "numpy"], 2, "selects no kernel"),
        (["--backend", "opencl:no-such-device"], 1, "was asked for and is unavailable"),
    ],
)
def test_bad_requests_are_explained(monkeypatch, capsys, arguments, status, said):
    monkeypatch.setattr(sys, "argv", ["kernelproof", "bench", *arguments])
    with pytest.raises(SystemExit) as stop:
        main()
    assert stop.value.code == status
    assert said in "".join(capsys.readouterr())


def test_an_emulated_device_is_not_timed(emulator, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["kernelproof", "bench", "--backend", emulator])
    with pytest.raises(SystemExit) as stop:
        main()
    assert stop.value.code == 5
    assert "emulator" in capsys.readouterr().out
