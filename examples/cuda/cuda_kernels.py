"""Two CUDA kernels. Check with: kernelproof check cuda_kernels.py --sanitize"""

import kernelproof as kp

TYPES = {"F32": "float", "F16": "half", "BF16": "nv_bfloat16"}
THREADS, TILE = 128, 16


@kp.kernel(kp.Softmax, backend="cuda", dtypes=list(TYPES), when={"axis": -1})
def softmax(device, op, x, y):
    width = x.shape[-1]
    device.launch(
        "softmax.cu",
        f"softmax<{TYPES[x.dtype]}>",
        args=[x, y, width],
        grid=x.size // width * THREADS,
        local=THREADS,
        shared=4 * THREADS,
    )


@kp.kernel(kp.MatMul, backend="cuda", when={"rank": 2, "activation": None}, tile=TILE)
def matmul(device, op, a, b, c):
    (m, k), n = a.shape, b.shape[1]
    args = [a, b, c, m, n, k]
    device.launch(
        "matmul.cu", "matmul", args=args, grid=(n, m), local=(TILE, TILE), defines={"TILE": TILE}
    )
