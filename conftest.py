import gc
import re

import pytest

from kernelproof.validation.session.gc_tuning import collect_rarely

# An installed package registers the plugin by itself; a bare checkout needs this.
pytest_plugins = ["kernelproof.validation.plugin"]


def pytest_configure():
    collect_rarely()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The built-in kernels' longest checks: those under the emulator, and their histories."""
    for item in items:
        if hasattr(item, "run_without_setup") and re.search(r"\[simd:neon | paths]$", item.name):
            item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()  # or each full collection of garbage would visit 50,000 items


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    """Our checks have nothing to set up. A file's last one goes the usual way, for its teardown."""
    if hasattr(item, "run_without_setup") and nextitem and nextitem.parent is item.parent:
        item.run_without_setup()
        return True
    return None


def pytest_addoption(parser):
    parser.addoption(
        "--golden", metavar="DIR", help="A folder of results from outside the project."
    )
