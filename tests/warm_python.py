"""A Python that has the slow imports behind it, and forks itself for each command that it reads.

A request is a line of JSON with the words, the folder, further variables and the file for the
output. The answer is a line with the exit status.
"""

import gc
import importlib
import json
import os
import runpy
import sys
from contextlib import suppress
from pathlib import Path

SLOW_IMPORTS = (
    "torch",
    "pydantic.fields",  # for typer, in some of its releases
    "pydantic.type_adapter",
    "xdist.plugin",
    "kernelproof.cli.check",
    "kernelproof.validation.oracle.evaluation",
    "kernelproof.validation.plugin.front",
)


def next_request():
    """Returns in each forked process, which then ends as any Python program does."""
    for line in sys.stdin:
        if not (child := os.fork()):
            return json.loads(line)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    os._exit(0)


def run(words, folder, variables, log):
    os.chdir(folder)
    os.environ.update(variables)
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(output, stream.fileno())
    if words[0] == "kernelproof":
        sys.argv = words
        sys.path.insert(0, str(Path.cwd()))
        runpy.run_module("kernelproof", run_name="__main__", alter_sys=True)
    else:
        sys.argv = words[1:]
        sys.path.insert(0, str(Path(words[1]).resolve().parent))
        runpy.run_path(str(Path(words[1]).absolute()), run_name="__main__")


if __name__ == "__main__":
    gc.disable()
    for module in SLOW_IMPORTS:
        with suppress(ImportError):
            importlib.import_module(module)
    importlib.import_module("kernelproof.op").built_in_classes()
    templates = importlib.import_module("kernelproof.validation.report.page")._templates()
    for name in templates.list_templates(["jinja"]):
        templates.get_template(name)
    gc.freeze()
    gc.enable()
    run(*next_request())
