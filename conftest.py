"""Settings for the tests and for the examples in the docstrings and the manual."""

import os
import sys

import pytest


def pytest_configure(config):
    # pytest-xdist's workers already fill the cores, and they inherit this limit on their own threads.
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def _close_figures():
    """The examples leave their figures open, and matplotlib warns of more than twenty."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
