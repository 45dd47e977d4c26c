"""A dataset and a value generator from Python: `kernelproof check ramps.py --dataset ramps`."""

import numpy as np

import kernelproof as kp


@kp.value_generator("ramp")
def ramp(random, case, index):
    """Rises along each row, with a little noise, so a window's last cell is its greatest."""
    shape = case.inputs[index].shape
    return np.arange(shape[-1]) + random.uniform(shape, 0, 0.25)


kp.register_dataset(
    "ramps",
    kp.pairwise(
        kp.axis("shape", "1x2x9x31", "2x1x6x64", "1x3x5x17"),
        kp.axis("dtype", "F32", "F16"),
        kp.axis("kind", "max", "avg"),
        kp.zip(kp.axis("kernel", 2, 3), kp.axis("stride", 2, 1)),
    )
    * {"op": "pooling", "values": "ramp"},
)
