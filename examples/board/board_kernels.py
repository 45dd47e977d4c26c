"""Declares what the kernel in board.c takes, so that `kernelproof export` makes cases to fit it."""

import kernelproof as kp


@kp.kernel(
    kp.Pooling,
    backend="numpy",
    dtypes=["F32"],
    when={"kind": "max", "layout": "NCHW", "kernel": [2, 3, (2, 3), (5, 1)]},
    nan="ignore",
)
def board_max_pool(device, op, src, dst):
    raise kp.Unsupported("it runs on the board; use `kernelproof export` and `verify`")
