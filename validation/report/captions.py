"""Which runs a report is of, in words."""

from collections.abc import Sequence

from kernelproof.validation.report.stored import RunInfo, Unreadable


def when(runs: Sequence[RunInfo]) -> str:
    return f"{max(info.started for info in runs)[:16].replace('T', ' ')} UTC"


def setting(runs: Sequence[RunInfo]) -> str:
    """The tier, the shard and the seed."""
    runs = [info for info in runs if not isinstance(info, Unreadable)]
    asked = [info.asked for info in runs]
    parts = {
        "": [options.source_of_cases for options in asked],
        "shard ": sorted(o.shard for o in asked if o.shard),
        "seed ": [str(info.seed) for info in runs],
    }
    return (
        ", ".join(
            name + " + ".join(dict.fromkeys(values)) for name, values in parts.items() if values
        )
        or "unreadable"
    )
