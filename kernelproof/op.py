"""What every op has."""

import importlib
import pkgutil
import re
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Any, ClassVar, Self, TypeAlias

import attrs

from kernelproof import annotated, ops
from kernelproof.dtypes import Array, DType, as_dtype
from kernelproof.errors import InvalidConfiguration, UsageError, require, unknown
from kernelproof.parameters import NO_PAD, Pad
from kernelproof.signature import Axes, Names, Signature, as_operands
from kernelproof.tensors import Shape, TensorInfo, TensorSpec, describe

Cut: TypeAlias = tuple[int, int, int]
"""A part of a tensor: an axis, and the start and the stop along it."""
Halves: TypeAlias = Sequence[tuple["Op", Sequence[Cut | None]]]
"""For each half of a case, its op and its part of each input; None stands for the whole."""
_BY_NAME: dict[str, type["Op"]] = {}
replacements: dict[str, type["Op"]] = {}
"""Users' ops that have a built-in op's name. They win, so a new built-in op breaks no program."""


class Op:
    """An operation with its parameters: a frozen value.

    A subclass annotates its parameters, as a dataclass does, and describes `inputs` and `outputs`.
    """

    __slots__ = ()
    __attrs_attrs__: ClassVar[Any] = ()

    name: ClassVar[str]
    """The op's name in datasets and results. It defaults to the class name in snake case."""
    inputs: ClassVar[Mapping[str, Any]] = {}
    """By name, each input's axes or its `Operand`."""
    outputs: ClassVar[Any] = None
    """The same for the outputs, or a method that gets the inputs' descriptions and gives a shape
    or a description for each output. By default there is one output like the first input."""
    computed_axes: ClassVar[Mapping[str, Callable[..., int]]] = {}
    """Each by a function whose parameters name other axes, the op's parameters or `op`."""
    arity: ClassVar[tuple[int, int | None]] = (1, 1)
    """The least and the greatest number of inputs. It follows from `inputs` or `outputs`."""
    requantizes: ClassVar[bool] = True
    """Whether the output may have a scale and zero point of its own."""
    per_channel: ClassVar[bool] = False
    """Whether any tensor may be quantized per channel."""
    extra_types: ClassVar[Sequence[str]] = ()
    """The FP8 and block types that its tensors may have."""
    estimated: ClassVar[bool] = False
    """Whether its limits are estimated from a torch function, and not derived."""
    _signature: ClassVar[Signature | None] = None

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()
        if isinstance(cls.inputs, Mapping) and cls.inputs:
            cls._signature = Signature.read(cls.inputs, cls.computed_axes)
            cls.arity = cls._signature.arity
        if isinstance(cls.outputs, Mapping):
            if cls._signature is None:
                raise UsageError(f"{cls.__name__} names its outputs' axes, so it needs `inputs`")
            cls.outputs = as_operands(cls.outputs)
        elif cls.outputs and "arity" not in vars(cls):
            cls.arity = annotated.arity_of(cls.outputs) or cls.arity
        if isinstance(arity := vars(cls).get("arity"), int):
            cls.arity = (arity, arity)
        if cls.name:
            _BY_NAME[cls.name] = cls

    def __new__(cls, *_args: Any, **_kwargs: Any) -> Self:
        cls.parameters()
        return super().__new__(cls)

    def check_inputs(self, *inputs: Any) -> None:
        """State, with `require`, the rules for the inputs' descriptions that `inputs` does not."""

    def axis_order(self, axes: Names) -> Names:
        """A tensor's axes in the order that the parameters ask for, given the written order."""
        return axes

    def default_outputs(self, *inputs: TensorSpec) -> tuple[TensorSpec, ...]:
        try:
            given = self._given_outputs(inputs)
        except UsageError:
            raise
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            problem = f"{type(self).__name__}.{place.name} raised {error!r}"
            raise InvalidConfiguration(f"{problem} at {place.filename}:{place.lineno}") from None
        if isinstance(given, TensorSpec):
            return (given,)
        if isinstance(given, tuple) and all(isinstance(extent, Integral) for extent in given):
            return (inputs[self.main_input()].with_shape([int(extent) for extent in given]),)
        require(
            isinstance(given, tuple) and all(isinstance(spec, TensorSpec) for spec in given),
            f"{type(self).__name__}.outputs must give a shape, or a description for each output",
            given=given,
        )
        return tuple(given)

    def _given_outputs(self, inputs: Sequence[TensorSpec]) -> Any:
        axes = self._signature and self._signature.bind(self, [spec.shape for spec in inputs])
        main = inputs[self.main_input()]
        # An op that takes block types beside others has its own rules for them.
        has_blocks = any(spec.dtype.is_block for spec in inputs)
        if axes and not (has_blocks or self.second_types(main.dtype, ())):
            self._check_types(axes, inputs, main.dtype)
        self.check_inputs(*inputs)
        if not (axes and isinstance(self.outputs, Mapping)):
            return self.outputs(*inputs) if self.outputs else main
        shapes = [(axes.output_shape(self, o), o.dtype) for o in self.outputs.values()]
        return tuple(TensorSpec(s, dtype) if dtype else main.with_shape(s) for s, dtype in shapes)

    def _check_types(self, axes: Axes, inputs: Sequence[TensorSpec], dtype: DType) -> None:
        types = self.input_types(dtype, len(inputs))
        for index, (spec, wanted) in enumerate(zip(inputs, types, strict=True)):
            if spec.dtype != wanted:
                name, own = axes.signature.name(index), axes.signature.operand(index).dtype
                rule = f"{name} must be {wanted}" if own else "the inputs must have one type"
                raise InvalidConfiguration(f"{rule} (dtype={dtype}, {name}={spec.dtype})")

    @classmethod
    @cache
    def main_input(cls) -> int:
        """The input whose type is the case's: the first that has none of its own."""
        operands = cls._signature.inputs.values() if cls._signature else ()
        return next((index for index, operand in enumerate(operands) if not operand.dtype), 0)

    def check_output(self, output: TensorSpec, default: TensorSpec) -> None:
        """Check a first output that was asked for in place of the default."""
        require(
            output.dtype == default.dtype,
            f"{self.name} cannot change the type",
            output=output.dtype,
            expected=default.dtype,
        )
        require(
            self.requantizes or output.quantization == default.quantization,
            f"{self.name} cannot change the scale or zero point",
            output=output.quantization,
            expected=default.quantization,
        )

    def infer(
        self, inputs: Sequence[TensorSpec], out: TensorInfo | TensorSpec | None = None
    ) -> tuple[TensorSpec, ...]:
        """The outputs for these inputs, with `out` laid over the first. Checks every rule."""
        least, greatest = self.arity
        count = f"{least} or more" if greatest is None else f"{least} to {greatest}"
        require(
            least <= len(inputs) <= (greatest or len(inputs)),
            f"the number of inputs to {self.name} must be {least if least == greatest else count}",
            inputs=len(inputs),
        )
        types = [spec.dtype for spec in inputs]
        if DType.BOOL in types:
            declared = self.input_types(DType.F32, len(inputs))
            masks = (declared[index] for index, dtype in enumerate(types) if dtype is DType.BOOL)
            require(set(masks) == {DType.BOOL}, f"{self.name} does not take BOOL there")
        for dtype in (*types, *([as_dtype(out.dtype)] if out and out.dtype else [])):
            if dtype.is_extra and dtype not in self.extra_types:
                raise InvalidConfiguration(f"{self.name} does not take {dtype}")
        first, *others = self.default_outputs(*inputs)
        output = first if out is None else _laid_over(out, first)
        require(
            self.per_channel or all(spec.channel_axis is None for spec in (*inputs, output)),
            f"{self.name} does not take per-channel quantization",
        )
        require(
            output.shape == first.shape,
            f"the output shape must be the one that {self.name} gives",
            output=output.shape,
            expected=first.shape,
        )
        self.check_output(output, first)
        return (output, *others)

    def input_types(self, dtype: DType, count: int) -> Sequence[DType]:
        """The inputs' types in a dataset that gives one type for all."""
        signature = self._signature
        return [(signature and signature.operand(i).dtype) or dtype for i in range(count)]

    @classmethod
    def second_types(cls, first: DType, listed: Sequence[DType]) -> list[DType]:
        """Where the second tensor, the weights or the output, may differ from the first in type:
        the types that it has for a kernel that lists these, the plainest first."""
        return []

    @classmethod
    def output_types(cls, first: DType) -> Sequence[DType]:
        """Where an op of several inputs has a choice: the output's types, the default first."""
        return ()

    def input_types_for(self, dtypes: Sequence[DType], output: DType) -> Sequence[DType]:
        """The inputs' types where the output has another of `output_types`, given the usual."""
        return dtypes

    def usual_scale(self, *inputs: TensorSpec) -> float | None:
        """For a dataset that gives none: an output scale at which random data rarely saturates."""
        return None

    def leading_shapes(self, *inputs: TensorSpec) -> Sequence[Shape]:
        """The shapes that a kernel's `rank`, `batch` and `multiple_of` speak of."""
        return [inputs[0].shape]

    def may_overwrite(self, index: int) -> bool:
        """Whether the output may be this input itself, given the same shape and type."""
        return False

    def padding_bytes(self, *inputs: TensorSpec) -> int:
        """What the reference adds around its inputs, which counts toward a case's size."""
        return 0

    def border_reached(self, *inputs: TensorSpec) -> Pad:
        """How far the op's windows reach past its first input."""
        return NO_PAD

    def cut_in_two(self, *inputs: TensorSpec) -> Halves:
        """A way to cut a large case other than along a named axis, if there is one."""
        return ()

    def operation_count(self, *tensors: TensorSpec) -> int | None:
        """The multiplications and additions, if these bind a kernel's speed and not memory."""
        return None

    def estimate_cost(self, *inputs: TensorSpec) -> int:
        """If its limits are estimated: the elements that one run of the reference computes."""
        return 0

    def case_traits(self, *inputs: TensorSpec) -> dict[str, bool]:
        """For the diagnosis: statements that may set failures apart, and whether each holds."""
        return {}

    def output_regions(self, *inputs: TensorSpec) -> dict[str, Array]:
        """For the diagnosis: places where errors may gather, as masks over the first output."""
        return {}

    def tensor_names(self, *inputs: TensorSpec) -> Sequence[str]:
        """What messages call each input and output, if their numbers would say too little.

        Outputs that have names are judged one by one.
        """
        return ()

    def arguments(self) -> dict[str, Any]:
        """The parameters' values, by name."""
        return {name: getattr(self, name) for name in self.parameters()}

    def replace(self, **parameters: Any) -> Self:
        """A copy with some parameters changed."""
        return type(self)(**self.arguments() | parameters)

    @classmethod
    @cache
    def parameters(cls) -> dict[str, "attrs.Attribute[Any]"]:
        # Not when the class is made, since a decorator of the user's may still be to come.
        if "__attrs_attrs__" not in vars(cls):
            annotated.freeze(cls, reserved=Op.__annotations__)
        return attrs.fields_dict(cls)

    @classmethod
    def normalised(cls, parameter: str, value: Any) -> Any:
        """A parameter's value as the attribute would hold it, such as (3, 3) for 3."""
        known = cls.parameters()
        if parameter not in known:
            raise InvalidConfiguration(unknown(f"{cls.name} parameter", parameter, known))
        convert: Any = known[parameter].converter
        return convert(value) if convert else value

    @classmethod
    @cache
    def default(cls, parameter: str) -> Any:
        """A parameter's default as the attribute holds it, or `attrs.NOTHING`."""
        value = cls.parameters()[parameter].default
        return value if value is attrs.NOTHING else cls.normalised(parameter, value)


