"""Turns a forked process into one run of the command line, for `quick_shell`."""

import os
import runpy
import sys

sys.argv, folder, environment, log = globals()["request"]
os.chdir(folder)
os.environ.clear()
os.environ.update(environment)
output = os.open(log, os.O_WRONLY)
for stream in (sys.stdout, sys.stderr):
    os.dup2(output, stream.fileno())
runpy.run_module("kernelproof", run_name="__main__", alter_sys=True)
