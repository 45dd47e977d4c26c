"""On a host with AVX-512, the peers of `simd:avx2` are held to AVX2."""

import json
import sys

import pytest

from kernelproof.cli import main
from kernelproof.device_impl.backends.simd import benchmark
from kernelproof.device_impl.runtime.processes import host_features
from kernelproof.validation.bench import peers

pytestmark = pytest.mark.skipif("avx2" not in host_features(), reason="needs AVX2")


def test_a_host_without_avx512_holds_nobody(monkeypatch):
    monkeypatch.setattr(benchmark, "host_features", lambda: host_features() - {"avx512f"})
    assert benchmark.instruction_limit("simd:avx2") is None


def test_torch_is_held_and_onnx_runtime_is_named(monkeypatch, capsys, tmp_path):
    pytest.importorskip("onnxruntime")
    monkeypatch.setattr(benchmark, "host_features", lambda: host_features() | {"avx512f"})
    enter, seen = peers.Peer.enter, []

    def capability(_stopwatch):
        import os

        import torch

        return torch.backends.cpu.get_cpu_capability(), os.environ.get("ONEDNN_MAX_CPU_ISA")

    def watched(peer, worker, *rest):
        if peer.name == peers.EAGER:
            seen.append(worker.call(capability, 120).value)
        return enter(peer, worker, *rest)

    monkeypatch.setattr(peers.Peer, "enter", watched)
    case, file = "--case=matmul shape=8x8+8x8 dtype=F32", tmp_path / "bench.json"
    arguments = ["--backend=simd:avx2", case, "--rounds=2", "--threads=1", f"--json={file}"]
    monkeypatch.setattr(sys, "argv", ["kernelproof", "bench", *arguments])
    with pytest.raises(SystemExit) as stop:
        main()
    printed = " ".join(capsys.readouterr().out.split())
    assert stop.value.code == 0, printed
    assert seen == [("AVX2", "AVX2")]
    assert "peers held to AVX2" in printed
    assert "ONNX Runtime cannot be held to AVX2" in printed
    (row,) = json.loads(file.read_text())["rows"]
    assert row["peers_held_to"] == "AVX2"
    assert "ONNX Runtime" in row["unheld_peers"]
