import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.driver import DeviceInfo
from kernelproof.validation.bench.growing import large_case
from kernelproof.validation.bench.results import Timing
from kernelproof.validation.bench.rows import MEMORY_BOUND, bytes_moved, operations, standard_rows
from kernelproof.validation.bench.targets import FASTER_PEER, SHARE, means

LEAST = 128 << 20


def test_each_row_has_the_least_batch_that_moves_enough():
    rows = [row for row in standard_rows(LEAST) if row.name in MEMORY_BOUND]
    assert len(rows) == len(MEMORY_BOUND) >= 18
    for row in rows:
        moved, batch = bytes_moved(row.case), row.case.inputs[0].shape[0]
        assert moved * (batch - 1) / batch < LEAST <= moved, row.name


def test_the_matmul_keeps_its_size():
    (case,) = [row.case for row in standard_rows(LEAST) if row.name == "matmul_f32"]
    assert operations(case) == 2 * 1024**3


@pytest.mark.parametrize(
    ("op", "facts"),
    [
        (kp.Pooling, {"when": {"kind": "max", "kernel": 2, "stride": 2, "pad": 0}}),
        (kp.Pooling, {"when": {"kind": "l2", "batch": 1}, "dtypes": ["F16"]}),
        (kp.Elementwise, {"when": {"kind": "mul"}, "dtypes": ["S16"], "broadcast": False}),
        (kp.Softmax, {"when": {"rank": 2, "multiple_of": {-1: 48}}}),
    ],
)
def test_a_narrow_kernel_gets_a_large_case_that_it_takes(declare, op, facts):
    constraints = declare(lambda *_: None, op, **facts).constraints
    case = large_case(constraints, LEAST)
    assert constraints.refusal(case) is None
    assert LEAST <= bytes_moved(case) < 1.2 * LEAST


def test_a_kernel_for_small_tensors_gets_a_case_within_its_limit(declare):
    kernel = declare(lambda *_: None, kp.Softmax, where=lambda op, x, out: x.size <= 100_000)
    assert 40_000 < large_case(kernel.constraints, LEAST).inputs[0].size <= 100_000


def timing(name, share=1.0, **fields):
    texts = dict.fromkeys(["kernel", "device", "variant", "case", "copy"], "")
    plain = {
        **dict.fromkeys(["missing_copies", "formulations", "missing_peers"], ()),
        **dict.fromkeys(["disturbed", "fits_cache"], False),
        "operations": None,
        "untimed_host_work": [],
        "peers": {"one": 2.0, "other": 8.0},
    }
    figures = {"seconds": 1.0, "fastest_seconds": 1.0, "spread": 0, "copy_bandwidth": 100}
    named = {"name": name, "standard": True, "backend": "simd", "bytes": 100 * share}
    return Timing(**named | texts | figures | plain | fields)


def mean_of(measure, timings):
    found = means(timings, {"simd": DeviceInfo("", "")}, built_in=True)
    return next(mean for mean in found if mean.measure == measure)


@pytest.mark.parametrize(("worst", "met"), [(0.46, True), (0.44, False)])
def test_one_slow_row_misses_the_target_whatever_the_mean(worst, met):
    mean = mean_of(SHARE, [timing(MEMORY_BOUND[0], worst), *map(timing, MEMORY_BOUND[1:])])
    assert mean.mean == pytest.approx(worst ** (1 / len(MEMORY_BOUND)))
    assert (mean.least_row, mean.met) == (MEMORY_BOUND[0], met)


@pytest.mark.parametrize(
    "flaw", [{"fits_cache": True}, {"untimed_host_work": ["out"]}, {"standard": False}]
)
def test_no_target_is_met_without_every_row(flaw):
    timings = [timing(MEMORY_BOUND[0], **flaw), *map(timing, MEMORY_BOUND[1:])]
    assert mean_of(SHARE, timings).met is None


@pytest.mark.parametrize("name", ["argmax_f32", "swish_f32", "softmax_f32"])
def test_the_rows_of_all_ops_count(name):
    mean = mean_of(SHARE, [timing(row, 0.01 if row == name else 1) for row in MEMORY_BOUND])
    assert (mean.least_row, mean.met) == (name, False)


@pytest.mark.parametrize(("ratio", "met"), [(1.01, True), (0.99, False)])
def test_the_matmul_has_a_target_of_its_own(ratio, met):
    matmul = timing("matmul_f32", operations=1, copy_bandwidth=None, peers={"torch eager": ratio})
    mean = mean_of("torch eager on matmul_f32", [matmul])
    assert (mean.mean, mean.mean_target, mean.met) == (ratio, 1.0, met)


def test_the_faster_peer_counts_and_the_matmul_does_not():
    matmul = timing("matmul_f32", operations=1, copy_bandwidth=None, peers={"one": 0.01})
    mean = mean_of(FASTER_PEER, [matmul, *map(timing, MEMORY_BOUND)])
    assert (mean.rows, mean.mean, mean.met) == (len(MEMORY_BOUND), pytest.approx(2), True)
