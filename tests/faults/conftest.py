from pathlib import Path

from kernelproof.device_impl.runtime.loading import load_module

# Loaded under their own names, so that the tests beside them can import them. A test module must
# not hold a kernel itself, or the plugin would collect that kernel's checks.
for name in ("planted", "styles"):
    load_module(Path(__file__).with_name(f"{name}.py"))
