"""The JSON files that commands store. Each kind has a format number of its own."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import attrs

from kernelproof.device_impl.backends.simd.levels import host_name
from kernelproof.device_impl.runtime.processes import cores
from kernelproof.device_impl.toolchain.cache import published
from kernelproof.errors import UsageError
from kernelproof.validation.session.environment import versions

RUN_FORMAT = 1
BENCH_FORMAT = 1
MUTATION_FORMAT = 1
_field_names = cache(attrs.fields_dict)


@contextlib.contextmanager
def document(path: Path, version: int) -> Iterator[dict[str, Any]]:
    """A stored JSON file. Whatever goes wrong in making sense of it is bad input."""
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != version:
            raise ValueError(f"it has format {content['format']!r}; this release reads {version}")
        yield content
    except KeyError as error:
        raise UsageError(f"cannot read {path}: the field {error} is missing") from None
    except (OSError, ValueError, TypeError, AttributeError) as error:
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
