"""How values are written in case ids and dataset files: "3x3", "2x3+1x3", "true", "[1,2]"."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelproof.errors import UsageError
from kernelproof.tensors import Shape

_INTEGER = re.compile(r"[+-]?\d+(\.0*)?")
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|nan)", re.IGNORECASE)
_EXTENTS = re.compile(r"-?\d+(\s*[x\N{MULTIPLICATION SIGN}*]\s*-?\d+)+", re.IGNORECASE)
_TUPLE = re.compile(r"[(\[]\s*(-?\d+\s*(,\s*-?\d+\s*)*,?\s*)?[)\]]")
_PLUS = re.compile(r"(?<![\d.][eE])\+")  # not the sign of an exponent
_DATA = re.compile(r"\s*(\[[^\]]*\]|.+?\.np[yz](?::[^+]*?)?|.+?)\s*(?:\+|$)", re.IGNORECASE)
_DATA_FILE = re.compile(r"(.+\.npy)|(.+\.npz)(?::(.+))?", re.IGNORECASE)
_WORDS = {"true": True, "false": False, "yes": True, "no": False, "none": None}


def parse_value(value: Any) -> Any:
    """Text as the number, flag, tuple of integers or word that it spells. Other values pass."""
    if not isinstance(value, str):
        return value
    text = value.strip().replace("\N{MINUS SIGN}", "-")
    if _INTEGER.fullmatch(text):
        return int(text.partition(".")[0])
    if _NUMBER.fullmatch(text):
        number = float(text)
        return int(number) if number.is_integer() and 0 < abs(number) < 2**53 else number
    if _EXTENTS.fullmatch(text) or _TUPLE.fullmatch(text):
        return tuple(int(extent) for extent in re.findall(r"-?\d+", text))
    return _WORDS.get(text.lower(), text)


def format_value(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        return "x".join(map(str, value)) if len(value) > 1 else f"({''.join(map(str, value))})"
    return str(value)


def split_tensors(value: Any) -> list[Any]:
    """A field that has one entry for each tensor, joined by "+" when it is text."""
    if isinstance(value, str):
        return [part.strip() for part in _PLUS.split(value)]
    return list(value) if isinstance(value, list) else [value]


def split_data(value: Any) -> list[str]:
    """The entries of `data`. A "+" inside a path or a number does not part two of them."""
    if isinstance(value, str):
        return _DATA.findall(value.strip())
    return [str(entry) for entry in split_tensors(value)]


def is_list(entry: str) -> bool:
    """Whether an entry of `data` spells its numbers out instead of naming a file."""
    return entry.startswith("[") and not _DATA_FILE.fullmatch(entry)


def parse_array_source(entry: str) -> tuple[str, str | None]:
    """The path, and in an archive the array's name."""
    if not (match := _DATA_FILE.fullmatch(entry)):
        forms = "FILE.npy, FILE.npz, FILE.npz:NAME or a list such as [1,2.5]"
        raise UsageError(f"{entry[:60]!r} is none of {forms}")
    return match[1] or match[2], match[3]


def parse_shape(value: Any) -> Shape:
    parsed = parse_value(value)
    shape = parsed if isinstance(parsed, tuple) else (parsed,)
    if not all(isinstance(n, int | np.integer) and not isinstance(n, bool) for n in shape):
        raise UsageError(f"{value!r} is not a shape such as 1x8x17x17, or 2x3+1x3 for two inputs")
    return shape


def format_shape(shape: Shape) -> str:
    return "x".join(map(str, shape)) or "()"


def parse_numbers(text: str) -> list[Any]:
    """The numbers of a flat list in square brackets."""
    items = [item.strip() for item in text.strip()[1:-1].split(",") if item.strip()]
    if not text.rstrip().endswith("]") or not all(_NUMBER.fullmatch(item) for item in items):
        raise UsageError(f"{text[:60]!r} is not a list of numbers such as [1,2.5,-inf]")
    return [int(item) if item.lstrip("+-").isdigit() else float(item) for item in items]


def format_number(number: Any) -> str:
    """The shortest text that gives this value back in its own type."""
    text = str(int(number) if isinstance(number, np.bool_) else number).replace("e+", "e")
    return "-0.0" if text in ("-0", "-0.0") else text.removesuffix(".0")


def format_numbers(numbers: Sequence[Any] | np.ndarray[Any, Any]) -> str:
    return f"[{','.join(map(format_number, numbers))}]"
