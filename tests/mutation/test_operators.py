import pytest

from kernelproof.validation.mutation.operators import edits_of


def mutated(text, kind=None, names=()):
    return {
        text[: edit.start] + edit.replacement + text[edit.end :]
        for _, edit in edits_of(text, set(names))
        if kind in (None, edit.kind)
    }


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("comparison", "b = i < n;", {"b = i <= n;"}),
        ("off by one", "a = 0u | 0x10;", {"a = 1u | 0x10;", "a = 0u | 0x11;", "a = 0u | 0xf;"}),
        (
            "constant",
            "a = 0.0f, b = .5f;",
            {"a = (0.0f + 1), b = .5f;", "a = 0.0f, b = (.5f * 2);"},
        ),
        ("operator", "a = -b * *c;", {"a = b * *c;", "a = -b + *c;"}),
        ("operator", "void f(float *a, const int * b);", set()),
        (
            "min for max",
            "a = fmin(b, INT_MAX);",
            {"a = fmax(b, INT_MAX);", "a = fmin(b, INT_MIN);"},
        ),
        ("min for max", "a = _mm_max_ps(b, c);", {"a = _mm_min_ps(b, c);"}),
        ("saturation", "a = convert_char_sat_rte(b);", {"a = convert_char_rte(b);"}),
        ("saturation", "a = add_sat(f(b, c), d);", {"a = ((f(b, c)) + (d));"}),
        ("saturation", "a = clamp(b, c, d);", {"a = (b);"}),
        ("rounding", "a = convert_char_sat_rte(b);", {"a = convert_char_sat_rtz(b);"}),
        ("rounding", "a = rintf(b);", {"a = truncf(b);"}),
        ("statement", "{ int a = b; T *p = q; a = c; }", {"{ int a = b; T *p = q; {} }"}),
        ("statement", "{ if (a) return b; return c; }", {"{ if (a) {} return c; }"}),
        ("statement", "{ for (i = a; b; i++) f(i); }", {"{ for (i = a; b; i++) {} }"}),
    ],
)
def test_each_kind_of_fault(kind, text, expected):
    assert mutated(text, kind) == expected


def test_height_becomes_width_only_where_that_name_exists():
    text = "a = in_height + out_height;"
    assert mutated(text, "height for width", ["in_width"]) == {"a = in_width + out_height;"}


def test_comments_strings_and_directives_stay_but_macros_change():
    kept = '#include <a.h>\n#if A > 1\n#pragma unroll 2\n// a < b\n/* 1 */ char *s = "a + 1";\n'
    assert mutated(kept + "#define F(a, b) \\\r\n a < b\n") == {
        kept + "#define F(a, b) \\\r\n a <= b\n"
    }
