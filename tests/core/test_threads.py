"""How a worker's OpenMP threads wait."""

import os

import pytest

from kernelproof.device_impl.runtime.client import Worker


@pytest.mark.parametrize(
    ("threads", "users", "policy"),
    [(None, None, "passive"), (None, "active", "active"), (1, None, None)],
    ids=["in a check", "as the user says", "in a benchmark"],
)
def test_idle_threads_sleep_unless_they_are_timed(threads, users, policy, monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    if users:
        monkeypatch.setenv("OMP_WAIT_POLICY", users)
    with Worker("numpy", threads) as worker, worker.twin() as twin:
        reply = twin.call(lambda _: os.getenv("OMP_WAIT_POLICY"), 60)
    assert (reply.outcome, reply.value) == ("passed", policy)
