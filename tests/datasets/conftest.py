import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from kernelproof.cli import main
from kernelproof.fixtures import values
from kernelproof.fixtures.registry import registered


@pytest.fixture(autouse=True)
def _own_folder_and_registries(tmp_path, monkeypatch):
    values.generator_named("halfway")  # loads the built-in ones, which must outlive the test
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(values, "_GENERATORS", dict(values._GENERATORS))
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = dict(registered)
    registered.clear()
    yield
    registered.clear()
    registered.update(before)


@pytest.fixture
def examples():
    return Path(__file__).parents[2] / "examples"


@pytest.fixture
def write(tmp_path):
    def write(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode(encoding))
        return name

    return write


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs a command in this process, which has already paid for the imports."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["kernelproof", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stopped.value.code, out=out, err=err)

    return run


@pytest.fixture
def listed(cli):
    """The ids of a dataset's cases."""

    def listed(dataset, *arguments):
        run = cli("check", "--list", "--dataset", dataset, *arguments)
        assert run.status == 0, run.err
        return run.out.splitlines()

    return listed


@pytest.fixture
def refusal(cli):
    """The message with which a dataset is refused."""

    def refusal(dataset, *arguments):
        run = cli("check", "--list", "--dataset", dataset, *arguments)
        assert (run.status, run.out) == (2, "")
        return run.err

    return refusal
