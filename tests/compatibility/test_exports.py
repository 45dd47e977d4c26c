"""Exports that release 0.1.0 wrote get its verdicts. The files in format1/ are never made again."""

import json
import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).parent / "format1"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


@pytest.fixture
def verified(shell, folder):
    def verified(arguments):
        done = shell(f"kernelproof verify {arguments} --report report", folder)
        assert done.returncode in (0, 1), done.stdout
        lines = (folder / "report" / "results.jsonl").read_text().splitlines()
        return done.returncode, [json.loads(line)["outcome"] for line in lines]

    return verified


def test_right_outputs_pass(verified):
    assert verified("export") == (0, ["passed"] * 15)


def test_wrong_outputs_fail_as_they_did(verified):
    outcomes = json.loads((STORED / "verdicts.json").read_text())["wrong"]
    assert verified("export --outputs wrong") == (1, outcomes)


def test_an_export_for_a_declaration_with_a_generator_of_its_own(verified):
    assert verified("declared kernels.py") == (0, ["passed"])


def test_a_program_for_the_old_files_can_read_a_new_export(shell, folder):
    line = "kernelproof export --dataset cases.toml --dataset cases.csv --seed 5 -o again"
    assert shell(line, folder).returncode == 0
    inputs = sorted((folder / "export").glob("*/input*.bin"))
    assert len(inputs) == 25
    for path in inputs:
        assert (folder / "again" / path.parent.name / path.name).read_bytes() == path.read_bytes()
    # New lines may come between the old ones.
    new = iter((folder / "again" / "manifest.txt").read_text().splitlines())
    for old in (folder / "export" / "manifest.txt").read_text().splitlines():
        assert old in new
