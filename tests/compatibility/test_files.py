"""Datasets, known failures and replay lines of release 0.1.0 mean what they meant."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

STORED = Path(__file__).parent / "format1"
# What release 0.1.0 printed for each line of replay_lines.txt.
REPLAYED = [
    "2 of 10 elements wrong; first at (0, 4): expected 3, got 0",
    "4 of 12 elements wrong; first at (0, 4): expected 8.34046, got 0",
    "1 of 10 elements wrong; first at (1, 4): expected 1, got 5.421011e-20",
    "1 of 1 elements wrong; first at (0): expected -32768, got 32767",
]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


def test_datasets_hold_the_same_cases(shell, folder):
    cases = json.loads((STORED / "verdicts.json").read_text())["cases"]
    done = shell(f"kernelproof check --list --dataset {' --dataset '.join(cases)}", folder)
    assert done.returncode == 0, done.stdout
    assert done.stdout.splitlines() == [case for listed in cases.values() for case in listed]


def test_saved_failures_fail_and_known_failures_accept_them(shell, folder):
    line = "kernelproof check kernels.py --dataset saved.toml --dataset passing.csv --seed 3 -n 0"
    (folder / "passing.csv").write_text(
        "op,kind,shape,dtype\nelementwise,add,8+8,F32\nelementwise,sub,8+8,S16\n"
    )
    done = shell(f"{line} --known-failures known.toml --report report", folder)
    assert done.returncode == 0, done.stdout
    lines = (folder / "report" / "results.jsonl").read_text().splitlines()
    outcomes = Counter(json.loads(line)["outcome"] for line in lines)
    assert outcomes == {"known_failure": 2, "passed": 2}


@pytest.mark.parametrize("index", range(len(REPLAYED)))
def test_a_replay_line_shows_the_same_failure(index, shell, folder):
    done = shell((STORED / "replay_lines.txt").read_text().splitlines()[index], folder)
    assert (done.returncode, REPLAYED[index] in done.stdout) == (1, True), done.stdout