def _laid_over(out: TensorInfo | TensorSpec, default: TensorSpec) -> TensorSpec:
    dtype = default.dtype if out.dtype is None else as_dtype(out.dtype)
    inherits = dtype.is_quantized and default.dtype.is_quantized
    same_zero = inherits and out.zero_point is None and not dtype.is_symmetric
    same_axis = inherits and out.channel_axis is None and out.scale is None
    return describe(
        default.shape if out.shape is None else out.shape,
        dtype,
        default.scale if inherits and out.scale is None else out.scale,
        default.zero_point if same_zero else out.zero_point,
        default.channel_axis if same_axis else out.channel_axis,
    )


def signature_of(op: Op | type[Op]) -> Signature | None:
    """None for an op that has only `outputs()`."""
    return op._signature


@cache
def built_in_classes() -> dict[str, type[Op]]:
    """By name. Each is in the module of that name under `kernelproof.ops`."""
    modules = (f"{ops.__name__}.{found.name}" for found in pkgutil.iter_modules(ops.__path__))
    values = (value for name in modules for value in vars(importlib.import_module(name)).values())
    classes = (value for value in values if isinstance(value, type) and issubclass(value, Op))
    return dict(sorted({cls.name: cls for cls in classes if vars(cls).get("name")}.items()))


def op_classes() -> dict[str, type[Op]]:
    """The built-in ops and those that users have defined so far, by name."""
    built_in = built_in_classes()
    return _BY_NAME | built_in | replacements


@contextmanager
def built_in_names() -> Iterator[None]:
    """For reading kernelproof's own datasets, in which a name always means the built-in op."""
    users = replacements.copy()
    replacements.clear()
    try:
        yield
    finally:
        replacements.update(users)


def op_class(name: str) -> type[Op]:
    """The op with this name, in any letter case and with or without its underscores."""
    classes = op_classes()
    if name in classes:
        return classes[name]
    for known, cls in classes.items():
        if re.sub(r"[\s_-]", "", name.lower()) == known.replace("_", ""):
            return cls
    raise InvalidConfiguration(unknown("op", name, classes))
