from pathlib import Path

import pytest

from kernelproof.device_impl.runtime.loading import load_module


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session")
def rmsnorm(examples):
    return load_module(examples / "rmsnorm" / "rmsnorm.py")
