"""Tunes Python's garbage collector, in processes that are ours alone."""

import atexit
import gc
import sys

_OBJECTS_BETWEEN_COLLECTIONS = 10_000


def collect_rarely() -> None:
    """torch and a plan make many lasting objects, which each collection would visit again."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(_skip_the_last_collection)


def _skip_the_last_collection() -> None:
    if "triton" not in sys.modules:  # it would list each object that was not freed as a leak
        gc.freeze()
