"""Old results never stand in for new ones: damaged runs, and shards of other nights."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from kernelproof.validation.report.recorder import Recorder
from kernelproof.validation.session.options import Options

DAMAGE = {
    "run.json cut": lambda run: rewrite(run / "run.json", lambda text: text[:100]),
    "run.json lost": lambda run: (run / "run.json").unlink(),
    "later format": lambda run: rewrite(
        run / "run.json", lambda text: text.replace('"format": 1', '"format": 99')
    ),
    "results lost": lambda run: (run / "results.jsonl").unlink(),
    "results short": lambda run: rewrite(run / "results.jsonl", lambda text: ""),
}
YESTERDAY = {"started": (datetime.now(UTC) - timedelta(days=1)).isoformat()}


def rewrite(file, edit):
    file.write_text(edit(file.read_text()))


def is_red(folder):
    page, summary = (Path(folder, name).read_text() for name in ("index.html", "summary.md"))
    return "verdict incomplete" in page and summary.startswith("## ❌")


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
@pytest.mark.parametrize("place", ["history", "report"])
def test_damaged_newest_run_is_red(record, result, report, damage, place):
    record([result(1)], **{place: "out"})
    run = record([result(1)], **{place: "out"}).run.folder
    damage(run)
    assert [report("out", "--fail-on", what)[0] for what in ("failure", "regression")] == [1, 1]
    assert is_red("out")
    assert is_red(run)
    assert not Path("index.html").exists()


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_next_night_is_compared_with_the_last_whole_run(record, result, report, damage):
    record([result(1, "mismatch")], history="h")
    damage(record([result(1)], history="h").run.folder)
    record([result(1)], history="h")
    status, output = report("h", "--fail-on=failure")
    assert status == 0
    assert "1 fixed" in output


def test_run_that_left_only_its_folder_is_red(record, result, report):
    record([result(1)], history="h")
    Path("h/29990101-000000-abcdef").mkdir()
    assert report("h", "--fail-on=regression")[0] == 1
    assert is_red("h")


def test_run_that_stopped_before_it_had_a_plan_is_red(record, report):
    record([], problems=["k.py does not import"], report="out")
    assert report("out", "--fail-on=regression")[0] == 1
    assert is_red("out")


def test_shards_of_one_history_are_each_compared_with_themselves(record, result, report):
    for number in (1, 2, 2, 1):
        night = record([result(number)], shard=f"{number}/2", history="runs")
        assert "no longer run" not in night.comparison
    status, output = report("runs", "-o", "all", "--fail-on=regression")
    assert status == 0
    assert output.startswith("2 checks passed")


def test_shards_share_a_column_and_a_missing_one_is_no_pass(record, result, report):
    for number in (1, 2):
        record([result(number)], shard=f"{number}/2", report=f"shards/{number}")
    assert report("shards", "-o", "all", "--fail-on=failure")[0] == 0
    assert "| `elementwise` | 2 passed |" in Path("all/summary.md").read_text()
    status, output = report("shards/1", "-o", "all", "--fail-on=failure")
    assert status == 1
    assert "shard 2/2 is missing" in output


@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
def test_shards_of_a_history_make_one_top_page(record, result, report, order):
    record([result(order[0], "mismatch")], shard=f"{order[0]}/2", history="h")
    assert is_red("h")
    record([result(order[1])], shard=f"{order[1]}/2", history="h")
    assert "1 of 2 checks failing" in Path("h/summary.md").read_text()
    status, output = report("h", "--fail-on=failure")
    assert (status, output.splitlines()[0]) == (1, "1 of 2 checks failing")


def test_shard_that_started_first_may_finish_last(record, result):
    first = Recorder(Options(shard="1/2", history="h"))
    first.start()
    record([result(2)], shard="2/2", history="h")
    assert is_red("h")
    first.add(result(1))
    first.finish()
    assert "2 checks passed" in Path("h/summary.md").read_text()


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"seed": 2}, "seed"),
        ({"tier": "smoke"}, "tier"),
        ({"op": ("softmax",)}, "--op"),
        ({"kernel": ("add",)}, "--kernel"),
        ({"backend": ("opencl",)}, "--backend"),
        ({"info": {"sources": {"k.cl": "2"}}}, "k.cl"),
        ({"info": {"versions": {"commit": "2"}}}, "commit"),
        ({"info": {"versions": {"kernelproof": "2"}}}, "kernelproof"),
        ({"info": YESTERDAY}, "another round"),
        ({"info": {"sources": {"other.cl": "2"}, "host": "other", "versions": {"numpy": "2"}}}, ""),
    ],
)
def test_shards_merge_only_if_they_agree(record, result, report, other, cause):
    info = {
        "sources": {"k.cl": "1"},
        "versions": dict.fromkeys(["commit", "kernelproof", "numpy"], "1"),
    }
    record([result(1)], shard="1/2", report="s/1", history="h", info=info)
    other = other | {"info": info | other.get("info", {})}
    record([result(2)], shard="2/2", report="s/2", history="h", **other)
    assert report("h", "--fail-on=failure")[0] == bool(cause)
    status, output = report("s", "-o", "all", "--fail-on=failure")
    assert status == bool(cause)
    assert cause in output


@pytest.mark.parametrize("tonight", [1, 2])
def test_last_nights_shard_of_the_same_seed_and_code_is_missing(record, result, report, tonight):
    for number in (1, 2, tonight):
        record([result(number)], shard=f"{number}/2", report=f"s/{number}", history="h")
    assert is_red("h")
    for given in (["h"], ["s"], ["s/1", "s/2"]):
        status, output = report(*given, "-o", "all", "--fail-on=regression")
        assert status == 1
        assert f"shard {3 - tonight}/2 is missing" in output


@pytest.mark.parametrize("damaged", [0, 1])
def test_damaged_shard_spoils_its_own_night_only(record, result, report, damaged):
    night = [record([result(n)], shard=f"{n}/2", history="h") for n in (1, 2)]
    DAMAGE["results lost"](night[damaged].run.folder)
    assert report("h", "--fail-on=failure")[0] == 1
    for number in (1, 2):
        record([result(number)], shard=f"{number}/2", history="h")
    assert report("h", "--fail-on=failure")[0] == 0


def test_each_machine_needs_all_its_shards(record, result, report):
    statuses = []
    for number, host in ((1, "desk"), (1, "lab"), (2, "desk"), (2, "lab")):
        record(
            [result(number)], shard=f"{number}/2", report=f"s/{host}{number}", info={"host": host}
        )
        statuses.append(report("s", "-o", "all.md", "--fail-on=failure")[0])
    assert statuses == [1, 1, 1, 0]
    assert "| 2 passed | 2 passed |" in Path("all.md").read_text()
