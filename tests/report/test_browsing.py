"""Browsing the page that `kernelproof report` makes of two stored nights."""

import json
import shlex
from collections import Counter
from pathlib import Path

import pytest
from playwright.sync_api import expect

RUN = json.loads(Path(__file__).with_name("format1").joinpath("before/run.json").read_text())


def add(length, outcome="passed", **fields):
    case = f"elementwise shape={length}+{length} dtype=F32 kind=add"
    usual = {"case": case, "op": "elementwise", "dtype": "F32", "kernel": "add"}
    usual |= {"backend": "opencl", "device": "Board", "outcome": outcome}
    if outcome in ("mismatch", "crashed"):
        usual |= {"message": "1 element wrong", "replay": f"kernelproof replay '{case}' k.py"}
    return usual | fields


def softmax(length, outcome="passed", fields="", **rest):
    case = f"softmax shape={length} dtype=F32{fields}"
    return add(length, outcome, case=case, op="softmax", kernel="soft", **rest)


@pytest.fixture
def page_of(report, tmp_path):
    def stored(day, results, options):
        (folder := tmp_path / f"night{day}").mkdir()
        run = RUN | {"id": folder.name, "started": f"2030-01-0{day}T00:00:00+00:00"}
        run |= {"planned": len(results), "counts": Counter(r["outcome"] for r in results)}
        run["options"] = RUN["options"] | options
        (folder / "run.json").write_text(json.dumps(run))
        (folder / "results.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in results))
        return folder

    def page_of(before, tonight, **options_before):
        baseline = stored(1, before, options_before)
        report(stored(2, tonight, {}), "--baseline", baseline, "-o", tmp_path / "page")
        return tmp_path / "page/index.html"

    return page_of


@pytest.fixture
def varied(page_of):
    """Several devices, and all that a count could wrongly take in or leave out."""
    steady = [
        *(softmax(1, backend=b) for b in ("gles", "numpy", "opencl", "simd", "simd:neon")),
        softmax(2, fields=" beta=2", variant="tile", weak=True),
        softmax(3, fields=" beta=2.5", variant="tile 8"),
        softmax(4, "unsupported", " beta=2", message="beta=2.5 only", variant="tile"),
        softmax(5, "known_failure", " memory_pad=1", known="old"),
        add(1, backend="gles"),
    ]
    lost = add(9, kernel="lost", weak=True, variant="tile")
    tonight = [add(2, "mismatch"), add(3, "crashed"), add(4, "unsupported")]
    return page_of([*steady, add(2), add(3), add(4), lost], [*steady, *tonight])


def test_every_count_equals_the_list_that_it_opens(opened, varied):
    with opened(varied) as page:
        counts = page.evaluate(
            """[...document.querySelectorAll("[data-filter]")].flatMap((link) => {
                const number = (link.querySelector("small") ?? link).textContent.match(/\\d+/);
                link.click();
                const listed = document.querySelectorAll("#list .case").length;
                return number ? [[link.dataset.filter, Number(number[0]), listed]] : [];
            })"""
        )
    assert len(counts) > 40
    assert [count for count in counts if count[1] != count[2]] == []


def test_search_finds_devices_and_outcomes(opened, varied):
    with opened(varied) as page:
        for words, count in {
            "gles softmax": 1,
            "board crashed": 1,
            "failing": 2,
            "neon": 1,
        }.items():
            page.get_by_label("Search").fill(words)
            expect(page.locator("#list .case")).to_have_count(count)


def test_filters_survive_back_and_reload(opened, varied):
    with opened(varied) as page:
        search, cases = page.get_by_label("Search"), page.locator("#list .case")
        search.fill("gles")
        page.locator(".tile.gone").click()
        page.get_by_role("link", name="Matrix").click()
        page.reload()
        expect(page.locator("select[name=show]")).to_have_value("gone")
        page.go_back()
        page.go_back()
        expect(search).to_have_value("gles")
        page.goto("about:blank")
        page.go_back()
        expect(search).to_have_value("gles")
        expect(cases).to_have_count(2)


def test_bar_and_matrix_on_a_phone(opened, varied):
    with opened(varied, viewport={"width": 390, "height": 700}) as page:
        for link in page.locator("nav a").all():
            expect(link).to_be_in_viewport(ratio=1)
        page.get_by_role("link", name="Matrix").click()
        page.locator("#matrix .scroll").evaluate("(matrix) => (matrix.scrollLeft = 150)")
        seen_across = """(row) => [20, 80, 140, 200, 260, 320].map((x) => {
            const y = row.getBoundingClientRect().top + 12;
            return document.elementFromPoint(x, y).closest("td, th").cellIndex;
        })"""
        headings, cells = (page.locator(".matrix tr").nth(n).evaluate(seen_across) for n in (0, 1))
        assert headings == cells
        assert cells[-1] > 2


def test_every_check_is_said_to_have_run_again_only_if_it_has(opened, page_of):
    with opened(page_of([add(1), softmax(1)], [add(1)], fuzz=5)) as page:
        expect(page.locator("#changes")).to_contain_text("newly failing")
        expect(page.locator("#changes")).not_to_contain_text("has run again")


def test_a_replay_line_names_the_folder_of_its_run(opened, shell, tmp_path):
    (project := tmp_path / "my kernels").mkdir()
    (project / "k.py").write_text(
        "import kernelproof as kp\n"
        "@kp.kernel(kp.Softmax, backend='numpy')\n"
        "def zeros(device, op, x, out):\n"
        "    out.array[...] = 0\n"
    )
    (project / "one.csv").write_text("op,shape,dtype\nsoftmax,4,F32\n")
    assert shell("kernelproof check k.py --dataset one.csv --report out", project).returncode == 1
    with opened(project / "out/index.html") as page:
        page.locator(".finding .copy").click()
        line = page.evaluate("navigator.clipboard.readText()")
    assert line.startswith(f"cd {shlex.quote(str(project))} && kernelproof replay ")
