from importlib import metadata


def test_the_command_prints_its_version(shell, tmp_path):
    done = shell("kernelproof --version", tmp_path)
    assert (done.returncode, done.stdout) == (0, f"kernelproof {metadata.version('kernelproof')}\n")
