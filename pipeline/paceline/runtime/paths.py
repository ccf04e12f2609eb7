"""Paths as users give them."""

import os
from pathlib import Path

from paceline.runtime.errors import InputError


def user_path(path: str | os.PathLike[str]) -> Path:
    """With `~` as the home folder: no shell expands it in a case file, or in `--output=~/a.zarr`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111, as Path's raises for a name such as ~old.zarr


def nearest_existing(path: Path) -> Path:
    return next(place for place in [path, *path.absolute().parents] if place.exists())


def writable_base(folder: Path) -> Path:
    """`folder`, or the one in which it would be made."""
    base = nearest_existing(folder)
    if not base.is_dir() or not os.access(base, os.W_OK):
        raise InputError(
            f"cannot write in {folder}, as {base} is not a writable folder: choose another place"
        )
    return base
