"""In ceil mode a window may be larger than its padded image, by less than a stride."""

import itertools

import numpy as np
import pytest
import torch

import kernelproof as kp


def test_the_reference_pools_what_torch_pools():
    for size, kernel, stride, pad in itertools.product((1, 2, 3), (2, 3, 5), (1, 2, 3), (0, 1)):
        image = np.arange(1, 1 + size * (size + 1), dtype=np.float32).reshape(1, 1, size, size + 1)
        op = kp.Pooling("avg", kernel, stride, pad, ceil_mode=True)
        try:
            mean = torch.nn.functional.avg_pool2d(torch.tensor(image), kernel, stride, pad, True)
        except RuntimeError:
            with pytest.raises(kp.InvalidConfiguration, match="larger than the padded input"):
                kp.run(op, image)
        else:
            np.testing.assert_allclose(kp.run(op, image).array, mean, rtol=1e-6, strict=True)


@pytest.mark.parametrize("backend", ["oracle", "opencl", "gles", "simd", "simd:neon"])
def test_every_backend_gives_one_window(backend, available):
    if backend != "oracle":
        available(backend)
    image = np.float32([[[[-1, -2], [-3, -6]]]])
    for kind, expected in (("max", -1), ("avg", -3)):
        pooled = kp.run(kp.Pooling(kind, 3, 2, ceil_mode=True), image, backend=backend)
        assert pooled.array.tolist() == [[[[expected]]]]
