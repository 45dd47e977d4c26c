"""Reads a stored JSON file, and checks the types and ranges of its fields."""

import contextlib
import json
import math
import re
import reprlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from kernelproof.errors import UsageError


class Rule(NamedTuple):
    wanted: str
    holds: Callable[[Any], object]

    def or_null(self) -> "Rule":
        return Rule(f"{self.wanted} or null", lambda value: value is None or self.holds(value))


TEXT = Rule("text", lambda value: type(value) is str)
FLAG = Rule("true or false", lambda value: type(value) is bool)
INTEGER = Rule("a whole number", lambda value: type(value) is int)
COUNT = Rule("a count", lambda value: type(value) is int and 0 <= value < 2**63)
NUMBER = Rule("a number", lambda value: type(value) is float or COUNT.holds(value))
AMOUNT = Rule("a finite number from 0 up", lambda n: NUMBER.holds(n) and 0 <= n < math.inf)
POSITIVE = Rule("a finite number above 0", lambda value: AMOUNT.holds(value) and value > 0)
TIME = Rule("a date and time", lambda text: TEXT.holds(text) and re.match(r"\d{4}-.{5}T\d", text))

Form: TypeAlias = Rule | list["Form"] | dict[Any, "Form"]
"""A rule, a list with the form of its items, or a table's fields. The key `str` is any field."""


def require_form(value: Any, form: Form, place: str = "") -> None:
    """Raises ValueError, naming the field. Fields that are missing or unknown are passed over."""
    if isinstance(form, list) and isinstance(value, list):
        for index, item in enumerate(value):
            require_form(item, form[0], f"{place}[{index}]")
    elif isinstance(form, dict) and isinstance(value, dict):
        for name, item in value.items():
            if (inner := form.get(name, form.get(str))) is not None:
                require_form(item, inner, f"{place}.{name}" if place else name)
    elif not (isinstance(form, Rule) and form.holds(value)):
        kind = "a list" if isinstance(form, list) else "a table"
        wanted = form.wanted if isinstance(form, Rule) else kind
        name = repr(place) if place else "its content"
        raise ValueError(f"{name} must be {wanted}, not {reprlib.repr(value)}")


@contextlib.contextmanager
def json_file(path: Path, hint: str = "") -> Iterator[dict[str, Any]]:
    """An error in reading the file, or in the block that makes sense of it, is bad input."""
    try:
        content = json.loads(path.read_bytes())
        require_form(content, {})
        yield content
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}{hint}") from None
    except KeyError as error:
        raise UsageError(f"cannot read {path}: the field {error} is missing") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise UsageError(f"cannot read {path}: {error}") from None
