"""A scalable instruction set, such as `simd:sve`, is a device at each length: `simd:sve256`.

Each length so has a worker of its own, and a kernel may keep the length in a static variable.
"""

from functools import cache

from kernelproof.device_impl.backends import backend_of, backends


@cache
def _lengths() -> dict[str, tuple[str, int]]:
    return {
        f"{name}:{selector}{bits}": (f"{name}:{selector}", bits)
        for name, backend in backends().items()
        for selector, lengths in backend.vector_lengths.items()
        for bits in lengths
    }


def scalable_target(target: str) -> str | None:
    """`simd:sve` for `simd:sve256`, and None for a target that is not one length of several."""
    return _lengths()[target][0] if target in _lengths() else None


def vector_bits(target: str) -> int:
    return _lengths()[target][1]


def at_each_length(target: str) -> list[str]:
    """The targets that `simd:sve` stands for. Any other stands for itself."""
    return [own for own in _lengths() if scalable_target(own) == target] or [target]


def names_of(target: str) -> set[str]:
    """All that stand for it: itself, its backend and, if it has one, its scalable target."""
    return {target, backend_of(target), scalable_target(target) or target}


def by_length(target: str) -> tuple[str, int]:
    """A key that sorts targets by name, and the lengths of one device from the shortest."""
    return _lengths().get(target, (target, 0))
