"""Warnings that point at the user's own code."""

import sys
import warnings
from pathlib import Path
from traceback import walk_stack

PACKAGE = str(Path(__file__).parents[1])


def warn_user(message: str) -> None:
    """Warn at the user's own line, however deep in the package the cause is found."""
    inside = [frame.f_code.co_filename.startswith(PACKAGE) for frame, _ in walk_stack(sys._getframe())]
    warnings.warn(message, UserWarning, stacklevel=[*inside, False].index(False) + 1)
