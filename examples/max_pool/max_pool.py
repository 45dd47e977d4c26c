import kernelproof as kp


@kp.kernel(kp.Pooling, backend="opencl", when={"kind": "max", "layout": "NCHW", "kernel": [2, 3]})
def max_pool(device, op, src, dst):
    sizes = [*src.shape, *dst.shape[2:], *op.kernel, *op.stride, op.pad.top, op.pad.left]
    device.launch("max_pool.cl", "max_pool", grid=(dst.size,), args=[src, dst, *sizes])
