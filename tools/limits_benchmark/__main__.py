"""python -m tools.limits_benchmark [--functions tuning] [--seeds 20] [--jobs 4] [--device cuda]

A kernel is one implementation in one type, forward and backward, on all of its function's cases.
A right kernel counts as failed if any seed fails it, and a wrong one as caught if every seed does.
The exit status is 1 unless the estimated limits meet their targets.
"""

import argparse
import multiprocessing
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import torch

from tools.limits_benchmark import attention, dense, further, indexing, losses, norms
from tools.limits_benchmark.parts import TYPES, Function
from tools.limits_benchmark.scoring import OURS, RULES, failures

# Tune the estimator's constants on the first set alone, so that the others stay a test.
SETS = {
    "tuning": [
        *(norms.RMS_NORM, norms.GROUP_NORM, attention.ATTENTION, losses.CROSS_ENTROPY),
        *(losses.MEAN, dense.SWIGLU, dense.SCALED_PRODUCT, indexing.EMBEDDING_BAG, indexing.TOP_K),
    ],
    "held-out": [
        *(norms.LAYER_NORM, attention.CACHED_ATTENTION, attention.ROPE, losses.LOGSUMEXP),
        *(losses.VARIANCE, dense.GEGLU, dense.LINEAR, indexing.EMBEDDING, indexing.MAXIMUM),
    ],
    "further": further.FUNCTIONS,
}
FUNCTIONS = {function.name: function for some in SETS.values() for function in some}
_LEAST_CAUGHT = 0.95

# For a rule, a function, a type and a kernel: where each seed that failed it did.
Failed = dict[tuple[str, str, str, str], list[str]]


def _run(task: tuple[str, str, int, str]) -> dict[tuple[str, str], str]:
    torch.set_num_threads(1)
    return failures(FUNCTIONS[task[0]], *task[1:])


def _failed(functions: list[Function], seeds: int, jobs: int, device: str) -> Failed:
    tasks = list(product([f.name for f in functions], TYPES, range(seeds), [device]))
    failed: Failed = defaultdict(list)
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as pool:
        for (name, dtype, seed, _), found in zip(tasks, pool.map(_run, tasks), strict=True):
            for (rule, kernel), where in found.items():
                failed[rule, name, dtype, kernel].append(f"seed {seed}, {where}")
    return failed


def _report(functions: list[Function], failed: Failed, seeds: int) -> bool:
    right, wrong = (
        [(f.name, t, k.name) for f in functions for k in f.kernels if k.wrong is w for t in k.types]
        for w in (False, True)
    )
    print(
        f"| Rule | Right kernels failed, of {len(right)} | Wrong kernels caught, of {len(wrong)} |"
    )
    print("|---|---|---|")
    scores, notes = {}, []
    for rule in RULES:
        blamed = [kernel for kernel in right if failed[rule, *kernel]]
        missed = [kernel for kernel in wrong if len(failed[rule, *kernel]) < seeds]
        scores[rule] = len(blamed), len(missed)
        print(f"| {rule} | {len(blamed)} | {len(wrong) - len(missed)} |")
        if rule.startswith("estimated"):
            notes.append(f"\n{rule}:")
            for kernel in (*blamed, *missed):
                where = failed[rule, *kernel]
                verdict = f"fails right ({where[0]})" if kernel in blamed else "passes wrong"
                notes.append(f"  {verdict} {', '.join(kernel)}; failed by {len(where)} seeds")
    print(*notes, sep="\n")
    blamed_count, missed_count = scores[OURS]
    fewest_missed = min(missed for _, missed in scores.values())
    return not blamed_count and missed_count <= min(fewest_missed, (1 - _LEAST_CAUGHT) * len(wrong))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--functions", choices=SETS, default="held-out")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=multiprocessing.cpu_count())
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    options = parser.parse_args()
    functions = SETS[options.functions]
    failed = _failed(functions, options.seeds, options.jobs, options.device)
    sys.exit(0 if _report(functions, failed, options.seeds) else 1)


if __name__ == "__main__":
    main()
