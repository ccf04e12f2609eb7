"""The schemes' loops on a GPU."""

from typing import Any

import numpy as np
from cupyx import jit

from paceline.flow.schemes.central import fill_node, next_node, node_rate
from paceline.flow.schemes.fields import Constants, Four, set_four
from paceline.flow.schemes.finite_volume import (
    STAGE_WEIGHTS,
    cell_rate,
    face_flux,
    fill_cells,
    net_inflow,
    update_cell,
)
from paceline.runtime.arrays import Array
from paceline.runtime.kernels import formula, gpu_kernel

PEAK_ROWS = 256
THREADS = 128
PATCH_COLUMNS, PATCH_ROWS = 64, 2  # the threads of one block
WARP = 32
LONGEST_MARCH = 32
ALL_LANES = 0xFFFFFFFF
_int32: Any = np.int32  # CuPy would widen a plain int


def _blocks(count: int, each: int = THREADS) -> int:
    return -(-count // each)


def fill(central: bool, w: Array, sides: Array) -> None:
    for axis in (0, 1):
        lines, length = w.shape[1 + axis], w.shape[2 - axis]
        kernel = gpu_kernel(_fill_nodes if central else _fill_cells)
        kernel[_blocks(lines, WARP), WARP](w, sides, _int32(axis), _int32(lines), _int32(length))


def run_central(w: Array, spare: Array, sides: Array, steps: int, dt: float, constants: Constants) -> None:
    rows, columns = (_int32(size) for size in w.shape[1:])
    patches = _blocks(w.shape[1] - 2, 2 * PATCH_ROWS) * _blocks(w.shape[2], PATCH_COLUMNS)
    kernel = gpu_kernel(_update_nodes)[patches, (PATCH_COLUMNS, PATCH_ROWS)]
    for _ in range(steps):
        kernel(w, spare, rows, columns, dt, *constants, 1 / constants[0])
        fill(True, spare, sides)
        w, spare = spare, w


def run_finite_volume(
    w: Array,
    spare: Array,
    conserved: Array,
    change: Array,
    sides: Array,
    steps: int,
    dt: float,
    constants: Constants,
) -> None:
    rows, columns = w.shape[1] - 4, w.shape[2] - 4
    warps = _blocks(columns, WARP - 1)
    # Longer marches repeat fewer faces, but occupy fewer warps.
    march = min(max(rows * warps // 16384, 2), LONGEST_MARCH)
    kernel = gpu_kernel(_update_cells)[(_blocks(warps * WARP), _blocks(rows, march)), THREADS]
    extent = _int32(rows), _int32(columns), _int32(march)
    for _ in range(steps):
        for stage, weight in enumerate(np.array(STAGE_WEIGHTS, w.dtype)):
            kernel(w, spare, conserved, change, *extent, _int32(stage), weight, dt, *constants)
            fill(False, spare, sides)
            w, spare = spare, w


def watch(central: bool, w: Array, peaks: Array, core: list[Any], constants: Constants) -> None:
    kernel = gpu_kernel(_watch_nodes if central else _watch_cells)
    kernel[(_blocks(peaks.shape[1]), PEAK_ROWS), THREADS](w, peaks, *core, *constants)


@formula
def _across() -> Any:
    return _int32(jit.blockIdx.x * jit.blockDim.x + jit.threadIdx.x)


def _fill_nodes(w: Array, sides: Array, axis: int, lines: int, length: int) -> None:
    if _across() < lines:
        for end in range(2):
            fill_node(w, _across(), length, sides, axis, end)


def _fill_cells(w: Array, sides: Array, axis: int, lines: int, length: int) -> None:
    if _across() < lines:
        fill_cells(w, _across(), length, sides, axis)


def _update_nodes(
    w: Array,
    out: Array,
    rows: int,
    columns: int,
    dt: float,
    gamma: float,
    viscosity: float,
    conduction: float,
    over_dx: float,
    over_dy: float,
    over_gamma: float,
) -> None:
    across = (np.uint32(columns) + PATCH_COLUMNS - 1) // PATCH_COLUMNS
    j = 1 + 2 * _int32(jit.blockIdx.x // across * PATCH_ROWS + jit.threadIdx.y)
    i = _int32(jit.blockIdx.x % across * PATCH_COLUMNS + jit.threadIdx.x)
    if i > 0 and i < columns - 1 and j < rows - 1:
        gas = (gamma, viscosity, conduction)
        # Two nodes, both read before either is written, keep more loads under way. The last pair may overlap.
        j = j if j < rows - 2 else rows - 3
        lower = next_node(w, j, i, dt, gas, over_dx, over_dy, over_gamma)
        upper = next_node(w, j + 1, i, dt, gas, over_dx, over_dy, over_gamma)
        set_four(out, j, i, lower)
        set_four(out, j + 1, i, upper)


def _update_cells(
    w: Array,
    out: Array,
    conserved: Array,
    change: Array,
    rows: int,
    columns: int,
    march: int,
    stage: int,
    weight: float,
    dt: float,
    gamma: float,
    viscosity: float,
    conduction: float,
    over_dx: float,
    over_dy: float,
) -> None:
    """A warp marches up 31 columns. A cell's lower flux is kept, and its right one is the next lane's."""
    lane = _across() % WARP
    column = _across() // WARP * (WARP - 1) + lane
    if column - lane >= columns:
        return
    i = 2 + (column if column < columns else columns)
    bottom = 2 + _int32(jit.blockIdx.y) * march
    top = bottom + march if bottom + march < rows + 2 else rows + 2
    gas = (gamma, viscosity, conduction)
    below = (dt, dt, dt, dt)  # only the type matters: the first two faces replace these
    above = below
    # The face under the first cell; then for each cell the one over it, and the one on its left. With
    # a single call of `face_flux`, the kernel needs fewer registers and runs a third faster.
    for face in range(2 * (top - bottom) + 1):
        dj = face & 1 if face > 0 else 1
        j = bottom + ((face + 1) >> 1) - 1 + dj
        over_dn, over_dt = over_dy if dj == 1 else over_dx, over_dx if dj == 1 else over_dy
        flux = face_flux(w, j, i, dj, 1 - dj, gas, over_dn, over_dt)
        if dj == 1:
            below = above
            above = flux
        else:
            right = _next_lane(flux)
            if lane < WARP - 1 and column < columns:
                from_x, from_y = net_inflow(flux, right, dt * over_dx), net_inflow(below, above, dt * over_dy)
                update_cell(out, conserved, change, j, i, from_x, from_y, weight, stage, gamma)


@formula
def _next_lane(flux: Four) -> Four:
    mass, normal, tangential, energy = flux
    return (
        jit.shfl_down_sync(ALL_LANES, mass, 1),
        jit.shfl_down_sync(ALL_LANES, normal, 1),
        jit.shfl_down_sync(ALL_LANES, tangential, 1),
        jit.shfl_down_sync(ALL_LANES, energy, 1),
    )


def _watch_nodes(
    w: Array,
    peaks: Array,
    bottom: int,
    top: int,
    left: int,
    right: int,
    gamma: float,
    viscosity: float,
    conduction: float,
    over_dx: float,
    over_dy: float,
) -> None:
    row, i = _int32(jit.blockIdx.y), _across()
    if left + i < right:
        for j in range(bottom + row, top, PEAK_ROWS):
            peaks[row, i] = max(
                peaks[row, i], node_rate(w, j, left + i, (gamma, viscosity, conduction), over_dx, over_dy)
            )


def _watch_cells(
    w: Array,
    peaks: Array,
    bottom: int,
    top: int,
    left: int,
    right: int,
    gamma: float,
    viscosity: float,
    conduction: float,
    over_dx: float,
    over_dy: float,
) -> None:
    row, i = _int32(jit.blockIdx.y), _across()
    if left + i < right:
        for j in range(bottom + row, top, PEAK_ROWS):
            peaks[row, i] = max(
                peaks[row, i], cell_rate(w, j, left + i, (gamma, viscosity, conduction), over_dx, over_dy)
            )
