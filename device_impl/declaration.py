"""`@kernel`: declares a kernel, the cases that it takes and the facts about its arithmetic."""

import inspect
import sys
import weakref
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path
from types import FrameType
from typing import Any

import attrs

from kernelproof.constraints import (
    Constraints,
    read_sizes,
    read_within,
)
from kernelproof.device_impl.backends import as_target, lacking_views
from kernelproof.device_impl.block_weights import read_weights
from kernelproof.device_impl.layout import Layout
from kernelproof.device_impl.tensor_types import read_types
from kernelproof.device_impl.when import read_ceil_windows, read_when
from kernelproof.errors import UsageError
from kernelproof.facts import read_facts
from kernelproof.op import Op, op_class
from kernelproof.parameters import flag, integer


@attrs.frozen(eq=False, kw_only=True)
class Kernel:
    """A declared kernel. Calling it calls `function`, so that one kernel can build on another."""

    name: str
    adapter: Callable[..., Any]
    function: Callable[..., Any]
    """What the user has decorated: the adapter, unless `matches` has put one around it."""
    targets: tuple[str, ...]
    constraints: Constraints
    facts: Mapping[str, Any]
    """The fields of the device's `Arithmetic` that the kernel overrides."""
    alignment: int
    overread: int
    layout: Layout
    subgroup_size: int | None
    deterministic: bool
    file: Path | None
    """The file that declared it, where there is one."""
    module: str | None
    """The module whose import declares it; None in a function, a script or a notebook."""
    namesakes: int
    """How many kernels of its name were declared there before it."""
    trial_of: "Kernel | None" = None
    """The user's kernel, if this is that one under a convention that the diagnosis tries."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<kernel {self.name} for {self.constraints.op.name} on {', '.join(self.targets)}>"


declared_by_module: dict[str, list[Kernel]] = defaultdict(list)
_dropped: list[tuple[str, int, str]] = []


def kernel(
    op: type[Op] | str,
    *,
    backend: str | Sequence[str],
    dtypes: str | Sequence[str] = ("F32",),
    weights: str | Sequence[str] | None = None,
    out_dtypes: str | Sequence[str] | None = None,
    per_channel: bool | str | Sequence[str] = False,
    when: Mapping[str, Any] | None = None,
    where: Callable[..., object] | None = None,
    sizes: Mapping[str, Any] | None = None,
    within: Mapping[str, tuple[float, float]] | None = None,
    name: str | None = None,
    broadcast: bool = True,
    strided: bool | str | Sequence[str] = False,
    in_place: bool = False,
    empty: bool = False,
    tile: int | None = None,
    alignment: int = 1,
    overread: int = 0,
    deterministic: bool = True,
    ceil_windows: str = "inside",
    border: Any = None,
    border_holds: Any = "any",
    transposed_output: bool = False,
    subgroup_size: int | None = None,
    **arithmetic: Any,
) -> Callable[[Callable[..., Any]], Kernel]:
    """Declare the decorated function, `adapter(device, op, *inputs, *outputs)`, as a kernel.

    Cases are generated to fit `dtypes`, `when` and `where(op, *infos)`.

    Facts that shape the cases:
        weights: the block types of a MatMul's second input. They may be in `dtypes` instead.
        out_dtypes: the types that it writes, where the op has a choice, as a quantized MatMul does.
        per_channel: it takes a scale for each channel: wherever the op allows, or of these inputs.
        sizes: by axis, the extents that it takes: a number, a list, a range or a `Multiple`.
        within: by input, the least and the greatest stored value that it takes.
        strided: the views that it takes: "any", or a list of "padded", "permuted", "stepped",
            "expanded" and "reversed". True stands for ["padded"].
        broadcast, in_place, empty: the kernel takes such tensors.
        tile: it works on this many elements at a time, so sizes around its multiples are tried.
        alignment: it needs each tensor to start at a multiple of this many bytes.
        overread: it may read this many bytes past the end of a tensor.
        deterministic: identical runs give identical bits.

    Facts that shape the bounds:
        accumulate: the type in which it sums floats, if not F32. "FP22" is for Hopper's FP8 units.
        promote_every: after so many terms at most, it adds its FP22 sum to an F32 one.
        dequantize_first: it sums quantized values as floats, not as integers.
        quantize_activations: beside block weights, it rounds float activations to Q8_0 first.
        multiply: "TF32", "F16" or "BF16", if it narrows the factors of a dot product.
        nan: "propagate", "ignore" or "any" (the default: either), for NaN in min, max and clamps.
        ulp: the error limits of its functions in F32 or F64, as in {"exp": 4}, or by the type in
            which they are computed, as in {"exp": {"F32": 4, "F16": 3}}.
        fast_math: it uses a GPU's fast exp, log and division. The default is the device's.
        flush_subnormals: it may take subnormal floats for zero: all, or those of the listed types.
        rounding: "even", "away" or "up"; that rule is then demanded at exact ties.
        requantization: "float" (the default) or "fixed", for a 31-bit multiplier and a shift.
        consistent_ties: False if equal operands may give different codes near a tie.
        tolerance: a last resort that widens every bound, and that reports point out.

    Conventions, to which it is then held:
        ceil_windows: "all", if ceil mode keeps a last window that starts past the input.
        divisor: "window", if a mean that counts the pad also counts what ceil mode adds.
        quantized_pad: "code_0", if padding stands for code 0 and not for the zero point.
        round_before_requantizing: a pooled mean is first rounded to a code of the input.
        max_start: "lowest", if a maximum starts at the lowest finite value and not at -inf.
        ties: "first" or "last", if argmax and argmin always give that one of several tied indices.
        border: the elements that it may read around its first input, written as a pad is, or
            "pad" for as far as the windows reach. A dict gives them by input.
        border_holds: "any", "zero", "lowest", "edge" or a stored value. Like a border's width,
            this may be a function with the parameters of `where`.
        transposed_output: the first output's last two axes are swapped in memory.
        subgroup_size: it takes an OpenCL subgroup to have this many work items.
    """
    caller = sys._getframe(1)
    op_type = op_class(op) if isinstance(op, str) else op
    if not (isinstance(op_type, type) and issubclass(op_type, Op)):
        raise UsageError(f"a kernel is declared for an op class such as kp.Pooling, not {op!r}")
    written = [] if out_dtypes is None else _listed("out_dtypes", out_dtypes)
    blocks = [] if weights is None else _listed("weights", weights)
    firsts, blocks = read_weights(op_type, _listed("dtypes", dtypes), blocks)
    constraints = Constraints(
        op=op_type,
        weights=tuple(blocks),
        where=where,
        broadcast=flag("broadcast", broadcast),
        strided=strided,
        sizes=read_sizes(op_type, sizes),
        within=read_within(op_type, within),
        in_place=flag("in_place", in_place),
        empty=flag("empty", empty),
        tile=None if tile is None else integer("tile", tile, least=1),
        ceil_windows=read_ceil_windows(op_type, ceil_windows, when or {}),
        **read_types(op_type, firsts, written, per_channel),
        **read_when(op_type, when or {}),
    )
    if integer("alignment", alignment, least=1).bit_count() != 1 or alignment > 4096:
        raise UsageError(f"alignment is a power of two up to 4096 bytes, not {alignment}")
    if subgroup_size is not None and integer("subgroup_size", subgroup_size, 1).bit_count() != 1:
        raise UsageError(f"subgroup_size is a power of two, not {subgroup_size}")
    facts = read_facts(arithmetic, list(inspect.signature(kernel).parameters)[1:-1])
    targets = tuple(dict.fromkeys(map(as_target, _listed("backend", backend))))
    views = [v for v in constraints.strided if not all(v in lacking_views(t) for t in targets)]
    if strided != "any" and (lacking := [v for v in constraints.strided if v not in views]):
        raise UsageError(f"{targets[0]} has no {lacking[0]} tensors; leave that out of `strided`")
    layout = Layout.read(op_type, border, border_holds, transposed_output)
    if layout.border and "expanded" in views:
        if strided != "any":
            raise UsageError("an expanded tensor can have no border; leave that out of `strided`")
        views.remove("expanded")
    if layout.transposed_output and constraints.in_place:
        raise UsageError("a kernel with a transposed_output cannot work in_place")
    constraints = attrs.evolve(constraints, strided=views)

    def declare(
        function: Callable[..., Any],
        wrapped: Callable[..., Any] | None = None,
        caller: FrameType = caller,
    ) -> Kernel:
        """`matches` gives an adapter of its own, the function in it, and the user's frame."""
        unapplied.detach()
        adapter = function.adapter if isinstance(function, Kernel) else function
        importing = _module_being_imported(sys._getframe(1))
        file = Path(caller.f_code.co_filename)
        own_name = name or getattr(adapter, "__name__", type(adapter).__name__)
        siblings = declared_by_module[importing or "__main__"]
        declared = Kernel(
            name=own_name,
            adapter=adapter,
            function=wrapped or adapter,
            targets=targets,
            constraints=_limited_to_signature(constraints, adapter),
            facts=facts,
            alignment=alignment,
            overread=integer("overread", overread, least=0),
            layout=layout,
            subgroup_size=subgroup_size,
            deterministic=flag("deterministic", deterministic),
            file=file.absolute() if file.is_file() and "__file__" in caller.f_globals else None,
            module=importing,
            namesakes=sum(sibling.name == own_name for sibling in siblings),
        )
        siblings.append(declared)
        return declared

    unapplied = note_if_dropped(declare, caller, "kp.kernel")
    return declare


