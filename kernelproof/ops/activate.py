"""An activation by itself."""

from typing import Any, ClassVar

import attrs

from kernelproof.activation import ACTIVATIONS, Activation, as_activation, check_activation
from kernelproof.errors import InvalidConfiguration
from kernelproof.op import Op
from kernelproof.tensors import TensorSpec


def _as_activation(value: Activation | str) -> Activation:
    if activation := as_activation(value):
        return activation
    raise InvalidConfiguration(f"activate needs an activation: one of {', '.join(ACTIVATIONS)}")


@attrs.frozen(cache_hash=True)
class Activate(Op):
    """The activation of each element, for float and quantized types."""

    inputs: ClassVar[Any] = {"x": "... n?"}

    activation: Activation = attrs.field(converter=_as_activation)

    def check_inputs(self, *inputs: TensorSpec) -> None:
        check_activation(self.activation, inputs[0].dtype)

    def may_overwrite(self, index: int) -> bool:
        return True
