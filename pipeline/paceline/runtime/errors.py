"""The errors that a user can act on."""

import importlib
from types import ModuleType


class InputError(ValueError):
    """A case, file, option or cluster that cannot be used. The message names the cause and the remedy."""


class RunError(RuntimeError):
    """A run that began, but cannot go on."""


class GpuError(RunError):
    """A GPU has failed, or run out of memory."""


def import_io(name: str, package: str | None = None) -> ModuleType:
    """Import a library of the `io` extra."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"this kind of file needs {name}: run `pip install {package or name}`, "
            "or install paceline's extra `io`"
        ) from error
