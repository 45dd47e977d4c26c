"""What a nightly job's gate says, from the commands alone."""

CHANCY = """
@kp.kernel(Double, backend="numpy")
def chancy(device, op, x, out):
    out.array[...] = 2 * x.array + (x.array[0] > 0)
"""
IN_C = """
@kp.kernel(Double, backend="simd")
def in_c(device, op, x, out):
    device.launch("k.c", "twice", args=[x, out, x.size])
"""
SOURCE = "void twice(float *x, float *y, int n) { while (n--) y[n] = FACTOR * x[n]; }"


def report(project, *arguments):
    return project.run("kernelproof", "report", *arguments)


def test_an_open_bug_is_no_regression_under_the_next_seed(project):
    project.write("kernels.py", project.read("kernels.py") + CHANCY)
    project.write_cases(60)
    for seed in (1, 2):
        assert project.check("--history=out", f"--seed={seed}")[0] == 1
    assert report(project, "out", "--fail-on=regression")[0] == 0


def test_one_bug_is_saved_once_however_many_processes_meet_it(project):
    project.write("kernels.py", project.read("kernels.py") + CHANCY)
    project.write_cases(60)
    assert project.check("-n2", "--kernel=chancy", "--save=found.toml")[0] == 1
    assert project.read("found.toml").count("[[cases]]") == 1


def test_a_damaged_newest_run_fails_the_gate(project):
    for _ in range(2):
        assert project.check("--history=out")[0] == 0
    newest = max(project.folder.glob("out/*/run.json"), key=lambda file: file.stat().st_mtime_ns)
    newest.write_text(newest.read_text()[:40])
    assert report(project, "out", "--fail-on=failure")[0] == 1


def test_shards_of_two_seeds_do_not_make_a_pass(project):
    for shard in (1, 2):
        assert project.check(f"--report=s{shard}", f"--shard={shard}/2", f"--seed={shard}")[0] == 0
    status, output = report(project, "s1", "s2", "--output=both", "--fail-on=failure")
    assert status == 1
    assert "seed" in output


def test_an_edit_of_the_c_file_alone_is_named(project):
    project.write("kernels.py", project.read("kernels.py") + IN_C)
    for factor in "23":
        project.write("k.c", SOURCE.replace("FACTOR", factor))
        project.check("--history=out")
    changed = project.read("out/summary.md").partition("Source files that changed:")[2]
    assert "k.c" in changed
