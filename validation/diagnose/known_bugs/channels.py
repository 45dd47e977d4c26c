"""Rivals in per-channel quantization."""

import attrs

from kernelproof.reference.bounds.expected import Expected
from kernelproof.tensors import Tensor, TensorSpec
from kernelproof.validation.diagnose.known_bugs.trial import Rivals, Trial


def _as_first_channel(spec: TensorSpec, field: str) -> TensorSpec:
    values = getattr(spec, field)
    if spec.channel_axis is None:
        return spec
    return attrs.evolve(spec, **{field: values[:1] * len(values)})


def _reads_first_channel(trial: Trial, field: str) -> Expected | None:
    specs = [*(tensor.spec for tensor in trial.inputs), trial.output]
    *inputs, output = changed = [_as_first_channel(spec, field) for spec in specs]
    tensors = [Tensor.of(t.array, spec) for t, spec in zip(trial.inputs, inputs, strict=True)]
    return trial.redo(inputs=tensors, output=output) if changed != specs else None


RIVALS: Rivals = {
    "uses the first channel's scale for all": lambda t: _reads_first_channel(t, "scale"),
    "uses the first channel's zero point for all": lambda t: _reads_first_channel(t, "zero_point"),
}
