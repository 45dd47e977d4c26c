"""What release 0.2.0 stored opens whole. The files in release_0_2_0/ are never made again.

They come from these commands, and the outputs in the export from the reference:

    kernelproof export --dataset cases.toml --seed 3 -o export
    kernelproof check kernels.py --dataset layers.csv --seed 3 --report run
"""

import json
import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).parent / "release_0_2_0"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


def results(run):
    return [json.loads(line) for line in (run / "results.jsonl").read_text().splitlines()]


def test_right_outputs_pass(shell, folder):
    done = shell("kernelproof verify export", folder)
    assert done.returncode == 0, done.stdout
    assert "10 checks passed" in done.stdout


def test_wrong_outputs_fail(shell, folder):
    for output in folder.glob("export/*/output0.bin"):
        output.write_bytes(bytes(byte ^ 0x11 for byte in output.read_bytes()))
    assert shell("kernelproof verify export --report report", folder).returncode == 1
    assert [result["outcome"] for result in results(folder / "report")] == ["mismatch"] * 10


def test_the_dataset_gives_the_same_inputs(shell, folder):
    done = shell("kernelproof export --dataset cases.toml --seed 3 -o again", folder)
    assert done.returncode == 0, done.stdout
    inputs = list(folder.glob("export/*/input*.bin"))
    assert len(inputs) == 18
    for path in inputs:
        assert (folder / "again" / path.parent.name / path.name).read_bytes() == path.read_bytes()


def test_the_run_opens_whole(shell, folder):
    done = shell("kernelproof report run --fail-on failure -o report", folder)
    assert (done.returncode, done.stdout.splitlines()[0]) == (1, "2 of 6 checks failing")
    summary = (folder / "report" / "summary.md").read_text()
    for shown in ("1 of 1001 elements wrong", "met the strict level", "does not take kind=mul"):
        assert shown in summary
    assert "Smallest case" in (folder / "report" / "index.html").read_text()


def test_the_run_is_a_baseline(shell, folder):
    source = folder / "sub.c"
    source.write_text(source.read_text().replace("n > 1000", "n > 1100"))
    check = "kernelproof check kernels.py --dataset layers.csv --seed 3 --baseline run --report new"
    assert shell(check, folder).returncode == 1
    done = shell("kernelproof report new --fail-on regression", folder)
    assert done.returncode == 0, done.stdout
    assert "1 fixed" in done.stdout
