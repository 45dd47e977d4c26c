"""The commands on a machine whose GPUs, if it has any, are hidden."""

from pathlib import Path

import pytest

from kernelproof.device_impl.backends import wrapper_of
from kernelproof.device_impl.backends.cuda.grids import Limits, blocks_and_threads
from kernelproof.device_impl.runtime.faults import AdapterError
from kernelproof.device_impl.runtime.launch import Launch, Program
from kernelproof.errors import MissingFeature

EXAMPLE = Path(__file__).parents[2] / "examples" / "cuda"


def test_the_example_is_unavailable_with_the_remedy(shell):
    line = "kernelproof replay 'softmax shape=3' cuda_kernels.py --kernel softmax --backend cuda"
    done = shell(f"CUDA_VISIBLE_DEVICES= {line}", EXAMPLE)
    assert done.returncode == 1
    assert "softmax on cuda: unavailable: needs " in done.stdout


@pytest.mark.parametrize(("version", "shared_too"), [("2025.3", False), ("2999.1", True)])
def test_initcheck_follows_shared_memory_where_it_can(tmp_path, monkeypatch, version, shared_too):
    (tool := tmp_path / "compute-sanitizer").write_text(f"#!/bin/sh\necho Version {version}.1.0")
    tool.chmod(0o755)
    monkeypatch.setattr("shutil.which", lambda *_, **__: str(tool))
    command = wrapper_of("torch:cuda:initcheck")
    assert "--tool=initcheck" in command
    assert ("--initcheck-address-space=all" in command) == shared_too
    assert wrapper_of("torch:cuda") == wrapper_of("cuda") == []


def sizes(grid, local=None, shared=0):
    launch = Launch(Program(()), "k", (), grid, local, shared=shared)
    return blocks_and_threads(launch, Limits(threads=512, shared_bytes=99 << 10))


def test_a_grid_counts_threads():
    assert sizes((33, 5), (16, 4)) == ((3, 2, 1), (16, 4, 1))
    assert sizes((24,)) == ((3, 1, 1), (8, 1, 1))


@pytest.mark.parametrize(
    ("launch", "error", "words"),
    [
        ((None,), AdapterError, "grid must be"),
        (((8, 8), (8,)), AdapterError, "for each axis"),
        (((1024,), (1024,)), AdapterError, "a block of k has at most 512"),
        (((1, 70000), (1, 1)), AdapterError, r"makes \(1, 70000\) blocks"),
        (((1,), (1,), 200 << 10), MissingFeature, "0 to 101376 bytes"),
        (((1,), (1,), 1 << 20), AdapterError, "0 to 101376 bytes"),
    ],
)
def test_a_launch_that_cannot_run_says_why(launch, error, words):
    with pytest.raises(error, match=words):
        sizes(*launch)
