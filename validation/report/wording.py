"""Numbers and users' text, as every form of report shows them."""

import re
from collections.abc import Sequence

from kernelproof.validation.report.stored import RunInfo

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[mK]")
# What XML forbids and UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", _COLOUR_CODE.sub("", text))


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\N{HORIZONTAL ELLIPSIS}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    if seconds >= 60:
        return "{} min {} s".format(*divmod(round(seconds), 60))
    units = ((1, "s"), (1e-3, "ms"))
    size, unit = next((u for u in units if seconds >= u[0]), (1e-6, "\N{MICRO SIGN}s"))
    return f"{seconds / size:.3g} {unit}" if seconds else "0 s"


def when(runs: Sequence[RunInfo]) -> str:
    return f"{max(info.started for info in runs)[:16].replace('T', ' ')} UTC"


def setting(runs: Sequence[RunInfo]) -> str:
    """The tier, the shard and the seed."""
    asked = [info.asked for info in runs]
    parts = {
        "": ["random search" if o.fuzz else "dataset" if o.dataset else o.tier for o in asked],
        "shard ": sorted(o.shard for o in asked if o.shard),
        "seed ": [str(info.seed) for info in runs],
    }
    return ", ".join(
        name + " + ".join(dict.fromkeys(values)) for name, values in parts.items() if values
    )
