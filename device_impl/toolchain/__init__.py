"""Compilers, and the cache of what they have built."""

import attrs


@attrs.frozen
class Target:
    """What a compiler builds for."""

    title: str
    machine: str
    options: tuple[str, ...]
    """In gcc's spelling."""
    fallback_options: tuple[str, ...] = ()
    """They name further extensions, for a source that does not build without them."""
    emulated: bool = False
