"""Surfaces with their potentials over time, and cells with their activation, for ParaView."""

from pathlib import Path

import numpy as np
import xarray as xr

from paceline.ecg.anatomy.surfaces import SURFACES
from paceline.runtime.arrays import Array
from paceline.runtime.errors import InputError, import_io

MAX_FRAMES = 20_000
READ_FRAMES = 256  # of potentials at a time


def file_names(result: xr.Dataset, time_s: Array) -> list[str]:
    if "potential" not in result:
        return ["cells.vtu", "surfaces.vtu"]
    if len(time_s) > MAX_FRAMES:
        raise InputError(f"{len(time_s):,} frames are more than the limit of {MAX_FRAMES:,}: lower --rate")
    return ["cells.vtu", "surfaces.pvd", *(f"{_frame(number)}.vtu" for number in range(len(time_s)))]


def write(result: xr.Dataset, time_s: Array, folder: Path) -> None:
    evtk = import_io("pyevtk")
    cells: dict[str, object] = {name: result[f"cell_{name}"].values for name in ("wall", "depth", "height")}
    cells |= {"angle_deg": result.cell_angle.values, "fibre": _components(result.cell_fibre)}
    for beat in range(result.sizes["beat"]):
        cells[f"activation_ms_{beat}"] = 1000 * result.activation_time[beat].values
        cells[f"duration_ms_{beat}"] = 1000 * result.activation_duration[beat].values
    evtk.hl.pointsToVTK(str(folder / "cells"), *_components(result.cell_position), data=cells)

    points, triangles = _components(result.node_position), result.triangles.values.astype(np.int32)
    ends = np.arange(3, triangles.size + 1, 3, dtype=np.int32)
    types = np.full(len(triangles), evtk.vtk.VtkTriangle.tid, np.uint8)
    surface = np.array([SURFACES.index(name) for name in result.surface.values], np.uint8)

    def write_surfaces(name: str, **values: Array) -> str:
        mesh = (*points, triangles.ravel(), ends, types)
        return str(
            evtk.hl.unstructuredGridToVTK(str(folder / name), *mesh, pointData={**values, "surface": surface})
        )

    if "potential" not in result:
        write_surfaces("surfaces")
        return
    # Frames differ only in the raw bytes of their potentials, and pyevtk packs every number by itself.
    marker = np.arange(len(surface), dtype=np.float32) + 0.5
    head, tail = Path(write_surfaces(_frame(0), potential_mv=marker)).read_bytes().split(marker.tobytes())
    series = evtk.vtk.VtkGroup(str(folder / "surfaces"))
    windows = np.interp(time_s, result.time.values, np.arange(result.sizes["time"]))
    for first in range(0, len(time_s), READ_FRAMES):
        own = windows[first : first + READ_FRAMES]
        before, after = (result.potential[rounded(own).astype(int)].values for rounded in (np.floor, np.ceil))
        for number, mv in enumerate(
            (before + (own % 1)[:, None] * (after - before)).astype(np.float32), first
        ):
            (path := folder / f"{_frame(number)}.vtu").write_bytes(head + mv.tobytes() + tail)
            series.addFile(str(path), round(float(time_s[number]), 9))
    series.save()


def _frame(number: int) -> str:
    return f"surfaces-{number:05}"


def _components(vectors: xr.DataArray) -> tuple[Array, ...]:
    return tuple(np.array(vectors.values.T, np.float32, order="C"))
