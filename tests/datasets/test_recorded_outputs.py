import json
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

ADDS = '[[cases]]\nop = "elementwise"\nkind = "add"\nshape = ["2x9+9", "5+5", "7+1"]'


def cases_in(folder):
    return json.loads(Path(folder, "manifest.json").read_text())["cases"]


def read(tensor, key="file"):
    return np.fromfile(Path("out", tensor[key]), "<f4").reshape(tensor["shape"])


@pytest.fixture
def recorded(cli, write):
    """An export whose outputs are right, made from the manifest alone."""
    assert cli("export", "--dataset", write("adds.toml", ADDS), "-o", "out").status == 0
    for case in cases_in("out"):
        sum(map(read, case["inputs"])).astype("<f4").tofile(Path("out", case["outputs"][0]["file"]))
    return cases_in("out")


@pytest.mark.usefixtures("recorded")
def test_right_outputs_pass_and_are_reported(cli):
    assert cli("verify", "out", "--report", "report", "--device", "npu").status == 0
    results = [json.loads(line) for line in Path("report/results.jsonl").read_text().splitlines()]
    assert [(r["outcome"], r["device"]) for r in results] == [("passed", "npu")] * 3
    assert Path("report/index.html").exists()


@pytest.mark.usefixtures("recorded")
def test_each_missing_short_or_long_file_is_named(cli):
    Path("out/00001/output0.bin").unlink()
    Path("out/00002/output0.bin").write_bytes(bytes(19))
    Path("out/00003/output0.bin").write_bytes(bytes(29))
    run = cli("verify", "out")
    assert run.status == 1
    assert "out/00001/output0.bin is missing" in run.out
    assert "out/00002/output0.bin is too short: 19 bytes instead of 20" in run.out
    assert "out/00003/output0.bin is too long" in run.out


def test_a_skipped_tail_is_unwritten_and_replays(recorded, cli):
    (output,) = recorded[0]["outputs"]
    values = read(output)
    values[:, 8:] = read(output, "initial")[:, 8:]
    values.tofile(Path("out", output["file"]))
    run = cli("verify", "out")
    assert "2 of 18 elements never written" in run.out
    replay = run.out.partition("replay: kernelproof ")[2].splitlines()[0]
    assert "1 of 1 checks failed" in cli(*shlex.split(replay)).out


@pytest.mark.usefixtures("recorded")
def test_an_input_that_was_changed_to_fit_fails(cli):
    for name in ("input0", "input1", "output0"):
        Path(f"out/00002/{name}.bin").write_bytes(bytes(20))
    run = cli("verify", "out")
    assert (run.status, "input0.bin has changed" in run.out) == (1, True)


@pytest.mark.usefixtures("recorded")
def test_outputs_may_lie_apart(cli):
    shutil.copytree("out", "back", ignore=shutil.ignore_patterns("in*", "manifest*"))
    Path("out/00001/output0.bin").unlink()
    assert cli("verify", "out", "--outputs", "back").status == 0


@pytest.mark.usefixtures("recorded")
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"version": 1', '"version": 2'),
        ('"00001"', '"../00001"'),
        ("kind=add", "kind=x"),
        ("{", ""),
    ],
)
def test_a_manifest_that_is_not_ours_is_refused(old, new, cli):
    manifest = Path("out/manifest.json")
    manifest.write_text(manifest.read_text().replace(old, new))
    run = cli("verify", "out")
    assert (run.status, "manifest.json" in run.err) == (2, True)


@pytest.mark.usefixtures("recorded")
def test_an_export_never_overwrites(cli):
    assert cli("export", "--dataset", "adds.toml", "-o", "out").status == 2
    assert cli("verify", "out").status == 0


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_board_example_passes_and_a_fault_in_it_is_diagnosed(examples, cli):
    declaration = examples / "board" / "board_kernels.py"
    assert cli("export", declaration, "--tier", "smoke", "-o", "out").status == 0

    def verified(source):
        Path("board.c").write_text(source)
        subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "-o", "board", "board.c"], check=True)
        subprocess.run(["./board", "out"], check=True)
        return cli("verify", "out", declaration)

    source = (examples / "board" / "board.c").read_text()
    assert verified(source).status == 0
    assert "FILE.py that declares it" in cli("verify", "out").err
    faulty = verified(source.replace("best = src[y0 * width + x0]", "best = 0"))
    assert (faulty.status, "starts the maximum at or near zero" in faulty.out) == (1, True)
