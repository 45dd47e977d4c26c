"""What the first release stored opens, merges and serves as a baseline."""

import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

FORMAT_1 = Path(__file__).with_name("format1")
RELEASED = FORMAT_1 / "released"


def test_runs_of_a_dataset_are_compared(report, tmp_path):
    arguments = ("--baseline", FORMAT_1 / "before", "--fail-on=regression", "-o", tmp_path)
    status, output = report(FORMAT_1 / "after", *arguments)
    assert status == 1
    assert "2 newly failing, 1 no longer run" in output
    page = (tmp_path / "index.html").read_text()
    for shown in ("Smallest case", 'class="heat"', "add 4096", "9 killed, 1 survived"):
        assert shown in page


def test_shards_merge_whole(report, tmp_path):
    status, output = report(RELEASED / "shards", "--fail-on=failure", "-o", tmp_path)
    assert (status, output.splitlines()[0]) == (1, "15 of 78 checks failing")
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("tests") == "78"
    page = (tmp_path / "index.html").read_text()
    for shown in ("Smallest case", "zig 0.17.1"):
        assert shown in page


def test_first_night_after_the_upgrade_finds_the_old_bug_still_open(report, tmp_path):
    project = shutil.copytree(RELEASED, tmp_path / "project")
    check = ["check", "add.py", "--tier=smoke", "--seed=2", "-n0", "--baseline=shards"]
    subprocess.run([sys.executable, "-m", "kernelproof", *check, "--report=out"], cwd=project)
    status, output = report(project / "out", "--fail-on=regression")
    assert "still failing" in output
    assert "no verdict changed" in output
    assert status == 0
    assert "Source files that changed" not in (project / "out/summary.md").read_text()


def test_figures_that_bench_and_mutate_wrote_are_shown(report, tmp_path):
    assert report(RELEASED / "shards", "-o", tmp_path)[0] == 0
    page = (tmp_path / "index.html").read_text()
    for shown in ("1.94 µs", "6 killed, 0 survived"):
        assert shown in page
