"""The JSON files that commands store. Each kind has a format number of its own."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import attrs

from kernelproof.device_impl.runtime.processes import cores, host_name
from kernelproof.device_impl.toolchain.cache import published
from kernelproof.errors import UsageError
from kernelproof.validation.report.forms import (
    AMOUNT,
    COUNT,
    FLAG,
    INTEGER,
    NUMBER,
    POSITIVE,
    TEXT,
    TIME,
    Form,
    require_form,
)
from kernelproof.validation.session.environment import versions
from kernelproof.validation.session.options import Options

RUN_FORMAT = 1
BENCH_FORMAT = 1
MUTATION_FORMAT = 1
_field_names = cache(attrs.fields_dict)

# Options are stored as they were typed, so their ranges are no matter of the file.
_BY_TYPE = {str: TEXT, bool: FLAG, int: INTEGER, float: NUMBER}


def _option_form(option: dataclasses.Field[Any]) -> Form:
    rule = _BY_TYPE[option.metadata["type"]]
    if isinstance(option.default, tuple):
        return [rule]
    return rule.or_null() if option.default is None else rule


_BENCH_ROW: Form = {
    **dict.fromkeys(("name", "kernel", "backend"), TEXT),
    "seconds": POSITIVE.or_null(),
    "bandwidth_share": AMOUNT.or_null(),
    "peers": {str: POSITIVE.or_null()},
    "disturbed": FLAG,
    "untimed_host_work": [TEXT],
}
# The fields that readers use. A name means the same in every kind of file.
_FIELDS: Form = {
    **dict.fromkeys(("id", "command", "folder", "status", "reason"), TEXT),
    **dict.fromkeys(("started", "created"), TIME),
    **dict.fromkeys(("format", "resumed", "killed", "survived"), COUNT),
    "finished": FLAG,
    "seed": INTEGER,
    "seconds": AMOUNT,
    "planned": COUNT.or_null(),
    "counts": {str: COUNT},
    "bound_used": AMOUNT.or_null(),
    "options": {option.name: _option_form(option) for option in dataclasses.fields(Options)},
    "rows": [_BENCH_ROW],
    "survivors": [{"file": TEXT, "line": COUNT, "diff": TEXT}],
}


@contextlib.contextmanager
def document(path: Path, version: int) -> Iterator[dict[str, Any]]:
    """A stored JSON file. Whatever goes wrong in making sense of it is bad input."""
    try:
        content = json.loads(path.read_bytes())
        require_form(content, {})
        if content["format"] != version:
            raise ValueError(f"it has format {content['format']!r}; this release reads {version}")
        require_form(content, _FIELDS)
        yield content
    except KeyError as error:
        raise UsageError(f"cannot read {path}: the field {error} is missing") from None
    except (OSError, ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        cause = error.args[0] if isinstance(error, TypeError) else error
        raise UsageError(f"cannot read {path}: {cause}") from None


def known_fields(kind: type, record: Mapping[str, Any]) -> dict[str, Any]:
    """A format may gain fields, so readers pass over those that they do not know."""
    names = _field_names(kind)
    return {name: value for name, value in record.items() if name in names}


def save_figures(path: Path | None, version: int, contents: Mapping[str, Any]) -> None:
    """Store what a command has measured, with when and on what."""
    if path is None:
        return
    about = {
        "format": version,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "host": {"cpu": host_name(), "cores": cores()},
        "versions": versions(),
    }
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, f"{json.dumps({**about, **contents}, indent=1)}\n".encode())
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def replace_file(path: Path, content: bytes) -> None:
    """Readers see the old contents or the new, also if the disk fills up or the process dies."""
    with published(path) as draft:
        draft.write_bytes(content)
