"""Autotuned Triton adds, small enough for the interpreter."""

import torch
import triton
import triton.language as tl

import kernelproof as kp

CONFIGS = [triton.Config({"BLOCK": block}) for block in (8, 16, 32)]


@triton.jit
def add(a, b, out, n, BLOCK: tl.constexpr, MANNER: tl.constexpr):
    if MANNER == "refuse":
        tl.static_assert(BLOCK != 16, "no room")
    if MANNER == "tail" and BLOCK == 16:
        n = n // BLOCK * BLOCK
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(
        out + places, tl.load(a + places, places < n) + tl.load(b + places, places < n), places < n
    )


def launch(tuned, a, b, out, manner):
    tuned[lambda tile: (triton.cdiv(out.numel(), tile["BLOCK"]),)](
        a, b, out, out.numel(), MANNER=manner
    )
    return out


def adding(name, manner="", **tuning):
    tuned = triton.autotune(CONFIGS, key=["n"], **tuning)(add)

    def adapter(device, op, a, b, out):
        first = out.array.copy_(a.array) if manner == "in place" else a.array
        launch(tuned, first, b.array, out.array, manner)

    declared = {"backend": "torch:cpu", "when": {"kind": "add"}, "broadcast": False}
    return kp.kernel(kp.Elementwise, name=name, **declared)(adapter)


def without_16(configs, *_arguments, **_more):
    return [config for config in configs if config.kwargs["BLOCK"] != 16]


right = adding("right")
wrong_with_16 = adding("wrong_with_16", "tail")
pruned = adding("pruned", "tail", prune_configs_by={"early_config_prune": without_16})
refusing_16 = adding("refusing_16", "refuse")
restoring = adding("restoring", "in place", restore_value=["out"])
not_restoring = adding("not_restoring", "in place")
for_tensors = triton.autotune(CONFIGS, key=["n"])(add)


@kp.matches(
    lambda a, b: a + b,
    inputs={"a": "n", "b": "n"},
    backend="torch:cpu",
    dtypes=["F32"],
    sizes={"n": [32, 37]},
    strided=False,
)
def matched(a, b):
    return launch(for_tensors, a, b, torch.zeros_like(a), "tail")
