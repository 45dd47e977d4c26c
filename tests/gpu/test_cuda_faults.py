"""The example passes, and each fault that is planted in it is caught and named."""

import json
import re
import shlex

import pytest

CHECK = "kernelproof check cuda_kernels.py -n 0 --tier smoke --report report --kernel"
MAXIMUM = "    float peak = -INFINITY;\n"


def results(folder):
    return list(map(json.loads, (folder / "report/results.jsonl").read_text().splitlines()))


def replay_line(folder):
    failures = [r for r in results(folder) if r.get("shrunk")]
    return failures[0]["shrunk"]["replay"]


@pytest.mark.parametrize("kernel", ["softmax", "matmul"])
def test_the_example_passes_under_every_checker(example, run, kernel):
    folder = example()
    run(
        f"kernelproof check cuda_kernels.py -n 0 --sanitize --report report --kernel {kernel}",
        folder,
        0,
    )
    assert {r["outcome"] for r in results(folder)} == {"passed"}
    tools = {r["backend"].partition(":")[2] for r in results(folder)}
    assert tools == {"", "memcheck", "racecheck", "initcheck", "synccheck"}


@pytest.mark.parametrize(
    ("index", "words"),
    [
        ("width", "reads past the end of x (input 0)"),
        ("-1", "reads before the start of x (input 0)"),
    ],
)
def test_a_discarded_stray_read_names_the_tensor_and_is_shrunk(example, run, index, words):
    stray = f"    (void)*(volatile const char *)&x[{index}];\n"
    folder = example("softmax.cu", (MAXIMUM, stray + MAXIMUM))
    assert words in run(f"{CHECK} softmax", folder, 1)
    assert len([r for r in results(folder) if r["outcome"] == "out_of_bounds"]) <= 8
    assert re.search(r"shape=1(x1)* ", shlex.split(replay_line(folder))[2])
    under_memcheck = replay_line(folder).replace("--backend cuda", "--backend cuda:memcheck")
    output = run(under_memcheck, folder, 1)
    assert re.search(r"read byte offset -?\d+ of x \(input 0\)", output)
    assert "softmax.cu:25: (void)*(volatile" in output


def test_a_stray_write_is_told_to_the_byte(example, run):
    folder = example("softmax.cu", (MAXIMUM, "    if (blockIdx.x == 0) y[-2] = 1;\n" + MAXIMUM))
    output = run(f"{CHECK} softmax", folder, 1)
    assert "writes before the start of y (output 0)" in output
    assert re.search(r"byte offset -[48] of y", output)


@pytest.mark.parametrize("comment", ["The tiles are complete.", "The tiles may be overwritten."])
def test_a_missing_barrier_is_a_race_between_two_lines(example, run, comment):
    folder = example("matmul.cu", (f"__syncthreads(); // {comment}", ""))
    run(f"{CHECK} matmul --sanitize", folder, 1)
    race = next(r for r in results(folder) if r["outcome"] == "race")
    assert re.search(r"matmul.cu:(9|10): tile_", race["message"])
    assert "matmul.cu:13: sum +=" in race["message"]


def test_a_barrier_that_not_all_threads_reach_is_a_race(example, run):
    barrier = "__syncthreads(); // The tiles are complete."
    split = "if (x % 2) { __syncthreads(); sum *= 1.5f; sum /= 1.5f; } else __syncwarp(1);"
    folder = example("matmul.cu", (barrier, f"{split} __syncthreads();"))
    case = "'matmul shape=1x1+1x1'"
    output = run(
        f"kernelproof replay {case} cuda_kernels.py --kernel matmul --backend cuda:synccheck",
        folder,
        1,
    )
    assert "race" in output
    assert "matmul.cu:11" in output


UNWRITTEN_TILE = (
    "tile_a[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0;",
    "if (row < m && start + x < k) tile_a[y][x] = a[row * k + start + x];",
)


def test_unwritten_shared_memory_spoils_the_result(example, run):
    """It is multiplied by zero, which would hide whatever number an earlier kernel had left."""
    folder = example("matmul.cu", UNWRITTEN_TILE)
    run(f"{CHECK} matmul", folder, 1)
    assert {r["outcome"] for r in results(folder)} - {"passed", "unstable"} == {"mismatch"}


def test_a_read_of_unwritten_shared_memory_names_the_line(example, run):
    """It takes compute-sanitizer 2025.4 or later."""
    folder = example("matmul.cu", UNWRITTEN_TILE)
    run(f"{CHECK} matmul --backend cuda:initcheck", folder, 1)
    first = next(r for r in results(folder) if r["outcome"] == "uninitialized")
    assert "matmul.cu:13: sum +=" in first["message"]


def test_a_discarded_read_of_unwritten_global_memory_names_tensor_and_line(example, run):
    folder = example("softmax.cu", (MAXIMUM, "    (void)*(volatile char *)y;\n" + MAXIMUM))
    run(f"{CHECK} softmax --sanitize", folder, 1)
    failures = [r for r in results(folder) if r["outcome"] not in ("passed", "unavailable")]
    assert {r["outcome"] for r in failures} == {"uninitialized"}
    assert "y (output 0)" in failures[0]["message"]
    assert "softmax.cu:25" in failures[0]["message"]


def test_an_overread_within_a_vector_is_left_to_memcheck(example, run):
    """A float4 must be aligned, so it cannot straddle a guard page."""
    load = "{ .reg .f32 a, b, c, d; ld.volatile.global.v4.f32 {a, b, c, d}, [%0]; }"
    stray = f'    asm volatile("{load}" ::"l"(x));\n'
    folder = example("softmax.cu", (MAXIMUM, stray + MAXIMUM))
    replay = "kernelproof replay 'softmax shape=3' cuda_kernels.py --kernel softmax --backend cuda"
    run(replay, folder, 0)
    assert "read byte offset 12 of x (input 0), past its end" in run(
        f"{replay}:memcheck", folder, 1
    )
