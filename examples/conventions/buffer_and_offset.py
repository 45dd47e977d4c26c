"""CLBlast's convention: buffer and offset, one image a call, and a K x P result."""

import kernelproof as kp

WHEN = {"layout": "NCHW", "groups": 1, "bias": False, "ceil_mode": False, "symmetric_pad": True}


@kp.kernel(kp.Im2Col, backend="opencl", when=WHEN, transposed_output=True)
def im2col(device, op, src, dst):
    _, channels, height, width = src.shape
    rows, across = op.output_extent(height, width)
    sizes = [height, width, channels, rows, across, *op.kernel, op.pad.top, op.pad.left]
    sizes += [*op.stride, *op.dilation]
    for image, matrix in zip(src, dst, strict=True):
        args = [*sizes, image.buffer, image.offset, matrix.buffer, matrix.offset]
        grid = (across, rows * channels)
        device.launch("buffer_and_offset.cl", "im2col", args=args, grid=grid, local=(8, 8))
