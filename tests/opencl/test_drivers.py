"""Choosing a driver, testing it, and the memory of devices that have their own."""

import importlib.util
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.client import Worker, device_info

needs_wheel = pytest.mark.skipif(
    not importlib.util.find_spec("pocl_binary_distribution"), reason="the PoCL wheel is for x86-64"
)


@pytest.fixture
def bare_machine(monkeypatch, tmp_path):
    """No system driver and no linker."""
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))


def printed_by(script):
    """Drivers are loaded in another process, as they are in a run."""
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@needs_wheel
def test_the_wheel_is_the_default_on_a_bare_machine(bare_machine):
    assert device_info("opencl") == device_info("opencl:embedded")
    x = np.linspace(1, 2, 37, dtype=np.float32)
    squares = kp.run(kp.Elementwise("power"), x, np.float32([2]), backend="opencl")
    np.testing.assert_allclose(squares.array, x * x, rtol=2e-6)


def test_a_device_is_chosen_by_part_of_its_name(opencl):
    info = device_info(opencl)
    worker = Worker(f"opencl:{info.name[2:12].lower()}", threads=1)
    assert worker.info == info
    worker.stop()


def test_an_unknown_device_lists_those_present(opencl):
    with pytest.raises(kp.Unavailable, match="no OpenCL device matches 'abacus'") as refusal:
        _ = Worker("opencl:abacus", threads=1).info
    assert device_info(opencl).name in str(refusal.value)


def test_a_driver_that_miscompiles_is_unavailable(opencl):
    message = printed_by("""
        from kernelproof import Source, Unavailable
        from kernelproof.device_impl.backends.opencl import driver, selftest

        driver.KERNEL = selftest.KERNEL = Source(selftest.KERNEL.text.replace("fabs", ""))
        try:
            driver.open_driver("cpu", 1)
        except Unavailable as reason:
            print(reason)
    """)
    assert message.endswith("is broken: its self-test gave wrong values")


def test_device_memory_takes_pointers_at_any_offset_and_brings_canaries_back(opencl):
    message = printed_by("""
        from pathlib import Path
        import numpy as np
        from kernelproof import Source
        from kernelproof.device_impl.runtime.device import Device
        from kernelproof.device_impl.runtime.fences import Placement
        from kernelproof.device_impl.backends.opencl import driver
        from kernelproof.device_impl.backends.opencl.runner import OpenClDriver

        mirrored = OpenClDriver(driver.open_driver("", 1)._queue.device, host_memory=False)
        device = Device(mirrored, Path.cwd(), Placement(), lambda: None)
        source = Source("kernel void step(global int *a, global int *b) { a[0]++; b[1] += 10; }")
        x = device.tensor(np.zeros(4, np.int32))
        device.launch(source, "step", args=[x, x[1:]], grid=1)
        assert mirrored.elapsed(device.launches) > 0
        print(x.read(), x.allocation.broken_fence())
        device.launch(source, "step", args=[x[1:], x[3:]], grid=1)
        print(x.read(), x.allocation.broken_fence())
    """)
    intact, broken = message.splitlines()
    assert intact == "[ 2  0 20  0] None"
    assert broken.startswith("[ 2  1 20  0] wrote")
    assert "byte offset 16" in broken


def test_a_held_queue_starts_nothing_until_it_is_filled_or_waited_for(opencl):
    message = printed_by("""
        import time
        import numpy as np
        from kernelproof.device_impl.backends.opencl import driver, holding
        from kernelproof.device_impl.backends.opencl.loader import cl

        queue = driver.open_driver("", 1)._queue
        buffer, value = cl.Buffer(queue.context, 0, 4), np.zeros(1, np.int32)
        with holding.held(queue):
            cl.enqueue_fill_buffer(queue, buffer, np.int32(7), 0, 4)
            cl.enqueue_copy(queue, value, buffer)
        holding._LONGEST_SECONDS = 600
        with holding.held(queue):
            fill = cl.enqueue_fill_buffer(queue, buffer, np.int32(8), 0, 4)
            queue.flush()
            time.sleep(0.1)
            waits = fill.command_execution_status > cl.command_execution_status.RUNNING
        fill.wait()
        print(value, waits)
    """)
    assert message == "[7] True"
