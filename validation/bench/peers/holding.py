"""Holds the peers to a kernel's instruction set, on a host that has a wider one."""

from collections.abc import Collection, Mapping
from pathlib import Path

from kernelproof.device_impl.backends import part_of
from kernelproof.validation.bench.peers import EAGER, ONNX_RUNTIME

_VARIABLES = {
    "AVX2": {
        "ATEN_CPU_CAPABILITY": "avx2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "FBGEMM_ENABLE_INSTRUCTIONS": "AVX2",  # torch's quantized operators
        "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX512F,-AVX512VL",  # memcpy and memset
    }
}


def instruction_limit(target: str) -> str | None:
    """The instruction set of this target's kernels, if the host has a wider one."""
    stated = getattr(part_of(target, "benchmark"), "instruction_limit", None)
    return stated(target) if stated else None


def variables(limit: str | None) -> Mapping[str, str]:
    """The environment of a peer's process. The libraries read it when they are loaded."""
    return _VARIABLES[limit] if limit else {}


def exceptions(limit: str | None, peers: Collection[str], multiplies: bool) -> dict[str, str]:
    """Those of the peers that may use wider instructions all the same, each with the reason.

    `multiplies` says whether the op is one of matrix products.
    """
    reasons = {ONNX_RUNTIME: "it has no such setting"}
    if limit and multiplies and "GenuineIntel" not in Path("/proc/cpuinfo").read_text():
        reasons[EAGER] = "MKL takes the setting only on Intel processors"
    return {peer: why for peer, why in reasons.items() if limit and peer in peers}
