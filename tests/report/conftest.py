import sys

import pytest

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
