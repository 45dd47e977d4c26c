"""These tests need an NVIDIA GPU and compute-sanitizer, and fail without: `make test-gpu`."""

import shutil
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "cuda"


@pytest.fixture
def example(tmp_path):
    """Copies the example, with some text of one source replaced, and gives the folder."""

    def copied(source="matmul.cu", *edits):
        shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
        text = (tmp_path / source).read_text()
        for old, new in edits:
            assert old in text
            text = text.replace(old, new, 1)
        (tmp_path / source).write_text(text)
        return tmp_path

    return copied


@pytest.fixture
def run(shell):
    """Gives the output of a command that must end with this status."""

    def run(line, folder, status):
        done = shell(line, folder)
        print(done.stdout)
        assert done.returncode == status
        return " ".join(done.stdout.split())

    return run
