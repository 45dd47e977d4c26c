"""Numbers and users' text, as the terminal and every report show them."""

import re

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[mK]")
# What steers a terminal, what XML forbids and what UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    plain = _COLOUR_CODE.sub("", text).replace("\r\n", "\n")
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", plain)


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
