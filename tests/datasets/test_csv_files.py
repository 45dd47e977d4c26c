import pytest

CLEAN = """op,shape,dtype,kind,kernel,ceil_mode,scale,activation
pooling,1x2x9x9,F32,max,3x3,true,,elu(0.5)
elementwise,2x3+1x3,QASYMM8,add,,,0.5+0.25,
"""
IDS = [
    "pooling shape=1x2x9x9 dtype=F32 kind=max kernel=3x3 ceil_mode=true activation=elu(0.5)",
    "elementwise shape=2x3+1x3 dtype=QASYMM8 kind=add scale=0.5+0.25 zero_point=117+135 "
    "out_scale=0.5 out_zero_point=117",
]
SEMICOLONS = CLEAN.replace(",", ";")
TIMES = CLEAN.replace("3x3", "3\N{MULTIPLICATION SIGN}3")
SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "separator line": "sep=;\n" + SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "upper case": CLEAN.upper(),
    "spaces": CLEAN.replace(",", " , ").replace("+", " + ").replace("ceil_mode", "Ceil Mode"),
    "empty rows and columns": "\n,,\n" + "".join(f",{r},,\n,,,\n\n" for r in CLEAN.splitlines()),
    "title": 'Shapes of the "edge" model, v2; draft\n\n' + CLEAN,
    "title and semicolons": "Shapes, v2;;;\n" + SEMICOLONS,
    "times sign": TIMES,
    "quoted tuple": CLEAN.replace("3x3", '"(3, 3)" '),
    "bare tuples": CLEAN.replace("3x3", "(3, 3)").replace("2x3+1x3", "(2, 3)+(1, 3)"),
    "numpy type": CLEAN.replace("F32", "float32"),
    "comments": f"# made by hand\n{CLEAN}# the end, at last\n",
    "remarks": CLEAN.replace("activation\n", "activation,Notes\n").replace(")\n", "),slow\n"),
    "two tables": "op,shape,kind,kernel,ceil_mode,activation\npooling,1x2x9x9,max,3,1,elu(0.5)\n\n"
    "op,kind,shape,dtype,scale\nelementwise,add,2x3+1x3,QASYMM8,0.5+0.25",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_gives_the_cases_of_the_clean_file(form, write, listed):
    assert listed(write("cases.csv", SAVED_AS[form])) == IDS


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-8-sig"])
def test_encodings_of_spreadsheets(encoding, write, listed):
    assert listed(write("cases.csv", TIMES, encoding)) == IDS


HEADER = "op,shape,kind,kernel\n"
WRONG = {
    HEADER + "pooling,1x1x5x5,max,3\npoolng,1x1x5x5,max,3": ("line 3", "op", "'pooling'?"),
    HEADER + "pooling,1x1x5x5,mx,3": ("line 2", "kind", "'max'?"),
    HEADER + "pooling,1x1x5x5,max,7": ("line 2", "larger than the padded input"),
    HEADER + "pooling,1x1x5x5,max,3,2": ("line 2", "column 5"),
    HEADER + "pooling,1x1x5xfive,max,3": ("line 2", "shape"),
    HEADER + "pooling,,max,3": ("line 2", "shape", "missing"),
    HEADER + 'pooling,"1x1x5x5,max,3\npooling,1x1x5x5,max,2': ("line 2", "quote"),
    "pooling,1x1x5x5,max,3\n" + HEADER: ("line 1", "above the header"),
    "op,shape,kind,kernal\npooling,1x1x5x5,max,3": ("line 2", "kernal", "'kernel'?"),
    "op,shape,Shape\nsoftmax,3,4": ("line 1", "twice"),
    'op,shape,note\nsoftmax,3,"5 inch\nsoftmax,4,next': ("line 2", "quote"),
    "name,op,shape\n#1 stem,softmax,3\nhead,softmax,4": ("'#1 stem'", "comment"),
    "opp,shape\nsoftmax,3": ("line 1", "'op'?"),
    "op,shape,dtype\nsoftmax,3,F33": ("line 2", "dtype", "'F32'?"),
    "op,shape,values\nsoftmax,3,unifrom": ("line 2", "values", "'uniform'?"),
    "op,shape,kind,dtype,scale\nelementwise,3+3,add,uint8,0.5": ("line 2", "QASYMM8"),
    "op;shape;kind;kernel;pad\npooling;1x1x5x5;max;3;1,0": ("line 2", "pad"),
    "op;shape;kind;activation\nelementwise;3+3;add;linear(1,5)": ("linear(1, 5)", "linear(1.5)"),
    "op;shape\nsoftmax;1.000": ("line 2", "ambiguous"),
    HEADER: ("holds no case",),
    "": ("header",),
}


@pytest.mark.parametrize("text", WRONG)
def test_names_what_is_wrong_and_where(text, write, refusal):
    message = refusal(write("cases.csv", text))
    assert all(part in message for part in ("cases.csv", *WRONG[text])), message


def test_says_that_a_scale_does_not_apply_to_floats(write, cli):
    dataset = write("cases.csv", "op,shape,dtype,scale\nsoftmax,3,F32,0.5")
    run = cli("check", "--list", "--dataset", dataset)
    assert run.status == 0
    assert "cases.csv, line 2: a scale or zero_point has no effect" in run.err
