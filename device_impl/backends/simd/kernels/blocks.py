import math

from kernelproof.constraints import ANY
from kernelproof.device_impl.backends.simd.kernels import common as c
from kernelproof.device_impl.backends.simd.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.adapter_helpers import pieces
from kernelproof.device_impl.runtime.block_operands import TYPES, Factors, Product, as_bytes
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.dtypes import BLOCK, DType
from kernelproof.ops.dequantize import Dequantize
from kernelproof.ops.matmul import MatMul
from kernelproof.tensors import Shape

_LARGEST_GROUP = 16  # blocks, in a vector of 2048 bits
_PACKED_CODES, _PACKED_FLOATS = 64, 128  # bytes for each block
_PANEL_COLUMNS = 64
_PRODUCTS_PER_STEP = 16


@kernel(Dequantize, backend=c.LEVELS, dtypes=TYPES, strided="any", empty=True)
def simd_block_dequantize(
    device: Device, _op: Dequantize, x: DeviceTensor, out: DeviceTensor
) -> None:
    _dequantize(device, x.dtype, *as_bytes(x, out))


@packing_views
def _dequantize(device: Device, dtype: DType, x: DeviceTensor, out: DeviceTensor) -> None:
    job = device.struct(x, out, TYPES.index(dtype), c.type_number(out), out.shape[-1] // BLOCK)
    rows = _axes(device, out.shape[:-1], x.strides[:-1], out.strides[:-1])
    work = c.work(device, out.size // BLOCK, out.size)
    device.launch("block_dequantize.c", "dequantize_blocks", args=[job, rows], **work)


@kernel(
    MatMul,
    backend=c.LEVELS,
    dtypes=TYPES,
    out_dtypes=c.FLOATS,
    when={"activation": ANY},
    strided="any",
    empty=True,
    nan="propagate",
)
def simd_block_matmul(device: Device, op: MatMul, *tensors: DeviceTensor) -> None:
    a, b, *_ = tensors
    _multiply(device, Factors.of(op.activation, a, b), *as_bytes(*tensors))


@packing_views
def _multiply(device: Device, factors: Factors, *tensors: DeviceTensor) -> None:
    activation, a_type, b_type, blocks = factors
    a, b, out = Product.of(tensors[0], tensors[1], tensors[-1])
    *batch, rows, columns = out.shape
    size = _PACKED_CODES if a_type.is_block else _PACKED_FLOATS
    row_bytes = pieces(blocks, _LARGEST_GROUP) * _LARGEST_GROUP * size
    product = Product(device.scratch((*a.shape[:-1], row_bytes), "U8"), b, out)
    job = device.struct(
        *(a, b, tensors[2] if tensors[3:] else None, product.a, out),
        *(TYPES.index(a_type), TYPES.index(b_type), c.type_number(out)),
        *c.activation_fields(activation),
        *(rows, columns, blocks, *(tensor.strides[-2] for tensor in product)),
    )
    args = [job, _axes(device, a.shape[:-1], a.strides[:-1])]
    work = c.work(device, math.prod(a.shape[:-1]), a.size)
    device.launch("block_matmul.c", "pack", args=args, **work)
    args = [job, _axes(device, tuple(batch), *product.batch_strides)]
    panels = math.prod(batch) * pieces(columns, _PANEL_COLUMNS)
    work = c.work(device, panels, out.size * (1 + blocks * BLOCK // _PRODUCTS_PER_STEP))
    variant = "integer_dots" if a_type.is_block else "float_dots"
    device.launch("block_matmul.c", "multiply", args=args, variant=variant, **work)


def _axes(device: Device, shape: Shape, *strides: Shape) -> object:
    return device.struct(*c.axes_fields(shape, *strides))
