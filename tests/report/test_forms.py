import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

MARKUP = "<b>a</b> | ``` ` [x](y)\n```\n# ]]> \x00\x1b[31m\udc80"


def test_junit_counts_each_outcome(record, result):
    outcomes = ("passed", "mismatch", "crashed", "unsupported", "known_failure")
    record([result(n, outcome) for n, outcome in enumerate(outcomes, 1)], report="out")
    root = ElementTree.parse("out/junit.xml").getroot()
    assert [root.get(n) for n in ("tests", "failures", "errors", "skipped")] == ["5", "2", "0", "2"]
    assert result(2, "mismatch").replay in root.find(".//failure").text


@pytest.mark.parametrize("outcomes", [["unavailable"], ["passed", "unsupported"]])
def test_what_did_not_run_is_no_pass_in_any_form(record, result, outcomes):
    results = [result(n, outcome) for n, outcome in enumerate(outcomes, 1)]
    record(results, fail_on=("unsupported",), report="out")
    assert ElementTree.parse("out/junit.xml").getroot().get("errors") == "1"
    assert "✅" not in Path("out/summary.md").read_text()
    assert "verdict passed" not in Path("out/index.html").read_text()


def test_users_text_stays_text(record, result):
    fields = dict.fromkeys(("kernel", "message", "replay", "backend", "op", "known"), MARKUP)
    record([result(1, "build_failed", **fields)], report="out")
    assert "<b>a</b> | ```" in ElementTree.parse("out/junit.xml").find(".//failure").text
    html = MarkdownIt("commonmark").enable("table").render(Path("out/summary.md").read_text())
    assert "&lt;b&gt;a&lt;/b&gt; | ```" in html
    assert not [tag for tag in ("<b>", "<a ", "<h1>") if tag in html]
    assert html.count("<td>") == 2


@pytest.mark.parametrize("file", ["index.html", "summary.md"])
def test_caveats_are_stated(record, result, file):
    results = [
        result(1, tolerance=0.01),
        result(2, weak=True, loosened_by=["ulp exp=8", "accumulate=F16"]),
        result(3, backend="simd:neon", device="Unicorn", emulated=True),
        result(4, known="known.toml, entry 1: old tail"),
    ]
    record(results, report="out")
    text = Path("out", file).read_text()
    for caveat in ("add: tolerance 0.01", "Weak passes", "simd:neon: Unicorn", "no longer fail"):
        assert caveat in text
    assert "add: ulp exp=8, accumulate=F16" in text


@pytest.mark.parametrize("file", ["junit.xml", "summary.md"])
def test_replay_line_works_wherever_it_is_pasted(record, result, tmp_path, file):
    (folder := tmp_path / "Ann's $HOME; x").mkdir()
    record([result(1, "mismatch")], report="out", info={"folder": str(folder)})
    text = Path("out", file).read_text()
    if file == "junit.xml":
        text = ElementTree.fromstring(text).find(".//failure").text
    line = re.search(r"cd .*", text)[0]
    pasted = subprocess.check_output(["sh", "-c", f"kernelproof() {{ pwd; }}; {line}"], text=True)
    assert pasted == f"{folder}\n"


def test_run_without_a_folder_shows_the_bare_line(record, result):
    record([result(1, "mismatch")], report="out", info={"folder": ""})
    assert f"\n{result(1, 'mismatch').replay}\n" in Path("out/summary.md").read_text()


def test_unreadable_figures_are_named_and_cost_no_page(record, result, report):
    record([result(1)], report="out")
    Path("out/bench.json").write_text('{"format": 1, "rows": [{"name": "add"}]}')
    status, output = report("out")
    assert status == 2
    assert "bench.json: the field 'backend' is missing" in output
    assert "Unreadable figures" in Path("out/index.html").read_text()
