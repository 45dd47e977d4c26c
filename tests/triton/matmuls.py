"""Matmuls on an NVIDIA GPU's matrix units. Those named `wrong_` have a planted fault."""

import torch
import triton
import triton.language as tl

import kernelproof as kp

CONFIGS = [
    triton.Config({"BM": m, "BN": n, "BK": k}, num_warps=4, num_stages=stages)
    for m in (32, 64)
    for n in (64, 128)
    for k in (32, 64)
    for stages in (2, 4)
]
FAULTY = "product[BM=64,BN=64,BK=32,num_warps=4,num_stages=4]"


def product(
    a, b, c, M, N, K, am, ak, bk, bn, cm, cn,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
    FAULT: tl.constexpr = None, PRECISION: tl.constexpr = "ieee", num_stages: tl.constexpr = 3,
):  # fmt: skip
    across = tl.cdiv(N, BN)
    rows = tl.program_id(0) // across * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(0) % across * BN + tl.arange(0, BN)[None, :]
    total, steps = tl.zeros((BM, BN), tl.float32), tl.cdiv(K, BK)
    if FAULT == "tail" and ((BM == 64 and BN == 64) and (BK == 32 and num_stages == 4)):
        steps = tl.maximum(K // BK, 1)
    for step in range(steps):
        k = step * BK + tl.arange(0, BK)
        x = tl.load(a + rows * am + k[None, :] * ak, (rows < M) & (k[None, :] < K), 0.0)
        y = tl.load(b + k[:, None] * bk + columns * bn, (k[:, None] < K) & (columns < N), 0.0)
        total = tl.dot(x, y, total, input_precision=PRECISION)
        if FAULT == "narrow":
            total = total.to(x.dtype).to(tl.float32)
    tl.store(c + rows * cm + columns * cn, total, (rows < M) & (columns < N))


tuned = triton.autotune(CONFIGS, key=["M", "N", "K"])(triton.jit(product))
# With nothing specialized, this one takes a build for each type.
general = triton.jit(product, do_not_specialize=range(12))
TILE = {"BM": 64, "BN": 64, "BK": 32}


def launch(kernel, a, b, c, **settings):
    (m, k), n = a.shape, b.shape[1]

    def grid(tile):
        return (triton.cdiv(m, tile["BM"]) * triton.cdiv(n, tile["BN"]),)

    strides = (*a.strides, *b.strides, *c.strides)
    kernel[grid](a.array, b.array, c.array, m, n, k, *strides, **settings)


def matmul(dtypes=("F16", "BF16"), **facts):
    def of_matrices(op, a, b, c):
        return len(a.shape) == len(b.shape) == 2

    when = {"inputs": 2}
    return kp.kernel(
        kp.MatMul, backend="torch:cuda", dtypes=list(dtypes), when=when, where=of_matrices, **facts
    )


@matmul()
def autotuned(device, op, a, b, c):
    launch(tuned, a, b, c)


@matmul(["F16"])
def wrong_in_one_configuration(device, op, a, b, c):
    launch(tuned, a, b, c, FAULT="tail")


@matmul(["F32", "F16", "BF16"])
def one_tile(device, op, a, b, c):
    launch(general, a, b, c, **TILE)


@matmul(["F32"], multiply="TF32")
def declared_tf32(device, op, a, b, c):
    launch(general, a, b, c, PRECISION="tf32", **TILE)


@matmul(["F32"])
def wrong_for_tf32(device, op, a, b, c):
    launch(general, a, b, c, PRECISION="tf32", **TILE)


@matmul(["F16"])
def wrong_accumulator(device, op, a, b, c):
    launch(general, a, b, c, FAULT="narrow", **TILE)


@matmul(["F32", "F16", "BF16"])
def torch_matmul(device, op, a, b, c):
    # By default cuBLAS may store partial sums in the tensors' type, which `accumulate` would admit.
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    torch.matmul(a.array, b.array, out=c.array)
