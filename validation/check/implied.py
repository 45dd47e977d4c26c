"""The signature of an op that declares none."""

from collections.abc import Sequence

from kernelproof.signature import Operand, Signature
from kernelproof.tensors import Shape


def implied_signature(examples: Sequence[Sequence[Shape]], fixed: Sequence[str] = ()) -> Signature:
    """For an op that names no axes, from examples of its inputs that agree in their ranks.

    Axes that are equal in every example are taken for one, which is named by its first place:
    `x0_1` is axis -1 of input 0. Any that is always 1 stays so, unless the first input's last axis
    is such. So does any that is `fixed` and has the same extent in all examples.
    """
    names: dict[tuple[int, ...], str] = {}
    inputs = {}
    for index, shapes in enumerate(zip(*examples, strict=True)):
        axes = []
        for axis in range(-len(shapes[0]), 0):
            extents = tuple(shape[axis] for shape in shapes)
            if set(extents) != {1} or (index, axis) == (0, -1):
                names.setdefault(extents, f"x{index}_{-axis}")
            name = names.get(extents) if set(extents) != {1} or axis == -1 else None
            axes.append(
                name if name and (name not in fixed or len(set(extents)) > 1) else str(extents[0])
            )
        inputs[f"x{index}"] = Operand(" ".join(axes))
    return Signature(inputs)
