import os
import resource
import signal

import pytest


def assert_incomplete(project):
    assert not project.info()["finished"]
    assert project.info()["status"] == "incomplete"
    assert "<h1>Incomplete" in project.read("out/index.html")
    assert "Incomplete" in project.read("out/summary.md")
    assert "<error " in project.read("out/junit.xml")


@pytest.mark.parametrize(
    ("stop", "workers", "status"), [(signal.SIGINT, "0", 1), (signal.SIGKILL, "1", -9)]
)
def test_stopped_run_keeps_its_results_and_resumes(
    project, undisturbed, await_death, stop, workers, status
):
    project.write("wrong")
    process, pids = project.hanging_check("--report=out", "-n", workers)
    process.send_signal(stop)
    assert project.finish(process)[0] == status
    await_death(pids)
    assert_incomplete(project)
    kept = project.results()
    assert len(kept) < len(undisturbed)

    assert project.check("--report=out", "--resume")[0] == 1
    assert project.info()["finished"]
    assert project.results()[: len(kept)] == kept
    assert project.verdicts() == undisturbed


def test_dead_xdist_worker_is_no_pass(project, undisturbed, await_death):
    process, (*below, xdist_worker) = project.hanging_check("--report=out", "-n", "1")
    os.kill(xdist_worker, signal.SIGKILL)
    status, output = project.finish(process)
    await_death(below)
    assert status == 1
    assert "the worker gw0 died" in output
    assert_incomplete(project)
    assert len(project.results()) == len(undisturbed) - 1


def test_full_disk_ends_the_run_as_incomplete(project):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    project.write_cases(400)
    status, output = project.check("--report=out", preexec_fn=limit_files)
    assert status == 1
    assert "cannot write to" in output
    assert_incomplete(project)

    assert project.check("--report=out", "--resume")[0] == 0
    assert len({result["case"] for result in project.results()}) == len(project.results()) == 400
