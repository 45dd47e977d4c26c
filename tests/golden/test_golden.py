"""Results from Arm Compute Library and ONNX, in the folder that --golden names."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.client import WorkerPool
from kernelproof.device_impl.runtime.loading import built_in_kernels
from kernelproof.validation.check.checking import check_case
from kernelproof.validation.check.preparing import PreparedCase

TARGETS = ["opencl", "simd:avx2", "simd:avx512", "simd:neon", "gles"]

WORKERS = WorkerPool()


def geometry(params, *names):
    pairs = {name: (params[name]["height"], params[name]["width"]) for name in names}
    pad = [params["pad"][side] for side in ("top", "bottom", "left", "right")]
    return {**pairs, "pad": pad, "layout": params["layout"]}


def pooling(params):
    window = geometry(params, "kernel", "stride") | ({"kernel": None} if params["global"] else {})
    ceil_mode, exclude = params["rounding"] == "CEIL", params["exclude_padding"]
    return kp.Pooling(params["pool_type"], ceil_mode=ceil_mode, exclude_padding=exclude, **window)


OPS = {
    "im2col": lambda p: kp.Im2Col(
        bias=p["has_bias"], **geometry(p, "kernel", "stride", "dilation")
    ),
    "elementwise": lambda p: kp.Elementwise(p["operation"], p.get("policy", "wrap")),
    "pooling": pooling,
    "concatenate": lambda p: kp.Concatenate(p["axis"]),
    "conv2d": lambda p: kp.Conv2d(**geometry(p, "stride", "dilation")),
    "matmul": lambda p: kp.MatMul(),
    "softmax": lambda p: kp.Softmax(p["axis"]),
    "quantize": lambda p: kp.Quantize(),
    "dequantize": lambda p: kp.Dequantize(),
}


def as_depthwise(op, image, output):
    """An undilated NCHW im2col of one channel is the depthwise im2col of the batch as channels."""
    if isinstance(op, kp.Im2Col) and op.layout == "NCHW" and image.shape[1] == 1:
        depthwise = kp.DepthwiseIm2Col(op.kernel, op.stride, op.pad, op.dilation, bias=op.bias)
        planes = kp.Tensor.of(image.array.swapaxes(0, 1), image.spec)
        yield depthwise, [planes], kp.Tensor.of(output.array[None], output.spec)


@cache
def read(folder):
    cases = []
    for listing in sorted(Path(folder).glob("*/cases.json")):
        arrays = np.load(listing.with_name("arrays.npz"))
        for entry in json.loads(listing.read_text()):
            *inputs, output = (
                kp.Tensor(arrays[t["array"]], t["dtype"], t["scale"], t["offset"])
                for t in (*entry["inputs"], entry["output"])
            )
            op = OPS[entry["op"]](entry["params"])
            cases += [
                (entry, *c) for c in [(op, inputs, output), *as_depthwise(op, inputs[0], output)]
            ]
    return cases


@pytest.fixture(params=[*OPS, "depthwise_im2col"])
def cases(request):
    folder = request.config.getoption("--golden")
    if folder is None:
        pytest.skip("needs --golden=DIR")
    own = [case for case in read(folder) if case[1].name == request.param]
    assert own, f"{folder} holds no case of {request.param}"
    return own


@pytest.mark.parametrize("backend", ["reference", "oracle"])
def test_definition_matches_within_the_outside_tolerance(cases, backend):
    for entry, op, inputs, output in cases:
        actual = kp.run(op, *inputs, backend=backend, out=output).array
        assert (actual.shape, actual.dtype) == (output.shape, output.array.dtype), entry["id"]
        np.testing.assert_allclose(
            actual.astype(float),
            output.array.astype(float),
            entry["rtol"],
            entry["atol"],
            err_msg=entry["id"],
        )


@pytest.mark.parametrize("target", TARGETS)
def test_device_passes_under_the_derived_bounds(cases, target):
    kernels = [k for k in built_in_kernels() if target in k.targets]
    for entry, op, inputs, output in cases:
        specs = tuple(tensor.spec for tensor in inputs)
        prepared = PreparedCase(kp.Case(op, specs, (output.spec,)), inputs)
        takers = [kernel for kernel in kernels if not kernel.constraints.refusal(prepared.case)]
        assert takers or target == "gles", f"no kernel takes {entry['id']}"
        for kernel in takers:
            verdict = check_case(kernel, WORKERS.worker(kernel, target), prepared, timeout=120)
            if verdict.outcome == "unavailable":
                pytest.skip(verdict.message)
            assert verdict.outcome == "passed", (entry["id"], verdict.message)
