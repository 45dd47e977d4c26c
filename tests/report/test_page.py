"""The page of a run, in headless Chromium."""

import random
import shlex

import pytest
from playwright.sync_api import expect

from kernelproof.validation.report.model import Report
from kernelproof.validation.report.page import page as page_of
from kernelproof.validation.report.stored import Run, RunInfo, StoredResult
from kernelproof.validation.session.results import Detail, Grid

MARKUP = "</script><img src=x onerror=alert(1)>\"'&amp; $& {{ 1 }}"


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
