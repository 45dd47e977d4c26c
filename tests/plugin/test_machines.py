import pytest

from kernelproof.errors import UsageError
from kernelproof.validation.plugin.front import Workers


def test_remote_worker_gives_the_results_of_one_process(project, other_machine, undisturbed):
    remote, spec = other_machine
    remote.write("wrong")
    (project.folder / "kernels.py").unlink()
    assert project.check("--report=out", f"--tx={spec}//id=board")[0] == 1
    assert project.verdicts() == undisturbed
    assert {result["machine"] for result in project.results()} == {"board"}
    assert "numpy" in project.info()["remote_versions"]["board"]
    assert not (remote.folder / "out").exists()


def test_unlike_machines_each_run_everything(project, other_machine, undisturbed):
    remote, spec = other_machine
    remote.write("wrong")
    workers = (f"--tx={spec}//id=board", "--tx=popen//id=desk", "--dist=each")
    remote.write("kernels.py", remote.read("kernels.py") + "# an edit\n")
    status, output = project.check("--report=out", *workers)
    assert status == 1
    assert "board ran other code: its kernels.py differs" in output
    assert len(project.results()) == 2 * len(undisturbed)
    assert {r["machine"] for r in project.results() if r["outcome"] != "passed"} == {"board"}
    assert "| `numpy @ board` | `numpy @ desk` |" in project.read("out/summary.md")


def test_shards_divide_the_checks(project, undisturbed):
    project.write("wrong")
    for number in (1, 2):
        project.check(f"--shard={number}/2", f"--report=shards/{number}")
    first, second = project.verdicts("shards/1"), project.verdicts("shards/2")
    assert first
    assert second
    assert sorted(first + second) == undisturbed
    listed = project.check("--shard=1/2", "--list")[1]
    assert [case in listed for case, *_ in (first[0], second[0])] == [True, False]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"count": "many"}, "-n is a number"),
        ({"mode": "al"}, "unknown mode"),
        ({"mode": "each"}, "needs the workers"),
        ({"count": "2", "specs": ("popen",)}, "not both"),
        ({"specs": ("board",)}, "--tx takes"),
    ],
)
def test_bad_workers_are_refused(given, message):
    with pytest.raises(UsageError, match=message):
        Workers(**given)
