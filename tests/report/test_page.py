"""The page in headless Chromium: the one that CHROMIUM names, or else the system's."""

import contextlib
import os
import random
import shlex
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from kernelproof.validation.report.model import Report
from kernelproof.validation.report.page import page as page_of
from kernelproof.validation.report.stored import Run, RunInfo, StoredResult
from kernelproof.validation.session.results import Detail, Grid

MARKUP = "</script><img src=x onerror=alert(1)>\"'&amp; $& {{ 1 }}"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium; install it")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def opened(browser):
    """Opens a page, which must then make no request and raise no error."""

    @contextlib.contextmanager
    def opened(file, **settings):
        address, troubles = Path(file).resolve().as_uri(), []
        permissions = ["clipboard-read", "clipboard-write"]
        with browser.new_context(offline=True, permissions=permissions, **settings) as context:
            page = context.new_page()
            for event in ("console", "pageerror", "dialog"):
                page.on(event, lambda trouble: troubles.append(trouble))
            page.on("request", lambda r: r.url == address or troubles.append(r.url))
            page.goto(address)
            expect(page.locator("#count")).to_contain_text("checks")
            yield page
        assert not troubles

    return opened


@pytest.fixture
def regressed(record, result):
    def grid(name, *cells):
        return Grid(name, [len(cells)], [0, 0], [list(cells)])

    grids = grid("expected", "1", "2"), grid("actual", "1", "9"), grid("wrong", "", "7")
    shrunk = Detail(result(2).case, "1 of 2 wrong", "kernelproof replay 'small' k.py", [], *grids)
    steady = [result(n, bound_used=n / 100, variant=f"tile{n % 2}") for n in range(1, 41)]
    absent = result(1, "unavailable", backend="gles", device="", message="no EGL")
    record([*steady, absent, result(50), result(60)], history="runs")
    record([*steady, absent, result(50, "mismatch", shrunk=shrunk)], history="runs")
    return "runs/index.html"


def copied(page):
    return page.evaluate("navigator.clipboard.readText()")


def test_filter_drill_down_and_copy(opened, regressed, result, tmp_path):
    cd = f"cd {shlex.quote(str(tmp_path))} && "
    with opened(regressed) as page:
        count, cases = page.locator("#count"), page.locator("#list .case")
        expect(page.locator("h1")).to_have_text("1 check newly failing")
        expect(page.locator(".finding .actual .wrong")).to_have_text("9")
        page.locator(".finding .copy").click()
        expect(page.locator(".finding .copy")).to_have_text("Copied")
        assert copied(page) == cd + "kernelproof replay 'small' k.py"

        page.get_by_role("button", name="Show more").click()
        expect(cases).to_have_count(43)
        page.locator(".cell.not_run").first.click()
        expect(count).to_have_text("1 of 43 checks")
        expect(cases).to_contain_text("no EGL")
        page.locator(".tile.gone").click()
        expect(cases).to_contain_text("shape=60+60")
        page.get_by_text("Variants", exact=True).click()
        page.locator(".chip", has_text="tile1").click()
        expect(count).to_have_text("20 of 43 checks")

        page.get_by_role("button", name="Clear").click()
        page.get_by_label("Search").fill("SHAPE=5 -tile")
        expect(count).to_have_text("1 of 43 checks")
        cases.locator("summary").click()
        cases.locator(".copy").click()
        expect(cases.locator(".copy")).to_have_text("Copied")
        assert copied(page) == cd + result(50, "mismatch").replay
        page.locator("select[name=show]").select_option("passed")
        expect(count).to_have_text("0 of 43 checks")


@pytest.fixture
def varied(record, result):
    """Several devices, and all that a count could wrongly take in or leave out."""

    def softmax(number, outcome="passed", fields="", **rest):
        case = f"softmax shape={number} dtype=F32{fields}"
        return result(number, outcome, case=case, op="softmax", kernel="soft", **rest)

    steady = [
        *(softmax(1, backend=b) for b in ("gles", "numpy", "opencl", "simd", "simd:neon")),
        softmax(2, fields=" beta=2", variant="tile", weak=True),
        softmax(3, fields=" beta=2.5", variant="tile 8"),
        softmax(4, "unsupported", " beta=2", message="beta=2.5 only", variant="tile"),
        softmax(5, "known_failure", " memory_pad=1", known="old"),
        result(1, backend="gles"),
    ]
    lost = result(9, kernel="lost", weak=True, variant="tile")
    record([*steady, result(2), result(3), result(4), lost], history="runs")
    tonight = [result(2, "mismatch"), result(3, "crashed"), result(4, "unsupported")]
    record([*steady, *tonight], history="runs")
    return "runs/index.html"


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


def test_keyboard_on_a_dark_phone(opened, regressed):
    with opened(regressed, viewport={"width": 360, "height": 700}, color_scheme="dark") as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 23)")
        page.locator(".fold").press("Enter")
        expect(page.locator(".matrix .type")).to_be_hidden()
        for key in ("Tab", "Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#count")).to_have_text("41 of 43 checks")
        for key in ("Tab", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#list .case[open]")).to_contain_text("1 element wrong")


def test_users_text_stays_text(opened, record, result):
    case = f"elementwise name={shlex.quote(MARKUP)} shape=1+1 dtype=F32 kind=add"
    replay = shlex.join(["kernelproof", "replay", case])
    fields = dict.fromkeys(("kernel", "message", "device", "variant", "printed", "op"), MARKUP)
    record([result(1)], history="runs")
    record([result(1, "build_failed", case=case, replay=replay, **fields)], history="runs")
    with opened("runs/index.html") as page:
        expect(page.locator("img")).to_have_count(0)
        expect(page.locator(".finding pre").first).to_have_text(MARKUP)
        page.locator(".cell.failed").first.click()
        expect(page.locator("#list .who b")).to_have_text(MARKUP)
        assert page.locator("#list .replay code").text_content().endswith(f" && {replay}")


@pytest.mark.slow
def test_100000_results_take_under_10_mb(opened, result, tmp_path):
    draw = random.Random(0)
    entries = [
        StoredResult(result(n // 4 + 1, kernel=f"add{n % 4}", bound_used=draw.random()))
        if n % 4
        else StoredResult(result(n // 4 + 1, "unsupported", message=draw.randbytes(300).hex()))
        for n in range(100_000)
    ]
    info = RunInfo(id="large", started="2030-01-01T00:00", seed=0, finished=True)
    file = tmp_path / "index.html"
    file.write_text(page_of(Report([Run(info, entries)])))
    assert file.stat().st_size < 10**7
    with opened(file) as page:
        page.get_by_label("Search").fill('"shape=777+777"')
        expect(page.locator("#count")).to_have_text("4 of 100,000 checks")
