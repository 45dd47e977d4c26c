"""The worker process: runs one kernel on one device, so that no kernel can harm another."""

import os
import pickle
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NoReturn

import attrs

from kernelproof.device_impl.backends import part_of
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime import (
    builds,
    configurations,
    patches,
    processes,
    progress,
    used_files,
)
from kernelproof.device_impl.runtime.adapter_parameters import check_signature, tensor_names
from kernelproof.device_impl.runtime.borders import Borders
from kernelproof.device_impl.runtime.checksum import checksum
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.device_impl.runtime.driver import Driver
from kernelproof.device_impl.runtime.faults import AdapterError, Breach, Fault
from kernelproof.device_impl.runtime.fences import Role
from kernelproof.device_impl.runtime.guard_trap import GuardTrap
from kernelproof.device_impl.runtime.loading import users_traceback
from kernelproof.device_impl.runtime.processes import libc
from kernelproof.device_impl.runtime.protocol import (
    Call,
    Channel,
    Greeting,
    Load,
    Reply,
    Run,
    Task,
)
from kernelproof.device_impl.runtime.timing import RepeatableDevice, Stopwatch
from kernelproof.device_impl.runtime.users_modules import distrust_old_bytecode
from kernelproof.errors import CacheError, MissingFeature, NotPortable, Unavailable, Unsupported
from kernelproof.op import Op
from kernelproof.outcomes import Outcome, Skip

_ENDING = (CacheError, Unavailable, NotPortable)
"""Errors that are no kernel's fault. The client raises them again."""
_LONGEST_QUEUE = 256  # of launches, or one wait at the end would have to outlast them all
_unpacked_task = lru_cache(maxsize=1)(pickle.loads)


