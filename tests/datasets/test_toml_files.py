import tracemalloc

import pytest

POOLING = '[[cases]]\nop = "pooling"\nkind = "max"\n'
IMAGE = POOLING + 'shape = "1x1x5x5"\n'


def test_every_list_multiplies_out(examples, listed):
    ids = listed(examples / "datasets" / "shapes.toml", "--op", "pooling")
    assert len(ids) == 16
    assert "pooling shape=2x3x7x33 dtype=F32 kind=avg kernel=3x3 stride=2x1 pad=0x1x0x1" in ids


@pytest.mark.parametrize("kernel", ['"3X2"', '" (3, 2) "', "[[3, 2]]", '["3 x 2"]'])
def test_spellings_of_one_pair(kernel, write, listed):
    text = f"\ufeff{IMAGE}Kernel = {kernel}\n".replace("\n", "\r\n")
    assert listed(write("a.toml", text)) == ["pooling shape=1x1x5x5 dtype=F32 kind=max kernel=3x2"]


def test_three_integers_are_three_kernels(write, listed):
    assert len(listed(write("a.toml", IMAGE + "kernel = [1, 2, 3]"))) == 3


WRONG = {
    IMAGE + "kernel = [3, 2]": ("table 1", 'kernel = "3x2"', 'kernel = ["3", "2"]'),
    IMAGE + "kernel = 3\npad = [0, 1, 0, 1]": ("pad", "ambiguous"),
    POOLING + "shape = [1, 1, 5, 5]": ('shape = "1x1x5x5"',),
    IMAGE + IMAGE + "strides = 2": ("table 2 (line 5)", "strides", "'stride'?"),
    IMAGE + 'dtype = ["F32", "QASYM8"]': ("dtype", "'QASYMM8'?"),
    IMAGE + "kernel = []": ("kernel", "empty list"),
    IMAGE + "kernel = {height = 3}": ("kernel",),
    IMAGE + "kernel = [6, 7, 8]": ("none of its 3 combinations", "larger than the padded input"),
    IMAGE + "kernel = 3x3": ("line 5", "quotes"),
    IMAGE + "scale = 0.5": ("dtype", "quantized type"),
    IMAGE.replace("cases", "case"): ("'cases'?",),
    "version = 2\n" + IMAGE: ("version 1",),
    'dtype = "F16"\n' + IMAGE: ("dtype", "below a [[cases]]"),
    'cases = ["pooling"]': ("table 1",),
    "": ("holds no case",),
}


@pytest.mark.parametrize("text", WRONG)
def test_names_what_is_wrong_and_where(text, write, refusal):
    message = refusal(write("a.toml", text))
    assert all(part in message for part in ("a.toml", *WRONG[text])), message


def test_invalid_and_repeated_combinations_are_counted(write, cli):
    run = cli(
        "check", "--list", "--dataset", write("a.toml", IMAGE + 'kernel = [3, "3x3", 6, 7, 2]')
    )
    assert len(run.out.splitlines()) == 2
    assert "a.toml, table 1 (line 1): 2 of 5 combinations are invalid" in run.err
    assert "2 x the dilated kernel is larger" in run.err
    assert "1 repeated case" in run.err


def test_a_folder_gives_all_its_datasets_and_names_what_it_passes_over(write, cli):
    write("set/a.toml", IMAGE)
    write("set/deeper/b.CSV", "op,shape\nsoftmax,7")
    write("set/c.xlsx", "")
    run = cli("check", "--list", "--dataset", "set")
    assert [line.split()[0] for line in run.out.splitlines()] == ["pooling", "softmax"]
    assert "c.xlsx: not read" in run.err


def test_a_misspelt_path_gets_the_nearest(write, refusal):
    write("shapes.toml", IMAGE)
    assert "did you mean 'shapes.toml'?" in refusal("shape.toml")


THOUSAND = str(list(range(1, 1001)))
TOO_LARGE = {
    '[[cases]]\nop = "softmax"\nshape = "100000x100000x100000"': "--max-case-bytes",
    '[[cases]]\nop = "softmax"\nshape = "2x2"\nmemory_pad = 1000000': "--max-case-bytes",
    '[[cases]]\nop = "dequantize"\nshape = "1000x32"\ndtype = "Q4_0"\n'
    'memory_pad = "0x0x0x200000+0x0x0x0"': "--max-case-bytes",
    '[[cases]]\nop = "im2col"\nshape = "1x1x2000x2000"\nkernel = 1000': "--max-case-bytes",
    '[[cases]]\nop = "im2col"\nshape = "1x1x1x1"\nkernel = 1\npad = 99999\nstride = 99999': "bytes",
    f"{IMAGE}kernel = {THOUSAND}\nstride = {THOUSAND}\npad = {THOUSAND}": "1,000,000,000 cases",
}


@pytest.mark.parametrize("text", TOO_LARGE, ids=range(len(TOO_LARGE)))
def test_what_is_past_a_limit_is_refused_before_anything_is_allocated(text, write, listed, refusal):
    listed(write("warm.toml", IMAGE))
    tracemalloc.start()
    try:
        assert TOO_LARGE[text] in refusal(write("a.toml", text))
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_limits_are_adjustable_and_exact(write, listed, refusal):
    dataset = write("a.toml", '[[cases]]\nop = "softmax"\nshape = ["100", "7"]')
    assert len(listed(dataset, "--max-case-bytes", 800, "--max-cases", 2)) == 2
    assert "800 bytes" in refusal(dataset, "--max-case-bytes", 799)
    assert "2 cases" in refusal(dataset, "--max-cases", 1)
