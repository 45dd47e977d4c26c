"""Tunes Python's garbage collector, in processes that are ours alone."""

import atexit
import gc

_OBJECTS_BETWEEN_COLLECTIONS = 10_000


def collect_rarely() -> None:
    """torch and a plan make many lasting objects, which each collection would visit again."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
