import pytest


@pytest.mark.parametrize(
    ("body", "outcome", "words"),
    [
        ("if (i < n) z[i] = x[i] + y[i] + (x[i + 1] > INFINITY);", "out_of_bounds", "Invalid read"),
        ("float p[2]; p[i % 3] = 0; if (i < n) z[i] = x[i] + y[i];", "out_of_bounds", "private"),
        ("if (i < n) z[i] = x[i] + y[i] + (z[0] > INFINITY);", "race", "data race"),
    ],
)
def test_a_logged_error_fails_with_its_line(oclgrind, check_add, adder, body, outcome, words):
    result = check_add(adder(body), backend=oclgrind)
    assert result.outcome == outcome
    assert words in result.message
    assert "add.cl:3" in result.message
    assert check_add(adder(), backend=oclgrind).outcome == "passed"


def test_the_line_of_a_file_is_quoted(oclgrind, check_add, adder, tmp_path):
    source = tmp_path / "overrun.cl"
    source.write_text(adder("z[i] = i < n ? x[i] + y[i] : 0;").text)
    result = check_add(source, backend=oclgrind)
    assert result.outcome == "out_of_bounds"
    assert f"{source}:3: z[i] = i < n" in result.message


def test_the_log_of_a_build_names_the_users_line(oclgrind, check_add, adder, tmp_path):
    source = tmp_path / "broken.cl"
    source.write_text(adder("undeclared = 1;").text)
    assert f"{source}:3:" in check_add(source, backend=oclgrind).message
