"""Turns a fault on a guard page into a report, and lets the kernel run on.

Opening the page costs microseconds where a new worker costs most of a second, which matters when
a kernel overreads in hundreds of cases.
"""

import ctypes
import mmap
import signal
from collections.abc import Callable, Sequence
from typing import NoReturn

from kernelproof.device_impl.runtime.faults import Breach, Fault, OutOfBounds
from kernelproof.device_impl.runtime.fences import GUARD_BYTES, Allocation, protect
from kernelproof.device_impl.runtime.processes import libc
from kernelproof.outcomes import Outcome

_SURVIVABLE_BYTES = 1 << 16  # a kernel that strays further may go on to wreck the process
_SA_SIGINFO = 4
_ADDRESS_CODES = (1, 2)  # SEGV_MAPERR and SEGV_ACCERR; a misaligned access comes without an address


class _SignalInfo(ctypes.Structure):
    _fields_ = (
        ("number", ctypes.c_int),
        ("errno", ctypes.c_int),
        ("code", ctypes.c_int),
        ("address", ctypes.c_size_t),
    )


_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.POINTER(_SignalInfo), ctypes.c_void_p)


class _SignalAction(ctypes.Structure):
    _fields_ = (
        ("handler", _Handler),
        ("mask", ctypes.c_ulong * 16),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_void_p),
    )


class GuardTrap:
    """Python's own handlers get no address and run too late, so this one is set through libc."""

    def __init__(self, die: Callable[[Fault], NoReturn]) -> None:
        self._die = die
        self._allocations: Sequence[Allocation] = ()
        self._action = _SignalAction(handler=_Handler(self._handle), flags=_SA_SIGINFO)
        self.breach: Breach | None = None

    def watch(self, allocations: Sequence[Allocation]) -> None:
        self._allocations = allocations
        self.breach = None

    def arm(self) -> None:
        """Called before each launch, since a driver's compiler installs handlers of its own."""
        libc.sigaction(signal.SIGSEGV, ctypes.byref(self._action), None)

    def _handle(self, _number: int, info: "ctypes._Pointer[_SignalInfo]", _context: int) -> None:
        address = info.contents.address
        for allocation in self._allocations:
            end = allocation.address + allocation.memory.size
            distance = max(allocation.address - address, address - end + 1)
            if 0 < distance <= GUARD_BYTES:
                self.breach = self.breach or allocation.breach(address)
                if distance <= _SURVIVABLE_BYTES:
                    allocation.reusable = False
                    page = address - address % mmap.PAGESIZE
                    protect(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
                    return
        if self.breach:
            self._die(OutOfBounds(self.breach, fatal=True))
        where = f" at address {address:#x}" if info.contents.code in _ADDRESS_CODES else ""
        self._die(Fault(Outcome.CRASHED, f"died of SIGSEGV{where}", fatal=True))
