"""Compilers, and the cache of what they have built."""

import attrs


@attrs.frozen
class Target:
    """What a compiler builds for."""

    title: str
    machine: str
    options: tuple[str, ...]
    """In gcc's spelling."""
