import numpy as np
import pytest

import kernelproof as kp

CASES = [
    f"elementwise shape=9+9 dtype={d} kind={k}" for d in ("F32", "F16") for k in ("add", "sub")
]
ENTRY = """[[known]]
kernel = "only_*"
backend = "numpy"
when = { kind = "sub", dtype = ["F32", "F16"] }
outcome = "mismatch"
reason = "no subtraction yet"
"""


@pytest.fixture
def check(tmp_path):
    @kp.kernel(kp.Elementwise, backend="numpy", dtypes=["F32", "F16"])
    def only_adds(device, op, a, b, dst):
        np.add(a.array, b.array, out=dst.array)

    def run(text, encoding="utf-8"):
        (tmp_path / "known.toml").write_bytes(text.encode(encoding))
        return kp.check(only_adds, cases=CASES, known_failures=tmp_path / "known.toml")

    return run


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (ENTRY, "utf-8"),
        (ENTRY.replace("\n", "\r\n"), "utf-8-sig"),
        (
            ENTRY.replace("F32", "float32")
            .replace("mismatch", "Mismatch ")
            .replace('"sub"', '"SUB"'),
            "utf-8",
        ),
    ],
)
def test_known_failures_do_not_fail_the_run(check, text, encoding):
    results = check(text, encoding)
    assert [result.outcome for result in results] == ["passed", "known_failure"] * 2
    assert results.passed
    assert "no longer fails" not in repr(results)


@pytest.mark.parametrize(
    ("old", "new", "failures"),
    [
        ("mismatch", "crashed", 2),
        ("numpy", "opencl", 2),
        ("only_*", "other", 2),
        (', "F16"', "", 1),
    ],
)
def test_entry_covers_only_what_it_names(check, old, new, failures):
    assert len(check(ENTRY.replace(old, new)).failures) == failures


def test_entry_is_flagged_once_all_its_cases_pass(check):
    summary = repr(check(ENTRY + ENTRY.replace('"sub"', '"add"')))
    assert summary.count("no longer fails") == 1
    assert "known.toml, entry 2" in summary


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("kind =", "kynd =", "entry 1: unknown field in `when` 'kynd'; did you mean 'kind'"),
        ('"sub"', '"sup"', "did you mean 'sub'"),
        ("outcome =", "outcomes =", "did you mean 'outcome'"),
        ('reason = "no subtraction yet"', "", "`reason` is missing"),
        ("[[known]]", "[known]", r"\[\[known\]\] table"),
        ('"numpy"', "numpy", "line 3"),
    ],
)
def test_bad_file_is_refused_with_the_cause(check, old, new, words):
    with pytest.raises(kp.UsageError, match=words):
        check(ENTRY.replace(old, new))
