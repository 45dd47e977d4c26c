"""CLBlast's convention: buffer and offset, one image a call, and a K x P result."""

import kernelproof as kp

WHEN = {"layout": "NCHW", "groups": 1, "bias": False, "ceil_mode": False, "symmetric_pad": True}


@kp.kernel(kp.Im2Col, backend="opencl", when=WHEN)
def im2col(device, op, src, dst):
    batch, channels, height, width = src.shape
    rows, across = op.output_extent(height, width)
    sizes = [height, width, channels, rows, across, *op.kernel, op.pad.top, op.pad.left]
    sizes += [*op.stride, *op.dilation]
    columns = device.scratch((batch, dst.shape[2], dst.shape[1]), "F32")
    for image, matrix in zip(src, columns, strict=True):
        args = [*sizes, image.buffer, image.offset, matrix.buffer, matrix.offset]
        grid = (across, rows * channels)
        device.launch("buffer_and_offset.cl", "im2col", args=args, grid=grid, local=(8, 8))
    dst.write(columns.read().swapaxes(-1, -2))
