import contextlib
import os
import shutil
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from kernelproof.cli import main
from kernelproof.device_impl.runtime.driver import DeviceInfo
from kernelproof.outcomes import Outcome
from kernelproof.validation.report.recorder import Recorder
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.results import Result


@pytest.fixture
def result():
    """The result of adding two vectors of a length."""

    def result(length, outcome="passed", **fields):
        case = f"elementwise shape={length}+{length} dtype=F32 kind=add"
        usual = {"case": case, "op": "elementwise", "dtype": "F32", "kernel": "add"}
        usual |= {"backend": "opencl", "device": "Board"}
        if Outcome(outcome).failed:
            usual |= {"message": "1 element wrong", "replay": f"kernelproof replay '{case}' k.py"}
        return Result(outcome=Outcome(outcome), **usual | fields)

    return result


@pytest.fixture
def record(tmp_path, monkeypatch):
    """Stores results as a run, in a working folder of the test's own. `info` sets run.json."""
    monkeypatch.chdir(tmp_path)

    def record(results, driver="1.0", problems=(), info=None, **options):
        recorder = Recorder(Options(**options))
        recorder.start()
        recorder.add_devices({r.backend: DeviceInfo(r.device, driver) for r in results if r.device})
        for name, value in ({"folder": str(tmp_path)} | (info or {})).items():
            setattr(recorder.run.info, name, value)
        for each in results:
            recorder.add(each)
        recorder.finish(problems)
        return recorder

    return record


@pytest.fixture
def report(monkeypatch, capsys):
    """The exit status and the output of `kernelproof report`."""

    def report(*arguments):
        monkeypatch.setattr(sys, "argv", ["kernelproof", "report", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return report


@pytest.fixture(scope="module")
def browser():
    """The Chromium that CHROMIUM names, or else the system's."""
    expect.set_options(timeout=30_000)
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
