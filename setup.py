"""Lets pip install from a read-only checkout. All other settings are in pyproject.toml."""

import os
import tempfile

from setuptools import setup

with tempfile.TemporaryDirectory() as scratch:
    elsewhere = {"egg_info": {"egg_base": scratch}, "build": {"build_base": scratch}}
    setup(options={} if os.access(".", os.W_OK) else elsewhere)
