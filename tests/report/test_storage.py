import json
from pathlib import Path

import pytest

from kernelproof.errors import UsageError
from kernelproof.validation.report.recorder import Recorder
from kernelproof.validation.report.stored import read_run
from kernelproof.validation.session.options import Options

FORMAT_1 = Path(__file__).with_name("format1")


def test_page_says_when_a_mutation_campaign_did_not_finish(record, result, report):
    record([result(1)], report="run")
    figures = json.loads((FORMAT_1 / "after/mutation.json").read_text())
    for finished in (True, False):
        Path("run/mutation.json").write_text(json.dumps(figures | {"finished": finished}))
        report("run", "-o", "out")
        assert ("did not finish" in Path("out/index.html").read_text()) != finished


def test_results_are_on_disk_as_they_arrive(result, tmp_path):
    with Recorder(Options(report=str(tmp_path))) as recorder:
        recorder.add(result(1))
        so_far = read_run(tmp_path)
    assert so_far.results == [result(1)]
    assert not so_far.info.finished
    assert read_run(tmp_path).info.status == "passed"


def test_exception_leaves_the_run_incomplete(result, tmp_path):
    recorder = Recorder(Options(report=str(tmp_path)))
    with pytest.raises(KeyboardInterrupt), recorder:
        raise KeyboardInterrupt
    assert read_run(tmp_path).info.problems == ["it was interrupted"]


def test_new_run_moves_the_earlier_one_aside(record, result):
    first = record([result(1)], report="out")
    second = record([result(2, kernel="other")], report="out", baseline=("out",))
    assert read_run(Path("out")).results == [result(2, kernel="other")]
    assert read_run(Path("out/earlier", first.run.info.id)).results == [result(1)]
    assert second.comparison.endswith("1 no longer run")


def test_two_runs_at_once_do_not_mix(record, result):
    with Recorder(Options(report="out", history="runs")) as first:
        first.add(result(1))
        with pytest.raises(UsageError, match="another run is writing"):
            record([result(2)], report="out")
        second = record([result(3, "mismatch")], history="runs")
    assert read_run(Path("out")).results == read_run(first.run.folder).results == [result(1)]
    assert read_run(second.run.folder).results == [result(3, "mismatch")]
    assert Path("runs/summary.md").read_text() == (second.run.folder / "summary.md").read_text()


def test_folders_of_another_kind_are_left_alone(record):
    record([], report="single")
    record([], history="runs")
    Path("index.html").write_text("my own page")
    for options in ({"history": "single"}, {"history": "."}, {"report": "runs"}):
        with pytest.raises(UsageError, match="history"):
            record([], **options)
    assert Path("index.html").read_text() == "my own page"


def test_each_night_has_its_own_recorded_seed(record):
    nights = [record([], tier="nightly", history="runs") for _ in range(3)]
    seeds = [read_run(night.run.folder).info.seed for night in nights]
    assert seeds == [night.options.seed for night in nights]
    assert len(set(seeds)) > 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:-20],
        lambda text: text.partition("\n")[2],
        lambda text: text.replace('"kernel": "add"', '"kernel": [1]', 1),
        lambda text: text.replace('"passed"', '"splendid"', 1),
    ],
)
def test_damaged_results_open_as_incomplete(record, result, report, damage):
    record([result(1), result(2), result(3)], report="out")
    file = Path("out/results.jsonl")
    file.write_text(damage(file.read_text()))
    status, output = report("out", "--fail-on=failure")
    assert status == 1
    assert output.startswith("Incomplete")
    assert len(read_run(Path("out")).entries) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 2}, "has format 2"), ({"seed": "x"}, "'seed' must be"), ({"devices": 1}, "read")],
)
def test_unreadable_run_is_bad_input(record, report, change, message):
    record([], report="out")
    file = Path("out/run.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    status, output = report("out")
    assert status == 2
    assert message in output


def test_resuming_takes_the_runs_own_options(record, result):
    stopped = record([result(1)], problems=["cut"], tier="nightly", op=("pooling",), history="runs")
    record([result(2)], history="runs")
    resumed = record([result(3)], history="runs", resume=True)
    assert resumed.options.seed == stopped.options.seed
    assert resumed.options.op == ("pooling",)
    assert read_run(stopped.run.folder).results == [result(1), result(3)]


def test_resuming_refuses_to_mix(record):
    Path("k.py").write_text("first")
    record([], problems=["cut"], file=("k.py",), seed=1, report="out")
    with pytest.raises(UsageError, match="its seed is 1, not 2"):
        record([], seed=2, report="out", resume=True)
    Path("k.py").write_text("second")
    with pytest.raises(UsageError, match=r"k\.py has changed"):
        record([], report="out", resume=True)
    with pytest.raises(UsageError, match="needs the --report"):
        record([], resume=True)
