import importlib
from pathlib import Path

import numpy as np
import pytest

from kernelproof.device_impl.runtime.loading import load_module


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session")
def rmsnorm(examples):
    return load_module(examples / "rmsnorm" / "rmsnorm.py")


@pytest.fixture(scope="module")
def node_tests(request):
    """ONNX's tests of the test file's `OPERATORS`. Importing an operator's module makes them."""
    operators = request.module.OPERATORS
    package = importlib.import_module("onnx.backend.test.case.node")
    for kind in operators:
        with np.errstate(all="ignore"):
            importlib.import_module(f"{package.__name__}.{kind.lower()}")
    tests = (t for t in package._NodeTestCases if "expanded" not in t.name)
    return [t for t in tests if t.model.graph.node[0].op_type in operators]
