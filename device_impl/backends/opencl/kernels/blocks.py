import math

from kernelproof.constraints import ANY
from kernelproof.device_impl.backends.opencl.kernels import host
from kernelproof.device_impl.backends.opencl.kernels.rows import rows_struct
from kernelproof.device_impl.backends.opencl.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.adapter_helpers import activation_fields, merged, pieces
from kernelproof.device_impl.runtime.block_operands import TYPES, Factors, Product, as_bytes
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.dtypes import BLOCK, DType
from kernelproof.ops.dequantize import Dequantize
from kernelproof.ops.matmul import MatMul

_TILE_ROWS = 4
_GPU_TEAM = 32
_GPU_WIDTH = 4  # so that neighbouring work items store neighbouring vectors


@kernel(Dequantize, backend="opencl", dtypes=TYPES, strided="any", empty=True)
def opencl_block_dequantize(
    device: Device, _op: Dequantize, src: DeviceTensor, dst: DeviceTensor
) -> None:
    if dst.size:
        _dequantize(device, src.dtype, *as_bytes(src, dst))


@packing_views
def _dequantize(device: Device, dtype: DType, src: DeviceTensor, dst: DeviceTensor) -> None:
    launcher = host.Launcher(device, src, dst)
    width = _GPU_WIDTH if launcher.on_gpu else BLOCK // 2
    items, defines = dst.size // (2 * width), {"WIDTH": width, "ON_GPU": int(launcher.on_gpu)}
    *rows, length = dst.shape
    outer = merged(rows, src.strides[:-1], (0,) * len(rows), dst.strides[:-1])
    args = [src, dst, TYPES.index(dtype), TYPES.index(dst.dtype), launcher.axis(length // BLOCK)]
    args += [rows_struct(launcher, outer), items]
    launcher.launch("block_dequantize.cl", "dequantize_blocks", args, items, defines, "blocks")


@kernel(
    MatMul,
    backend="opencl",
    dtypes=TYPES,
    out_dtypes=TYPES[:3],
    when={"activation": ANY},
    strided="any",
    empty=True,
    nan="ignore",
)
def opencl_block_matmul(device: Device, op: MatMul, *tensors: DeviceTensor) -> None:
    a, b, *_, dst = tensors
    if dst.size:
        _multiply(device, Factors.of(op.activation, a, b), *as_bytes(*tensors))


@packing_views
def _multiply(device: Device, factors: Factors, *tensors: DeviceTensor) -> None:
    activation, a_type, b_type, blocks = factors
    a, b, dst = product = Product.of(tensors[0], tensors[1], tensors[-1])
    *batch, rows, columns = dst.shape
    launcher, tiles = host.Launcher(device, *tensors), pieces(rows, _TILE_ROWS)
    team, teams = _GPU_TEAM if launcher.on_gpu else 1, math.prod(batch) * columns * tiles
    a_batch, *other_batches = product.batch_strides
    a_batch = tuple(stride * a.dtype.itemsize for stride in a_batch)
    sizes = launcher.indices(
        *(rows, blocks, teams, a.strides[-2] * a.dtype.itemsize, b.strides[-2], dst.strides[-2]),
        *(*launcher.axis_fields(tiles), *launcher.axis_fields(columns)),
    )
    args = [
        *(a, b, tensors[2] if tensors[3:] else None, dst),
        *map(TYPES.index, (a_type, b_type, dst.dtype)),
        *(host.packed(*activation_fields(activation)), sizes),
        rows_struct(launcher, merged(batch, a_batch, *other_batches)),
    ]
    defines = {"ELEMENT": "float", "LANES": 1, "TILE_ROWS": _TILE_ROWS}
    defines |= {"WIDTH": BLOCK // 2, "ON_GPU": int(launcher.on_gpu)}
    defines |= {"TEAM": team, "GROUP_SIZE": launcher.group_size}
    launcher.launch("block_matmul.cl", "multiply_blocks", args, teams * team, defines, "blocks")
