"""What every op has."""

import importlib
import pkgutil
import re
import traceback
from collections.abc import Sequence
from functools import cache
from numbers import Integral
from typing import Any, ClassVar, Self

import attrs

from kernelproof import ops
from kernelproof.dtypes import DType, as_dtype
from kernelproof.errors import InvalidConfiguration, require, unknown
from kernelproof.ops import annotated
from kernelproof.tensors import Shape, TensorInfo, TensorSpec, describe

_BY_NAME: dict[str, type["Op"]] = {}


class Op:
    """An operation with its parameters: a frozen value.

    A subclass annotates its parameters, as a dataclass does, and overrides `outputs`.
    """

    __slots__ = ()
    __attrs_attrs__: ClassVar[Any] = ()

    name: ClassVar[str]
    """The op's name in datasets and results. It defaults to the class name in snake case."""
    arity: ClassVar[tuple[int, int | None]] = (1, 1)
    """The least and the greatest number of inputs. It defaults to those that `outputs` names."""
    requantizes: ClassVar[bool] = True
    """Whether the output may have a scale and zero point of its own."""
    per_channel: ClassVar[bool] = False
    """Whether any tensor may be quantized per channel."""

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()
        if isinstance(arity := vars(cls).get("arity"), int):
            cls.arity = (arity, arity)
        elif arity is None and "outputs" in vars(cls):
            cls.arity = annotated.arity_of(cls.outputs) or cls.arity
        if cls.name and (cls.is_built_in() or not is_built_in_name(cls.name)):
            _BY_NAME[cls.name] = cls

    def __new__(cls, *_args: Any, **_kwargs: Any) -> Self:
        cls.parameters()
        return super().__new__(cls)

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith(f"{ops.__name__}.")

    def outputs(self, *inputs: TensorSpec) -> TensorSpec | tuple[TensorSpec, ...]:
        """Check the inputs against the op's rules, with `require`, and describe the outputs.

        An output is an input's description, maybe `with_shape`, or a shape for the first's type.
        """
        return inputs[0]

    def default_outputs(self, *inputs: TensorSpec) -> tuple[TensorSpec, ...]:
        try:
            given: Any = self.outputs(*inputs)
        except Exception as error:
            if self.is_built_in() or isinstance(error, InvalidConfiguration):
                raise
            place = traceback.extract_tb(error.__traceback__)[-1]
            problem = f"{type(self).__name__}.outputs raised {error!r}"
            raise InvalidConfiguration(f"{problem} at {place.filename}:{place.lineno}") from None
        if isinstance(given, TensorSpec):
            return (given,)
        if isinstance(given, tuple) and all(isinstance(extent, Integral) for extent in given):
            return (inputs[0].with_shape([int(extent) for extent in given]),)
        require(
            isinstance(given, tuple) and all(isinstance(spec, TensorSpec) for spec in given),
            f"{type(self).__name__}.outputs must give a shape, or a description for each output",
            given=given,
        )
        return tuple(given)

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
        return [dtype] * count

    def usual_scale(self, *inputs: TensorSpec) -> float | None:
        """For a dataset that gives none: an output scale at which random data rarely saturates."""
        return None

    def leading_shapes(self, *inputs: TensorSpec) -> Sequence[Shape]:
        """The shapes that a kernel's `rank`, `batch` and `multiple_of` speak of."""
        return [inputs[0].shape]

    def broadcasts(self, *inputs: TensorSpec) -> bool:
        """Whether an input is repeated to match another."""
        return False

    def may_overwrite(self, index: int) -> bool:
        """Whether the output may be this input itself, given the same shape and type."""
        return False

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
    same_axis = inherits and out.channel_axis is None and out.scale is None
    return describe(
        default.shape if out.shape is None else out.shape,
        dtype,
        default.scale if inherits and out.scale is None else out.scale,
        default.zero_point if inherits and out.zero_point is None else out.zero_point,
        default.channel_axis if same_axis else out.channel_axis,
    )


@cache
def _import_built_in_ops() -> None:
    for module in pkgutil.iter_modules(ops.__path__):
        importlib.import_module(f"{ops.__name__}.{module.name}")


def op_classes() -> dict[str, type[Op]]:
    """The built-in ops and those that users have defined so far, by name."""
    _import_built_in_ops()
    return _BY_NAME


def is_built_in_name(name: str) -> bool:
    return name in op_classes() and _BY_NAME[name].is_built_in()


def op_class(name: str) -> type[Op]:
    """The op with this name, in any letter case and with or without its underscores."""
    if name in op_classes():
        return _BY_NAME[name]
    for known, cls in _BY_NAME.items():
        if re.sub(r"[\s_-]", "", name.lower()) == known.replace("_", ""):
            return cls
    raise InvalidConfiguration(unknown("op", name, _BY_NAME))
