"""Results in Zarr. A run writes NAME.incomplete.zarr from the client, and renames it when it is whole."""

import contextlib
import json
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import locket
import numpy as np
import xarray as xr
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

import paceline
from paceline.runtime.errors import InputError

FORMAT_VERSION = 1
CHUNK_BYTES = 2**21

StorePath = str | os.PathLike[str]


def variable(dimensions: str, values: Any, units: str, long_name: str) -> xr.Variable:
    """Text is kept at variable length, as Zarr has no fixed-width type for it."""
    array = values if hasattr(values, "dtype") else np.asarray(values)
    array = array.astype(object) if array.dtype.kind == "U" else array
    return xr.Variable(dimensions.split(), array, {"units": units, "long_name": long_name})


class Sink(Protocol):
    """Where a result goes: first what is fixed, then its times in order, a stretch at a time."""

    def begin(self, fixed: xr.Dataset) -> int:
        """Returns how many times an interrupted run has already written."""

    def write(self, stretch: xr.Dataset) -> None:
        """The next times of every variable whose first dimension is `time`."""

    def written(self) -> xr.Dataset:
        """The times written so far."""

    def abandon(self) -> str:
        """Give up for good, but keep what was written. Returns a sentence on where it is."""

    def finish(self, attributes: dict[str, Any], schedule: xr.Dataset | None = None) -> xr.Dataset:
        """A store keeps the `schedule` in a group of its own, as it differs between equal results."""


@contextlib.contextmanager
def open_sink(
    store: StorePath | None, fingerprint: str, overwrite: bool, along: str = "time"
) -> Iterator[Sink]:
    """Refuses at once a `store` that cannot be written, but writes nothing before `begin`.

    A result that grows `along` another dimension, as a sweep does, has that in place of `time`.
    """
    with contextlib.ExitStack() as cleanup:
        yield (
            _Memory(along)
            if store is None
            else _Store(Path(store).expanduser(), fingerprint, overwrite, cleanup, along)
        )


def open_store(store: StorePath) -> xr.Dataset:
    """A finished result. Its arrays are read when they are used."""
    path = Path(store).expanduser()
    attributes = _attributes(path)
    if "unfinished" in attributes or (not path.exists() and _draft_of(path).exists()):
        raise InputError(f"{path} is not complete: if its run was interrupted, the same command finishes it")
    if not attributes:
        fault = "is not a paceline store" if path.exists() else "does not exist"
        raise InputError(f"{path} {fault}: name the .zarr folder that a run wrote")
    if attributes["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} was written by paceline {attributes['paceline_version']}: upgrade to open it"
        )
    # Not as dask arrays, which a current client would send to workers that may not see this file system.
    return xr.open_dataset(path, engine="zarr")


