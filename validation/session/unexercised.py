"""What a kernel's declaration keeps out of its cases, and a pass therefore says nothing about."""

from kernelproof.constraints import Constraints
from kernelproof.dtypes import DType
from kernelproof.notation import format_value
from kernelproof.signature import describe_extents
from kernelproof.strides import VIEWS
from kernelproof.validation.session.catalogue import shared_cases


def unexercised(constraints: Constraints) -> list[str]:
    """Only what the op's own cases hold counts as left out."""
    op = constraints.op
    # A function's op holds no type or parameter beyond those of its declaration.
    cases = [] if op.estimated else shared_cases(op.name, "smoke")
    lacking = {case.dtype for case in cases} - set(constraints.dtypes)
    pinned = [
        f"any {name}" if values == (None,) else f"{name} other than {_joined(values)}"
        for name, values in constraints.pinned.items()
        if any(getattr(case.op, name) not in values for case in cases)
    ]
    quantized = any(dtype.is_quantized for dtype in constraints.dtypes)
    broadcasts = any(case.broadcasts for case in cases)
    overwrites = any(case.op.may_overwrite(0) for case in cases)
    fp8 = [dtype for dtype in DType if dtype.is_fp8]
    takes_fp8 = any(dtype in fp8 for dtype in constraints.dtypes)
    lacking |= {dtype for dtype in fp8 if takes_fp8 and dtype not in constraints.dtypes}
    others = {
        f"outputs other than {_joined(constraints.out_dtypes)}": constraints.out_dtypes,
        "per-channel scales": takes_fp8 and op.per_channel and not constraints.per_channel,
        f"weights other than {_joined(constraints.weights)}": constraints.weights,
        "strided tensors": not constraints.strided,
        **{f"{v} tensors": constraints.strided and v not in constraints.strided for v in VIEWS},
        "empty tensors": not constraints.empty,
        "working in place": not constraints.in_place and overwrites,
        "broadcasting": not constraints.broadcast and broadcasts,
        f"other than {_joined(constraints.inputs)} inputs": constraints.inputs,
        f"ranks other than {_joined(constraints.rank)}": constraints.rank,
        f"batches other than {_joined(constraints.batch)}": constraints.batch,
        **{f"axis {a} off multiples of {n}": True for a, n in constraints.multiple_of.items()},
        **{f"{a} other than {describe_extents(n)}": True for a, n in constraints.sizes.items()},
        **{f"values of {name} outside {ends}": True for name, ends in constraints.within.items()},
        "unequal height and width parameters": constraints.square,
        "asymmetric pads": constraints.symmetric_pad,
        "requantization": constraints.same_quantization and quantized,
        "what `where` declines": constraints.where,
    }
    types = [", ".join(sorted(lacking))] if lacking else []
    return [*types, *pinned, *(words for words, applies in others.items() if applies)]


def _joined(values: tuple[object, ...]) -> str:
    return " or ".join(map(format_value, values))
