"""A cached build is used while all that the tools have read is unchanged, and no longer."""

import os
from pathlib import Path

import pytest

import kernelproof as kp

LIBRARY = "gcc -c -fPIC -DNAME=inner -I. add.c -o inner.o"
WRONG = "echo '#define OP -' >"
CALLER = """void inner(float *, float *, float *, int);
void add(float *x, float *y, float *z, int n) { inner(x, y, z, n); }"""
SIGNED = """extern const signed char sign[] __attribute__((visibility("hidden")));
__asm__(".section .rodata\\nsign: %s\\n.text");
void add(float *x, float *y, float *z, int n) { while (n--) z[n] = x[n] + (*sign - '0') * y[n]; }"""
ASKING = '#if __has_include("new.h")\n#define OP -\n#endif\n#include "add.c"'

# The text of k.c, the launch's options, how to prepare, and how to make the kernel wrong.
CHANGES = {
    "same size and time": (
        '#include "add.c"',
        "",
        "touch -d 2020-01-01 op.h",
        f"{WRONG} op.h; touch -d 2020-01-01 op.h",
    ),
    "system header": (
        '#include <s.h>\n#include "add.c"',
        "-isystem {}/a",
        "cp op.h a/s.h",
        f"{WRONG} a/s.h",
    ),
    "earlier header": (
        '#include <sub/s.h>\n#include "add.c"',
        "-I{}/a -I{}/b",
        "mkdir b/sub; cp op.h b/sub/s.h",
        f"mkdir a/sub; {WRONG} a/sub/s.h",
    ),
    "linked folder": (
        '#include "c/s.h"\n#include "add.c"',
        "",
        f"cp op.h a/s.h; {WRONG} b/s.h; ln -s a c",
        "ln -sfn b c",
    ),
    "has_include": (ASKING, "", "", "touch new.h"),
    "response file": (
        '#include "add.c"',
        "@{}/flags",
        "echo -DOP=+ > flags",
        "echo -DOP=- > flags",
    ),
    "incbin": (SIGNED % r".incbin \"s.bin\"", "", "printf 1 > s.bin", "printf 2 > s.bin"),
    "assembler include": (
        SIGNED % r".include \"s.inc\"",
        "",
        "echo .byte 49 > s.inc",
        "echo .byte 50 > s.inc",
    ),
    "thin archive": (
        CALLER,
        "-L {}/a -l k",
        f"{LIBRARY}; ar rcT a/libk.a inner.o",
        f"{LIBRARY} -DOP=-",
    ),
    "earlier archive": (
        CALLER,
        "-L{}/a -L{}/b -lk",
        f"{LIBRARY}; ar rc b/libk.a inner.o",
        f"{LIBRARY} -DOP=-; ar rc a/libk.a inner.o",
    ),
    "linker script": (
        CALLER,
        "-Wl,{}/k.ld",
        f'{LIBRARY}; echo "INPUT($PWD/inner.o)" > k.ld',
        f"{LIBRARY} -DOP=-",
    ),
    "dependency of a library": (
        CALLER,
        "-L{}/a -louter",
        f"{LIBRARY}; gcc -shared inner.o -o b/libk.so; "
        "gcc -shared -Wl,--no-as-needed,-rpath=$PWD/b -Lb -lk -o a/libouter.so",
        f"{LIBRARY} -DOP=-; gcc -shared inner.o -o b/libk.so",
    ),
}


@pytest.mark.parametrize(
    ("change", "compiler"),
    [(change, "") for change in CHANGES]
    + [(change, "gcc") for change in ("has_include", "incbin", "thin archive")],
)
def test_a_change_to_anything_that_was_read_is_seen(check, sh, monkeypatch, change, compiler):
    monkeypatch.setenv("CC", compiler)
    text, options, prepare, spoil = CHANGES[change]
    Path("k.c").write_text(text)
    sh(f"mkdir a b; {prepare}")
    before = check("k.c", options=options)
    assert before.outcome == "passed", before.message
    sh(spoil)
    assert check("k.c", options=options).outcome == "mismatch"


def test_a_search_path_from_the_environment(check, sh, folder, monkeypatch):
    sh(f"mkdir a b; mv op.h a; {WRONG} b/op.h")
    monkeypatch.setenv("C_INCLUDE_PATH", str(folder / "a"))
    assert check().outcome == "passed"
    monkeypatch.setenv("CPATH", str(folder / "b"))
    assert check().outcome == "mismatch"


def test_another_compiler_behind_the_same_command(check, use_compiler, sh, monkeypatch):
    use_compiler('exec {}/real "$@"')
    sh("""printf '#!/bin/sh\\nexec gcc $MY_FLAGS "$@"' > real; chmod +x real""")
    assert check().outcome == "passed"
    sh("sed -i 's/gcc/gcc -DOP=-/' real")
    assert check().outcome == "mismatch"
    monkeypatch.setenv("MY_FLAGS", "-UOP")
    assert check().outcome == "passed"


def test_a_file_that_is_saved_while_it_builds(check, use_compiler):
    spoil = f"grep -q + {{}}/op.h && {WRONG} {{}}/op.h"
    use_compiler(f'gcc "$@" || exit; case "$*" in *add.c*) {spoil};; esac; true')
    assert check().outcome == "mismatch"


def test_a_file_that_is_saved_and_put_back_while_it_builds(check, use_compiler, sh):
    sh(f"{WRONG} op.h; mkdir once")
    use_compiler("""case "$*" in *add.c*) if rmdir {}/once; then
        cp {}/op.h {}/kept; echo '#define OP +' > {}/op.h; gcc "$@"; cat {}/kept > {}/op.h; exit
    fi; esac; exec gcc "$@" """)
    assert check().outcome == "mismatch"


def test_what_is_unchanged_is_built_once(check, use_compiler):
    use_compiler('echo "$@" >> {}/log; exec gcc "$@"')
    assert check().outcome == "passed"
    Path("unrelated.h").touch()
    os.utime("op.h")
    assert check().outcome == "passed"
    assert Path("log").read_text().count("add.c") == 1


def test_a_failed_build_is_not_repeated_for_each_case(use_compiler, folder):
    use_compiler('echo "$@" >> {}/log; exec gcc "$@"')

    @kp.kernel(kp.Elementwise, backend="simd")
    def add(device, op, x, y, z):
        device.launch(folder / "add.c", "add", defines={"OP": "?"})

    cases = [f"elementwise shape={n}+{n} dtype=F32 kind=add" for n in range(1, 9)]
    assert {result.outcome for result in kp.check(add, cases=cases)} == {"build_failed"}
    assert Path("log").read_text().count("add.c") < len(cases)
