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
from kernelproof.validation.report import forms
from kernelproof.validation.report.forms import AMOUNT, COUNT, FLAG, INTEGER, POSITIVE, TEXT, Form
from kernelproof.validation.session.environment import versions
from kernelproof.validation.session.options import Options

RUN_FORMAT = 1
BENCH_FORMAT = 1
MUTATION_FORMAT = 1
_field_names = cache(attrs.fields_dict)

# Options are stored as they were typed, so only their types are checked, and not their ranges.
_BY_TYPE = {str: TEXT, bool: FLAG, int: INTEGER, float: forms.NUMBER}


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
_COVERAGE: Form = {
    **dict.fromkeys(("kernel", "backend", "machine"), TEXT),
    **dict.fromkeys(("branches", "reached"), COUNT),
    **{name: [TEXT] for name in ("cases", "unmeasured")},
    "never_ran": {str: [COUNT]},
}
# The fields that readers use. A name means the same in every kind of file.
_FIELDS: Form = {
    **dict.fromkeys(("id", "command", "folder", "status", "reason", "processor"), TEXT),
    **{name: [TEXT] for name in ("problems", "each_on", "beyond_processor")},
    **{name: {str: TEXT} for name in ("sources", "versions")},
    **dict.fromkeys(("started", "created"), forms.TIME),
    **dict.fromkeys(("format", "resumed", "killed", "survived"), COUNT),
    "finished": FLAG,
    "seed": INTEGER,
    "seconds": AMOUNT,
    "planned": COUNT.or_null(),
    "counts": {str: COUNT},
    "bound_used": AMOUNT.or_null(),
    "options": {option.name: _option_form(option) for option in dataclasses.fields(Options)},
    "remote_versions": {str: {str: TEXT}},
    "coverage": [_COVERAGE],
    "rows": [_BENCH_ROW],
    "survivors": [{"file": TEXT, "line": COUNT, "diff": TEXT}],
}


@contextlib.contextmanager
def document(path: Path, version: int) -> Iterator[dict[str, Any]]:
    """The content of a stored file that has this format number and well-formed fields."""
    with forms.json_file(path) as content:
        if content["format"] != version:
            raise ValueError(f"it has format {content['format']!r}; this release reads {version}")
        forms.require_form(content, _FIELDS)
        yield content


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