def _attributes(path: Path) -> dict[str, Any]:
    """Those of a paceline store, or none."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        attributes = dict(json.loads((path / "zarr.json").read_bytes())["attributes"])
        if {"paceline_version", "format_version"} <= attributes.keys():
            return attributes
    return {}


def _is_free(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def _remove_quietly(path: Path) -> None:
    with contextlib.suppress(OSError):  # Windows keeps a file that is open
        path.unlink()


def _stamp() -> dict[str, Any]:
    return {"paceline_version": paceline.__version__, "format_version": FORMAT_VERSION}


def _draft_of(path: Path) -> Path:
    return path.parent / (path.name.removesuffix(".zarr") + ".incomplete.zarr")


class _Memory:
    def __init__(self, along: str) -> None:
        self._along = along

    def begin(self, fixed: xr.Dataset) -> int:
        self._fixed = fixed
        self._stretches: list[xr.Dataset] = []
        return 0

    def write(self, stretch: xr.Dataset) -> None:
        self._stretches.append(stretch)

    def written(self) -> xr.Dataset:
        joined = xr.concat(self._stretches, self._along)
        return self._fixed.isel({self._along: slice(joined.sizes[self._along])}).assign(joined)

    def abandon(self) -> str:
        return "The good frames are this error's `frames`"

    def finish(self, attributes: dict[str, Any], schedule: xr.Dataset | None = None) -> xr.Dataset:
        return self.written().assign_attrs(_stamp() | attributes)


class _Store:
    def __init__(
        self, path: Path, fingerprint: str, overwrite: bool, cleanup: contextlib.ExitStack, along: str
    ) -> None:
        self._path, self._along = path.resolve(), along
        self._draft = _draft_of(self._path)
        self._fingerprint, self._overwrite, self._cleanup = fingerprint, overwrite, cleanup
        self._arrays: dict[str, zarr.Array[Any]] = {}
        self._check_target()
        self._resumable()
        folder = next(parent for parent in self._path.parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(
                f"cannot write {path}, as {folder} is not a writable folder: choose another place"
            )

    def _check_target(self) -> None:
        if _is_free(self._path):
            return
        if not _attributes(self._path):
            raise InputError(f"{self._path} exists and is not a paceline store: choose another name")
        if not self._overwrite:
            raise InputError(
                f"{self._path} exists: choose another name, or replace it with --overwrite (overwrite=True)"
            )

    def _resumable(self) -> int:
        """How many times of the draft can be kept."""
        attributes = _attributes(self._draft)
        if not attributes and not _is_free(self._draft):
            raise InputError(
                f"{self._draft} is in the way and is not a paceline store: move it, or choose another name"
            )
        state = attributes.get("unfinished", {})
        if state.get("fingerprint") == self._fingerprint:
            return int(state["times"])
        if state.get("times") and not self._overwrite:
            raise InputError(
                f"{self._draft} holds part of a different run: finish it, or discard it with --overwrite"
            )
        return 0

    def begin(self, fixed: xr.Dataset) -> int:
        self._draft.parent.mkdir(parents=True, exist_ok=True)
        lock = self._draft.with_suffix(".lock")
        try:
            self._cleanup.enter_context(locket.lock_file(lock, timeout=0))
        except locket.LockError:
            raise InputError(
                f"another run is writing {self._path}: wait for it, or choose another name"
            ) from None
        self._cleanup.callback(_remove_quietly, lock)
        self._length, self._written = fixed.sizes[self._along], self._resumable()
        self._group = zarr.open_group(self._draft, mode="a", use_consolidated=False, attributes=_stamp())
        if not self._written:
            self._group.attrs.put(_stamp() | fixed.attrs | self._progress())
            for stale in list(self._group.keys()):
                del self._group[stale]
            self._put(fixed)
        return self._written

    def write(self, stretch: xr.Dataset) -> None:
        times = slice(self._written, self._written + stretch.sizes[self._along])
        for name, values in stretch.variables.items():
            if not self._written:
                self._create(str(name), values, (self._length, *values.shape[1:]))
            self._array(str(name))[times] = values.values
        self._written = times.stop
        self._group.attrs.update(self._progress())

    def written(self) -> xr.Dataset:
        return xr.open_dataset(self._draft, engine="zarr", consolidated=False).isel(
            {self._along: slice(self._written)}
        )

    def abandon(self) -> str:
        for name, values in self.written().variables.items():
            if values.dims[:1] == (self._along,):
                self._array(str(name)).resize(values.shape)
        self._group.attrs.update(unfinished={"fingerprint": None, "times": self._written})
        self._consolidate()
        return f"The {self._written} good frames are in {self._draft}, which xarray.open_zarr reads"

    def finish(self, attributes: dict[str, Any], schedule: xr.Dataset | None = None) -> xr.Dataset:
        self._check_target()
        self._put(schedule or xr.Dataset(), "schedule/")
        self._group.attrs.put(
            {key: value for key, value in self._group.attrs.items() if key != "unfinished"} | attributes
        )
        self._consolidate()
        replaced = Path(tempfile.mkdtemp(dir=self._path.parent, prefix=f"{self._path.name}.replaced-"))
        if self._path.exists():
            self._path.rename(replaced / self._path.name)
        self._draft.rename(self._path)
        shutil.rmtree(replaced)
        return open_store(self._path)

    def _put(self, whole: xr.Dataset, prefix: str = "") -> None:
        for name, values in whole.variables.items():
            self._create(f"{prefix}{name}", values, values.shape)
            self._array(f"{prefix}{name}")[...] = values.values

    def _progress(self) -> dict[str, Any]:
        return {"unfinished": {"fingerprint": self._fingerprint, "times": self._written}}

    def _consolidate(self) -> None:
        with warnings.catch_warnings():  # without it, xarray warns each time the store is opened
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
            zarr.consolidate_metadata(self._draft)

    def _array(self, name: str) -> "zarr.Array[Any]":
        if name not in self._arrays:
            array = self._group[name]
            assert isinstance(array, zarr.Array)
            self._arrays[name] = array.with_config({"write_empty_chunks": True})
        return self._arrays[name]

    def _create(self, name: str, values: xr.Variable, shape: tuple[int, ...]) -> None:
        # Whole rows up to CHUNK_BYTES. Only 1-D chunks are rewritten as they fill: others fit one write.
        chunks: list[int] = []
        room = CHUNK_BYTES // values.dtype.itemsize
        for size in reversed(values.shape if values.ndim > 1 else shape):
            chunks.insert(0, max(min(size, room), 1))
            room //= size
        self._group.create_array(
            name,
            shape=shape,
            chunks=tuple(chunks),
            dtype=str if values.dtype.kind == "O" else values.dtype,
            fill_value=np.nan if values.dtype.kind == "f" else None,
            compressors=[BloscCodec(cname="lz4", shuffle="shuffle"), Crc32cCodec()],
            dimension_names=[str(dimension) for dimension in values.dims],
            attributes=values.attrs,
            overwrite=True,  # what a run that was interrupted here has left
        )
