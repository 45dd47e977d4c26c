"""A run on disk: `run.json` and `results.jsonl`, as docs/formats.md describes them."""

import json
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from kernelproof.device_impl import backends
from kernelproof.device_impl.runtime.processes import host_name
from kernelproof.errors import UsageError
from kernelproof.validation.report.documents import RUN_FORMAT, document, known_fields
from kernelproof.validation.report.forms import FLAG, TEXT, Form, require_form
from kernelproof.validation.session.coverage import Coverage
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.results import Result

INFO, RESULTS = "run.json", "results.jsonl"
PAGE, JUNIT, MARKDOWN = "index.html", "junit.xml", "summary.md"
BENCHMARKS, MUTATION = "bench.json", "mutation.json"
# For a run that did not record its hardware: the defaults would describe the reader's machine.
NO_HARDWARE: dict[str, Any] = {"processor": "", "beyond_processor": []}

_TEXT_FIELDS = [field.name for field in attrs.fields(Result) if field.type is str]
_NAMES = dict.fromkeys(("backend", "name", "version", "machine"), TEXT)
# These two fields have another form in `bench.json`. documents.py checks all others.
_OWN_FIELDS: Form = {"host": TEXT, "devices": [{**_NAMES, "emulated": FLAG, "is_gpu": FLAG}]}


class StoredResult(NamedTuple):
    """A result and the remote machine that gave it; "" is the one that kept the run."""

    result: Result
    machine: str = ""

    def to_line(self) -> bytes:
        record = self.result.to_json() | ({"machine": self.machine} if self.machine else {})
        return f"{json.dumps(record)}\n".encode()


@attrs.frozen
class Device:
    backend: str
    name: str
    version: str
    emulated: bool = False
    machine: str = ""
    is_gpu: bool = False


@attrs.define(kw_only=True)
class RunInfo:
    """The contents of `run.json`."""

    id: str
    command: str = "check"
    host: str = ""
    folder: str = ""  # where the replay lines run
    started: str
    seconds: float = 0.0
    finished: bool = False
    status: str = "incomplete"
    reason: str = ""
    problems: list[str] = attrs.field(factory=list)
    seed: int
    options: dict[str, Any] = attrs.field(factory=dict)
    sources: dict[str, str] = attrs.field(factory=dict)
    absent: list[str] = attrs.field(factory=list)
    each_on: list[str] = attrs.field(factory=list)
    resumed: int = 0
    planned: int | None = None
    counts: dict[str, int] = attrs.field(factory=dict)
    bound_used: float | None = None
    versions: dict[str, str] = attrs.field(factory=dict)
    remote_versions: dict[str, dict[str, str]] = attrs.field(factory=dict)
    devices: list[Device] = attrs.field(factory=list)
    coverage: list[Coverage] = attrs.field(factory=list)
    processor: str = attrs.field(factory=host_name)
    beyond_processor: list[str] = attrs.field(factory=backends.beyond_processor)

    @property
    def asked(self) -> Options:
        return Options.from_values(self.options)

    @property
    def unplanned(self) -> int:
        """The results beyond those in `planned`, which counts an exploration as one."""
        return sum(len(entry.cases) - 1 for entry in self.coverage)

    @property
    def shortfalls(self) -> list[str]:
        """Why the run is incomplete, if it is."""
        return self.problems or ([] if self.finished else ["it was killed, or is still going"])

    def other_code(self, versions: Mapping[str, str]) -> list[str]:
        """The names of those versions and fingerprints that show other code than the run's."""
        own = self.sources | {
            n: v for n, v in self.versions.items() if n in ("kernelproof", "commit")
        }
        return [name for name in own if versions.get(name, own[name]) != own[name]]

    @property
    def unlike_machines(self) -> list[str]:
        return [
            f"{machine} ran other code: its {name} differs from that of {self.host}"
            for machine, versions in self.remote_versions.items()
            for name in self.other_code(versions)
        ]

    def to_text(self) -> str:
        return json.dumps({"format": RUN_FORMAT, **attrs.asdict(self)}, indent=2) + "\n"


class Unreadable(RunInfo):
    """Stands for a run whose files are lost or damaged. Only its id and its start are known."""


@attrs.define
class Run:
    info: RunInfo
    entries: list[StoredResult]
    folder: Path | None = None

    @property
    def results(self) -> list[Result]:
        return [entry.result for entry in self.entries]


def read_info(folder: Path) -> RunInfo:
    with document(folder / INFO, RUN_FORMAT) as content:
        require_form(content, _OWN_FIELDS)
        devices = [Device(**known_fields(Device, device)) for device in content["devices"]]
        coverage = [Coverage(**known_fields(Coverage, c)) for c in content.get("coverage", ())]
        parts = {"devices": devices, "coverage": coverage}
        info = RunInfo(**known_fields(RunInfo, NO_HARDWARE | content | parts))
        info.asked.part()  # these raise if the fields make no sense
        datetime.fromisoformat(info.started)
        return info


def read_run(folder: Path) -> Run:
    """All results that can be read. A run that has lost any counts as unfinished."""
    info = read_info(folder)
    entries, damaged = [], []
    try:
        lines = (folder / RESULTS).read_bytes().splitlines()
    except OSError as error:
        raise UsageError(f"cannot read {folder / RESULTS}: {error.strerror}") from None
    for number, line in enumerate(lines, start=1):
        try:
            entries += [_entry(line)] if line.strip() else []
        except (ValueError, TypeError, KeyError, AttributeError):
            damaged.append(number)
    recorded = sum(info.counts.values())
    losses = [f"line {number} of {RESULTS} is damaged" for number in damaged[:3]]
    if info.finished and len(entries) < recorded:
        losses.append(f"{RESULTS} holds {len(entries):,} results, and the run gave {recorded:,}")
    if losses:
        info.problems = info.shortfalls + losses
        info.finished, info.status = False, "incomplete"
    return Run(info, entries, folder)


def _entry(line: bytes) -> StoredResult:
    record = json.loads(line)
    entry = StoredResult(Result.from_json(record), record.get("machine", ""))
    texts = [entry.machine, *(getattr(entry.result, name) for name in _TEXT_FIELDS)]
    numbers = (entry.result.seconds, entry.result.bound_used or 0, entry.result.tolerance or 0)
    texts += [*entry.result.loosened_by, *entry.result.evidence.keys()]
    if {*map(type, texts)} != {str} or not {*map(type, numbers)} <= {int, float}:
        raise TypeError("a field has the wrong type")
    return entry
