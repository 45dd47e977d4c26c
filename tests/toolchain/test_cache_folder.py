"""Trouble with the cache or the compiler is never the kernel's fault."""

import importlib.util
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import kernelproof as kp
from kernelproof.device_impl.backends.simd.building import built
from kernelproof.device_impl.backends.simd.levels import select_level
from kernelproof.device_impl.runtime.launch import program_of
from kernelproof.device_impl.toolchain import cache, compilers, tracing
from kernelproof.errors import MissingCompiler


def swap_contents(files):
    for suffix in {file.suffix for file in files}:
        alike = [file for file in files if file.suffix == suffix]
        contents = [file.read_bytes() for file in alike]
        for file, content in zip(alike, contents[1:] + contents[:1], strict=True):
            file.write_bytes(content)


def test_a_damaged_cache_is_rebuilt(check, folder, monkeypatch):
    monkeypatch.setenv("KERNELPROOF_CACHE", str(folder / "cache"))
    assert check(options="-DOP=-").outcome == "mismatch"
    assert check().outcome == "passed"

    def files(records):
        found = (path for path in Path("cache").rglob("*") if path.is_file())
        return [path for path in found if (path.suffix == ".json") == records]

    for records in (False, True):
        swap_contents(files(records))
        assert check().outcome == "passed"
        for file in files(records):
            file.write_bytes(file.read_bytes()[:9] + b"\xff" * records)
        assert check().outcome == "passed"
    shutil.rmtree("cache/simd")
    Path("cache/simd").touch()
    assert check().outcome == "passed"


def test_a_home_that_cannot_be_written_is_done_without(check, folder, monkeypatch):
    for name in ("KERNELPROOF_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", os.devnull)
    monkeypatch.setenv("TMPDIR", str(folder))
    assert check().outcome == "passed"
    assert (folder / f"kernelproof-{os.getuid()}").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("prepare", ["touch cache", "mkdir -p cache/simd; chmod 777 cache/simd"])
def test_a_named_cache_that_cannot_be_used_stops_the_run(check, sh, folder, monkeypatch, prepare):
    sh(prepare)
    monkeypatch.setenv("KERNELPROOF_CACHE", str(folder / "cache"))
    with pytest.raises(kp.UsageError, match=f"build cache {folder}/cache cannot be used"):
        check()


def test_a_full_disk_stops_the_run(check, use_compiler):
    use_compiler('case "$*" in *add.c*) exec cp {}/add.c /dev/full; esac; exec gcc "$@"')
    with pytest.raises(kp.UsageError, match=r"build cache .* No space left on device"):
        check()


@pytest.mark.parametrize(
    ("command", "words"),
    [("gcc-99", "does not run"), ("false", "does not run"), ("true", "cannot build empty.c")],
)
def test_a_compiler_that_does_not_work_is_missing(folder, monkeypatch, command, words):
    monkeypatch.setenv("CC", command)
    program = program_of(folder, "add.c", None, (), ())
    with pytest.raises(MissingCompiler, match=f"CC={command} {words}"):
        built(compilers.compiler_for(select_level("")), program)


def test_cc_needs_no_zig(sh, folder, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(MissingCompiler, match=r"pip install ziglang$"):
        compilers.compiler_for(select_level(""))
    monkeypatch.setenv("CC", "gcc -std=gnu11")
    compiler = compilers.compiler_for(select_level(""))
    assert compiler.version.startswith("gcc")
    assert b"GNU C11" in built(compiler, program_of(folder, "add.c", None, (), ())).read_bytes()


def test_builders_at_the_same_time_share_one_build(tmp_path):
    drafts = []

    def build(draft, inputs):
        drafts.append(draft)
        draft.write_text("code")

    with ThreadPoolExecutor(4) as pool:
        products = set(pool.map(lambda _: cache.cached("simd", tmp_path, ".o", build), range(4)))
    assert (len(products), len(drafts)) == (1, 1)


@pytest.mark.parametrize("linux", ["4.18.0", tracing.platform.release()])
def test_the_files_of_a_build_are_noted_with_or_without_tracing(folder, monkeypatch, linux):
    used = set()
    monkeypatch.setattr(cache, "note_used", used.update)
    monkeypatch.setattr(tracing.platform, "release", lambda: linux)
    compiler, program = (
        compilers.compiler_for(select_level("")),
        program_of(folder, "add.c", None, (), ()),
    )
    libraries = []
    for operator in "++-":
        Path("op.h").write_text(f"#define OP {operator}\n")
        used.clear()
        libraries.append(built(compiler, program).read_bytes())
        assert used == {folder / "add.c", folder / "op.h"}
    assert libraries[2] not in libraries[:2]