class Server:
    def __init__(self, channel: Channel, driver: Driver) -> None:
        self._channel = channel
        self._driver = driver
        self._kernel: Kernel
        self._trap = GuardTrap(self._die)
        self._stopwatch = Stopwatch(driver)
        self._launches = 0
        driver.bind = builds.watched(driver.bind)  # type: ignore[method-assign, assignment]

    def serve(self) -> None:
        while True:
            request = self._channel.receive()
            try:
                if isinstance(request, Load):
                    self._load(request)
                elif isinstance(request, Call):
                    self._call(request)
                else:
                    self._run(request)
            except Unsupported as refusal:
                skip = None if isinstance(refusal, MissingFeature) else Skip.DECLINED
                message = str(refusal) or "the adapter declines"
                self._reply(Reply(Outcome.UNSUPPORTED, message, skip=skip))
            except Fault as fault:
                if fault.fatal:
                    self._die(fault)
                self._reply(
                    Reply(fault.outcome, str(fault), breach=fault.breach, origin=fault.origin)
                )
            except _ENDING as error:
                self._channel.send(error)

    def _load(self, request: Load) -> None:
        used_files.watch()
        if request.with_patches:
            patches.apply_on_import(self._channel)
        with _users_code():
            try:
                self._kernel = _unpickled(request)()
            except ImportError as error:
                raise NotPortable(f"a worker cannot import what the kernel uses: {error}") from None
        used_files.note_used(filter(None, [self._kernel.file]))
        self._reply(Reply(Outcome.PASSED))

    def _call(self, request: Call) -> None:
        with _users_code():
            value = _unpickled(request)(self._stopwatch)
        self._reply(Reply(Outcome.PASSED, value=value))

    def _run(self, request: Run) -> None:
        kernel, task = self._kernel, _unpacked_task(request.task)
        op = kernel.constraints.op(**task.parameters)
        folder = kernel.file.parent if kernel.file else Path.cwd()
        self._stopwatch.clear()
        self._driver.subgroup_size = task.subgroup_size
        self._launches = 0
        builds.begin(request.dry)
        configurations.begin(None if request.hold else request.choice, self._channel.send)
        kind = RepeatableDevice if request.hold else Device
        device = kind(self._driver, folder, request.placement, self._before_launch)
        with ExitStack() as memory:
            memory.callback(self._release, device)
            borders = Borders(task.borders)
            tensors = self._receive_tensors(device, kernel, task, borders, request.dry)
            if request.dry:
                if refusal := self._call_adapter(kernel, device, op, task, tensors):
                    raise refusal
                return self._reply(Reply(Outcome.PASSED, "", "+".join(device.variants)))
            kept = [
                i for i in range(len(task.inputs)) if i not in (task.in_place, *task.modifiable)
            ]
            checksums = [checksum(tensors[i].host) for i in kept]
            refusal = self._call_adapter(kernel, device, op, task, tensors)
            variant = "+".join(device.variants)
            breach = self._trap.breach or _broken_fence(device) or borders.breach()
            if breach:
                return self._reply(
                    Reply(Outcome.OUT_OF_BOUNDS, str(breach), variant, breach=breach)
                )
            for index, earlier in zip(kept, checksums, strict=True):
                if checksum(tensors[index].host) != earlier:
                    reply = Reply(
                        Outcome.INPUT_MODIFIED, tensors[index].allocation.name, variant, index
                    )
                    return self._reply(reply, [tensors[index]])
            if refusal:
                raise refusal
            if isinstance(device, RepeatableDevice):
                adapter = partial(kernel.adapter, device, op, *tensors)
                self._stopwatch.hold(device, adapter, memory.pop_all())
            unguarded = () if request.placement.guarded else device.allocations
            suspects = tuple(allocation.breach_of_guard() for allocation in unguarded)
            reply = Reply(Outcome.PASSED, "", variant, suspects=suspects)
            return self._reply(reply, tensors[len(task.inputs) :])

    def _before_launch(self) -> None:
        self._launches += 1
        if self._launches % _LONGEST_QUEUE == 0:
            self._driver.finish()
        progress.note_launch()
        used_files.note_libraries()  # now, since the launch may end the process
        self._trap.arm()

    def _release(self, device: Device) -> None:
        self._trap.watch(())
        self._driver.release()
        for allocation in device.allocations:
            allocation.release()

    def _receive_tensors(
        self, device: Device, kernel: Kernel, task: Task, borders: Borders, dry: bool
    ) -> list[DeviceTensor]:
        first_output = len(task.inputs)
        names = tensor_names(kernel, first_output, len(task.outputs))
        tensors: list[DeviceTensor] = []
        for index, spec in enumerate(task.inputs + task.outputs):
            if index == first_output and task.in_place is not None:
                shared = tensors[task.in_place]
                tensors.append(DeviceTensor(shared._driver, shared.allocation, shared.host, spec))
                continue
            written = index >= first_output or index in (task.in_place, *task.modifiable)
            role = Role.OUTPUT if written else Role.INPUT
            if index < first_output:
                tensor = borders.allocate(
                    device, index, names[index], spec, task.views[index], role
                )
            else:
                tensor = device.allocate(names[index], spec, task.views[index], role, blank=True)
            tensors.append(tensor)
            if dry:
                tensors[-1].host[...] = 0
            else:
                self._channel.receive_into(tensors[-1].host)
        borders.fill()
        return tensors

    def _call_adapter(
        self, kernel: Kernel, device: Device, op: Op, task: Task, tensors: Sequence[DeviceTensor]
    ) -> Unsupported | None:
        """Gives the adapter's refusal, which must not hide what its kernel did before."""
        check_signature(kernel, len(task.inputs), len(task.outputs))
        refusal = None
        self._trap.watch(device.allocations)
        self._trap.arm()
        with _users_code():
            try:
                with builds.tracer or nullcontext():
                    kernel.adapter(device, op, *tensors)
            except Unsupported as declined:
                refusal = declined
            finally:
                self._driver.finish()
            for allocation in device.allocations:
                self._driver.download(allocation)
        return refusal

    def _reply(self, reply: Reply, tensors: Sequence[DeviceTensor] = ()) -> None:
        libc.fflush(None)
        used_files.note_libraries()
        if builds.needs is not None:
            reply = attrs.evolve(reply, needs=builds.needs)
        self._channel.send(reply, *(tensor.host for tensor in tensors))

    def _die(self, fault: Fault) -> NoReturn:
        details: dict[str, Any] = {"breach": fault.breach, "origin": fault.origin}
        self._reply(Reply(fault.outcome, str(fault), fatal=True, **details))
        os._exit(1)


def _unpickled(request: Load | Call) -> Any:
    sys.path[:] = dict.fromkeys([*request.import_path, *sys.path])
    return pickle.loads(request.payload)


@contextmanager
def _users_code() -> Iterator[None]:
    try:
        yield
    except (Fault, Unsupported, *_ENDING):
        raise
    except BaseException as error:  # such as the one of sys.exit or of pytest.skip
        raise AdapterError(users_traceback(error)) from error


def _broken_fence(device: Device) -> Breach | None:
    return next(
        filter(None, (allocation.broken_fence() for allocation in device.allocations)), None
    )


def main(target: str, threads: int, folder: str, connection: int, used_log: int, page: int) -> None:
    progress.share(page)
    os.chdir(folder)
    processes.in_worker = True
    distrust_old_bytecode()
    channel = Channel(socket.socket(fileno=connection))
    try:
        driver = part_of(target, "driver").open_driver(target.partition(":")[2], threads)
    except _ENDING as error:
        channel.send(error)
        return
    used_files.open_log(used_log)
    with suppress(EOFError, ConnectionError):
        has_launch = type(driver).bind is not Driver.bind
        channel.send(Greeting(driver.info, has_launch or driver.info.is_gpu))
        Server(channel, driver).serve()
