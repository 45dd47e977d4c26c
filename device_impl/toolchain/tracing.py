"""Runs a tool and notes every path that it and its children look at.

A compiler's own list of dependencies leaves out the headers that it did not find, what the
assembler includes, response files, and the programs behind the command. So Linux is asked to
pause the tool at each system call that names a path; see seccomp_unotify(2).
"""

import ctypes
import fcntl
import os
import platform
import re
import select
import socket
import struct
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from kernelproof.device_impl.toolchain.inputs import Inputs

# "at" marks a call whose first argument is the folder from which a relative path starts.
_COMMON = {437: "look at", 439: "look at"}
_MACHINES = {  # the number of the architecture, that of seccomp, and the calls to watch
    "x86_64": (
        0xC000003E,
        317,
        dict.fromkeys((4, 6, 21, 59), "look")
        | dict.fromkeys((262, 269, 322, 332), "look at")
        | {2: "open", 257: "open at", 217: "list", 42: "connect", **_COMMON},
    ),
    "aarch64": (
        0xC00000B7,
        277,
        dict.fromkeys((48, 79, 281, 291), "look at")
        | {221: "look", 56: "open at", 61: "list", 203: "connect", **_COMMON},
    ),
}
_ARCHITECTURE, _SECCOMP, _CALLS = _MACHINES.get(platform.machine(), (0, 0, {}))
_OLDEST_LINUX = (5, 5)  # the first that lets a paused call go on
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_NO_NEW_PRIVILEGES, _SET_FILTER, _CONTINUE = 38, 1, 1
_NEW_LISTENER, _KEEP_SPECULATION = 8, 4
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_NOTICE = struct.Struct("QIIiIQ6Q")
_WORKING_FOLDER = -100
_LONGEST_PATH = 4096
_libc = ctypes.CDLL(None)


def run_traced(
    command: Sequence[str | Path], inputs: Inputs, **options: Any
) -> subprocess.CompletedProcess[str]:
    """As `subprocess.run`. Where Linux does not allow tracing, `inputs` is left incomplete."""
    linux = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    if linux < _OLDEST_LINUX or not _CALLS:
        inputs.complete = False
        return subprocess.run(command, **options)
    ours, theirs = socket.socketpair()
    watcher = threading.Thread(target=_watch, args=(ours, inputs), daemon=True)
    watcher.start()
    try:
        return subprocess.run(command, preexec_fn=partial(_submit, theirs), **options)
    finally:
        theirs.shutdown(socket.SHUT_RDWR)
        watcher.join()
        theirs.close()
        ours.close()


def _submit(channel: socket.socket) -> None:
    """Runs in the child: installs the filter, and hands over the descriptor that hears of it."""
    steps = [(_LOAD, 0, 0, 4), (_JUMP_IF_EQUAL, 0, len(_CALLS) + 2, _ARCHITECTURE)]
    steps += [(_LOAD, 0, 0, 0)]
    steps += [(_JUMP_IF_EQUAL, len(_CALLS) - n, 0, call) for n, call in enumerate(_CALLS)]
    steps += [(_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    _libc.prctl(*map(ctypes.c_ulong, (_NO_NEW_PRIVILEGES, 1, 0, 0, 0)))
    listener = _libc.syscall(_SECCOMP, _SET_FILTER, _NEW_LISTENER | _KEEP_SPECULATION, program)
    socket.send_fds(channel, [b"."], [listener] if listener >= 0 else [])


def _watch(channel: socket.socket, inputs: Inputs) -> None:
    _, listeners, _, _ = socket.recv_fds(channel, 1, 1)
    if not listeners:
        inputs.complete = False
        return
    with open(listeners[0], "rb", buffering=0) as listener:  # noqa: PTH123
        events = select.poll()
        events.register(listener, select.POLLIN)
        events.register(channel, select.POLLIN)
        while events.poll() == [(listener.fileno(), select.POLLIN)]:
            notice = bytearray(_NOTICE.size)
            with suppress(FileNotFoundError, InterruptedError):  # a signal has ended the call
                fcntl.ioctl(listener, _RECEIVE, notice)
                ticket, process, _, number, architecture, _, *arguments = _NOTICE.unpack(notice)
                try:
                    call = _CALLS[number] if architecture == _ARCHITECTURE else "foreign"
                    _note(inputs, process, call, arguments)
                except (OSError, OverflowError):
                    inputs.complete = False
                fcntl.ioctl(listener, _SEND, struct.pack("QqiI", ticket, 0, 0, _CONTINUE))


def _note(inputs: Inputs, process: int, call: str, arguments: list[int]) -> None:
    if call == "list":
        return inputs.note_listing(_folder(process, arguments[0]))
    if call == "foreign":
        inputs.complete = False
        return None
    if call == "connect":
        # A server may read files on the tool's behalf. The C library's name service does not.
        inputs.complete &= _text(process, arguments[1] + 2).endswith("/nscd/socket")
        return None
    start, address, flags, *_ = arguments if call.endswith("at") else [_WORKING_FOLDER, *arguments]
    if call.startswith("open") and flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        return None
    if path := address and _text(process, address):
        inputs.note(path if path.startswith("/") else f"{_folder(process, start)}/{path}")
    return None


def _text(process: int, address: int) -> str:
    memory = os.open(f"/proc/{process}/mem", os.O_RDONLY)
    try:
        return os.fsdecode(os.pread(memory, _LONGEST_PATH, address).partition(b"\0")[0])
    finally:
        os.close(memory)


def _folder(process: int, argument: int) -> str:
    descriptor = ctypes.c_int(argument).value
    link = "cwd" if descriptor == _WORKING_FOLDER else f"fd/{descriptor}"
    return str(Path(f"/proc/{process}/{link}").readlink())
