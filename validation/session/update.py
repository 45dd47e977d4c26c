"""What a runner tells the session, maybe from another process or machine."""

import json

import attrs

from kernelproof.device_impl.runtime.driver import DeviceInfo
from kernelproof.validation.session.coverage import Coverage
from kernelproof.validation.session.results import Result

_TOLD_OF_A_DEVICE = ("name", "version", "emulated", "is_gpu")


@attrs.frozen
class Update:
    """What running one item of a plan has brought."""

    results: list[Result] = attrs.field(factory=list)
    devices: dict[str, DeviceInfo] = attrs.field(factory=dict)
    """Those that it has opened, by target."""
    coverage: list[Coverage] = attrs.field(factory=list)
    used_files: dict[str, str] = attrs.field(factory=dict)
    notices: list[str] = attrs.field(factory=list)

    def to_text(self) -> str:
        devices = {
            t: {n: getattr(d, n) for n in _TOLD_OF_A_DEVICE} for t, d in self.devices.items()
        }
        results = [result.to_json() for result in self.results]
        coverage = list(map(attrs.asdict, self.coverage))
        return json.dumps([results, devices, coverage, self.used_files, self.notices])

    @staticmethod
    def from_text(text: str) -> "Update":
        results, devices, coverage, *rest = json.loads(text)
        infos = {t: DeviceInfo(**told) for t, told in devices.items()}
        measured = [Coverage(**fields) for fields in coverage]
        return Update(list(map(Result.from_json, results)), infos, measured, *rest)
