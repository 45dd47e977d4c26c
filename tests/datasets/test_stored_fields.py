"""A stored file with a field of the wrong type or range is refused, and the field is named."""

import json
import math
import shutil
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
MANIFEST, RUN = "export/manifest.json", "after/run.json"
BENCH, MUTATION = "after/bench.json", "after/mutation.json"


@pytest.mark.parametrize(
    ("file", "place", "value", "named"),
    [
        (MANIFEST, ["seed"], math.inf, "'seed' must be a whole number"),
        (MANIFEST, ["seed"], "5", "'seed' must be a whole number"),
        (MANIFEST, ["byte_order"], "big", "byte_order"),
        (MANIFEST, ["cases"], [], "no case"),
        (MANIFEST, ["cases", 1, "number"], "1", "one number"),
        (MANIFEST, ["cases", 0, "inputs", 0, "crc32"], math.inf, "cases[0].inputs[0].crc32"),
        (MANIFEST, ["cases", 0, "outputs", 0, "shape"], [5, 2], "its shape and its id"),
        (MANIFEST, ["cases", 0, "parameters", "kind"], "sub", "its kind and its id"),
        (MANIFEST, ["cases", 0, "id"], "elementwise shape=9+9 kind=add", "its id disagree"),
        (RUN, ["seconds"], math.nan, "seconds"),
        (RUN, ["started"], "soon", "started"),
        (RUN, ["counts", "passed"], -1, "counts.passed"),
        (RUN, ["options", "seed"], math.inf, "options.seed"),
        (RUN, ["options", "timeout"], None, "options.timeout"),
        (RUN, ["options", "file"], "add.py", "'options.file' must be a list"),
        (BENCH, ["rows", 0, "seconds"], 10**400, "rows[0].seconds"),
        (BENCH, ["rows", 0, "peers", "torch"], -1, "rows[0].peers.torch"),
        (MUTATION, ["killed"], math.inf, "killed"),
        (MUTATION, ["survived"], -9, "survived"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_wrong_field(file, place, value, named, cli):
    shutil.copytree(TESTS / "compatibility" / "format1" / "export", "export")
    shutil.copytree(TESTS / "report" / "format1" / "after", "after")
    inner = content = json.loads(Path(file).read_text())
    for step in place[:-1]:
        inner = inner[step]
    inner[place[-1]] = value
    Path(file).write_text(json.dumps(content))
    run = cli("verify", "export") if file == MANIFEST else cli("report", "after")
    assert (run.status, file in run.err, named in run.err) == (2, True, True), run.err
