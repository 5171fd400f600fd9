"""Settings for the tests and for the examples in the docstrings and the manual."""

import os


def pytest_configure(config):
    # pytest-xdist's workers already fill the cores, and they inherit this limit on their own threads.
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OMP_NUM_THREADS", "1")
