"""Follows each page of the manual from top to bottom, in an empty folder beside `examples`."""

import re
import shlex
import shutil
from pathlib import Path

import onnx
import pytest
import torch
import typer

from kernelproof.cli import application
from kernelproof.validation.session.known_failures import read_known_failures

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:^`([\w./]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)

FEW_CASES = "op,kind,shape\nelementwise,add,3x19+3x19\nelementwise,add,8+8\nelementwise,add,9+9\n"
# Commands that take minutes get further options. The first pattern that matches counts.
SHORTENED = {
    r"check .*--fuzz": "--fuzz 1",
    r"check .*(gles|oclgrind)": "--dataset few.csv",
    r"check .*(--tier smoke|--dataset)": "",
    r"check .*\.py": "--tier smoke",
    r"check ": "--dataset few.csv --backend simd",
    r"bench .*--case": "--rounds 2 --no-peers",
    r"bench .*(--row|\.py)": "--rounds 2 --no-peers --megabytes 1",
    r"bench ": "--rounds 2 --no-peers --megabytes 1 --row add_f32 --backend simd",
    r"mutate .*\.py": "--sample 2 --tier smoke",
    r"mutate ": "--sample 1 --dataset few.csv --backend simd",
}
# These need other machines, a run that was cut short or an idle machine, so only their options are
# checked here. tests/plugin and tests/bench run their like.
ONLY_PARSED = re.compile(r"--tx |--resume|--framework")


def commands_in(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [line.partition(" #")[0].strip() for line in lines]


def follow(line, shell, folder):
    program, *arguments = shlex.split(line)
    if program == "make":
        assert shell(f"{line} --dry-run", ROOT).returncode == 0
    elif program == "apt-get":
        assert set(arguments[1:]) <= set((ROOT / ".ci" / "run").read_text().split())
    elif ONLY_PARSED.search(line):
        name, *options = arguments
        typer.main.get_command(application()).commands[name].make_context(name, options)
    else:
        more = next((more for start, more in SHORTENED.items() if re.search(start, line)), "")
        done = shell(f"{line} {more}", folder)
        assert done.returncode == 0, f"{line}\n{done.stdout}"


def save_models(folder):
    text = """<ir_version: 8, opset_import: ["": 17]>
        model (float[batch, 10] x) => (float[batch, 10] y) { y = Softmax(x) }"""
    onnx.save(onnx.parser.parse_model(text), folder / "model.onnx")

    class Model(torch.nn.Module):
        def forward(self, x):
            return x.softmax(-1)

    dynamic = {"x": {0: torch.export.Dim("batch")}}
    program = torch.export.export(Model(), (torch.ones(2, 10),), dynamic_shapes=dynamic)
    torch.export.save(program, folder / "model.pt2")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_commands_and_snippets_work(page, available, shell, tmp_path):
    if page.stem in ("cuda", "gles"):
        available(page.stem)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "few.csv").write_text(FEW_CASES)
    if "model.onnx" in page.read_text():
        save_models(tmp_path)
    for name, language, text in BLOCK.findall(page.read_text()):
        if name.startswith("examples/"):
            assert text == (ROOT / name).read_text()
        elif name:
            (tmp_path / name).write_text(text)
        elif language == "sh":
            for line in commands_in(text):
                follow(line, shell, tmp_path)
        elif language == "python" and "import kernelproof" in text:
            (tmp_path / "snippet.py").write_text(text)
            follow("python snippet.py", shell, tmp_path)
        elif text.startswith("[[known]]"):
            (tmp_path / "known.toml").write_text(text)
            assert read_known_failures(tmp_path / "known.toml")
        elif language == "csv" or text.startswith("[[cases]]"):
            (tmp_path / f"shown.{language}").write_text(text)
            follow(f"kernelproof check --dataset shown.{language} --list", shell, tmp_path)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_readme_leads_to_every_page():
    linked = re.findall(r"\]\((docs/[\w-]+\.md)", (ROOT / "README.md").read_text())
    assert {ROOT / path for path in linked} == set(PAGES[1:])
