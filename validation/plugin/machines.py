"""Tells apart the machines behind xdist's workers."""

from collections import Counter
from collections.abc import Sequence

from execnet import XSpec


class Machines:
    def __init__(self, specs: Sequence[XSpec] = (), each: bool = False) -> None:
        self._each = each
        names = [_name(spec) for spec in specs]
        if each:  # each worker gives a result for each check, so none may share a name
            taken = Counter(names)
            names = [
                name if taken[name] == 1 else f"{name} {spec.id}".strip()
                for name, spec in zip(names, specs, strict=True)
            ]
        # A replaced worker has a new id, but the very same spec.
        self._names = {id(spec): name for spec, name in zip(specs, names, strict=True)}

    @property
    def each_on(self) -> list[str]:
        """The machines of which each must run every check."""
        return sorted(self._names.values()) if self._each else []

    def name(self, spec: XSpec) -> str:
        return self._names.get(id(spec), "")

    def lane(self, machine: str) -> str:
        """The machines of one lane share the checks between them."""
        return machine if self._each else ""


def _name(spec: XSpec) -> str:
    """The id that the user gave, or else the address. This machine has no name."""
    address = str(spec.ssh or spec.socket or spec.via or "")
    return XSpec(str(spec)).id or address.rpartition(" ")[2]
