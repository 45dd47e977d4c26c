from kernelproof.validation.garbage import collect_rarely

# An installed package registers the plugin by itself; a bare checkout needs this.
pytest_plugins = ["kernelproof.validation.plugin"]


def pytest_configure():
    collect_rarely()


def pytest_addoption(parser):
    parser.addoption(
        "--golden", metavar="DIR", help="A folder of results from outside the project."
    )
