"""Chooses the device: the system's GPUs, its other devices, the embedded PoCL, Intel's runtime.

Run as a module, with a device's `_identity`, it prints the verdict of that device's self-test.
"""

import hashlib
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import attrs

from kernelproof.device_impl.backends.opencl import embedded, intel, oclgrind
from kernelproof.device_impl.backends.opencl.loader import (
    cl,
    configure_pocl,
    driver_name,
    is_pocl,
    system_devices,
)
from kernelproof.device_impl.backends.opencl.pocl_cache import pocl_cache
from kernelproof.device_impl.backends.opencl.runner import OpenClDriver
from kernelproof.device_impl.backends.opencl.selftest import KERNEL, works_on_host_memory
from kernelproof.device_impl.runtime.driver import Driver
from kernelproof.device_impl.toolchain.cache import cache_folder
from kernelproof.errors import Unavailable

_TRIAL_SECONDS = 60
_TYPES = {"gpu": cl.device_type.GPU, "cpu": cl.device_type.CPU}
_ANY_DRIVER = "install an OpenCL driver: your GPU's, or `apt install pocl-opencl-icd`"
_REMEDIES = {
    "embedded": "needs `pip install pocl-binary-distribution`, which exists for x86-64 only",
    "intel": f"needs `{intel.INSTALL}`, which exists for x86-64 only",
    "oclgrind": "needs `pip install 'kernelproof[oclgrind]'`",
}


def open_driver(selector: str, threads: int) -> Driver:
    if selector == "sanitizer":  # Oclgrind gets some values wrong, so these are not judged
        checker = open_driver("oclgrind", threads)
        checker.info = attrs.evolve(checker.info, sanitizer=True)
        return checker
    configure_pocl(threads)
    intel.configure(threads)
    failures = []
    for device in _matching(selector):
        try:
            driver = OpenClDriver(device, _works_on_host_memory(device, isolated=not selector))
        except Unavailable as reason:
            failures.append(f"the driver of {_label(device)} is broken: {reason}")
        else:
            others = () if selector else _alternatives(device)
            driver.info = attrs.evolve(driver.info, alternatives=others)
            return driver
        if selector:
            break
    raise Unavailable("\n".join(failures) or _why_none(selector))


def _candidates() -> Iterator[cl.Device]:
    """Lazily, so that a wheel is loaded only when the system has nothing that will do."""
    yield from (device for device in system_devices() if not oclgrind.is_oclgrind(device))
    yield from embedded.devices()
    yield from intel.devices()


def _alternatives(chosen: cl.Device) -> tuple[str, ...]:
    """The targets of the other drivers. Not all need be installed."""
    others = [
        device.name.strip().lower().partition(",")[0]
        for device in system_devices()
        if device.platform.name != chosen.platform.name and not oclgrind.is_oclgrind(device)
        if not is_pocl(device) and not intel.is_intel(device)
    ]
    others += ["intel"] * (not intel.is_intel(chosen)) + ["pocl"] * (not is_pocl(chosen))
    return tuple(f"opencl:{selector}" for selector in dict.fromkeys(others))


def _matching(selector: str) -> Iterator[cl.Device]:
    if selector == "embedded":
        return iter(embedded.devices())
    if selector == "oclgrind":
        return iter(oclgrind.devices())
    if selector == "intel":
        return iter(list(filter(intel.is_intel, system_devices())) or intel.devices())
    if selector in _TYPES:
        return (device for device in _candidates() if device.type & _TYPES[selector])
    return (device for device in _candidates() if selector.lower() in _identity(device).lower())


def _why_none(selector: str) -> str:
    if selector in _REMEDIES:
        return _REMEDIES[selector]
    present = ", ".join(map(_label, _candidates()))
    if not present:
        return f"found no OpenCL device; {_ANY_DRIVER}"
    return f"no OpenCL device matches '{selector}'; install its driver or choose from: {present}"


def _label(device: cl.Device) -> str:
    return f"{device.name.strip()} ({driver_name(device)})"


def _identity(device: cl.Device) -> str:
    platform = device.platform
    return "\n".join([_label(device), device.vendor, platform.vendor, platform.version])


def _works_on_host_memory(device: cl.Device, isolated: bool) -> bool:
    """The self-test's verdict. A pass holds until the driver changes or the machine restarts."""
    facts = _identity(device) + KERNEL.text
    with suppress(OSError):
        facts += Path("/proc/sys/kernel/random/boot_id").read_text()
    file = cache_folder("opencl-tested") / hashlib.sha256(facts.encode()).hexdigest()
    with suppress(OSError, KeyError):
        return {b"True": True, b"False": False}[file.read_bytes()]
    if is_pocl(device):
        pocl_cache().require_room()
    verdict = _tried_in_another_process(device) if isolated else works_on_host_memory(device)
    with suppress(OSError):
        file.write_text(str(verdict))
    return verdict


def _tried_in_another_process(device: cl.Device) -> bool:
    """A driver that crashes or hangs must not keep the next one from being tried."""
    command = [sys.executable, "-P", "-m", __name__, _identity(device)]
    try:
        trial = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_TRIAL_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise Unavailable(f"its self-test hung for {_TRIAL_SECONDS} s") from None
    if trial.returncode < 0:
        cause = signal.Signals(-trial.returncode).name
        raise Unavailable(f"its self-test died of {cause}\n{trial.stderr}".strip())
    if trial.returncode:
        raise Unavailable(trial.stderr.strip())
    return "True" in trial.stdout.split()


if __name__ == "__main__":
    configure_pocl(threads=1)
    try:
        print(works_on_host_memory(next(d for d in _candidates() if _identity(d) == sys.argv[1])))
    except Unavailable as failure:
        sys.exit(str(failure))