def note_if_dropped(
    decorator: object, caller: FrameType, name: str
) -> "weakref.finalize[Any, Any]":
    """At the top of a file, a declaration that is dropped at once has lost its @."""
    place = caller.f_code.co_filename, caller.f_lineno, name
    unapplied = weakref.finalize(decorator, _dropped.append, place)
    if caller.f_code.co_name != "<module>":
        unapplied.detach()
    return unapplied


def require_applied(files: Container[str]) -> None:
    """No declaration in these files may have been left without its function."""
    for file, line, name in [place for place in _dropped if place[0] in files]:
        _dropped.remove((file, line, name))
        raise UsageError(f"{file}:{line}: {name}(...) decorates nothing; is the @ missing?")


def _listed(name: str, value: Any) -> Sequence[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value]
    if not values:
        raise UsageError(f"{name} is empty")
    return values


def _module_being_imported(frame: FrameType | None) -> str | None:
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    names = frame.f_globals if frame else {}
    return names["__name__"] if "__file__" in names and names["__name__"] != "__main__" else None


def _limited_to_signature(constraints: Constraints, adapter: Callable[..., Any]) -> Constraints:
    """Where an op takes several numbers of inputs, an adapter without *args takes just one."""
    least, greatest = constraints.op.arity
    outputs = len(named) if isinstance(named := constraints.op.outputs, Mapping) else 1
    parameters = inspect.signature(adapter).parameters.values()
    kinds = [parameter.kind for parameter in parameters if parameter.default is parameter.empty]
    inputs = kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD) - len(("device", "op")) - outputs
    fixed = inspect.Parameter.VAR_POSITIONAL not in kinds and not constraints.inputs
    if fixed and least != greatest and least <= inputs <= (greatest or inputs):
        return attrs.evolve(constraints, inputs=(inputs,))
    return constraints
