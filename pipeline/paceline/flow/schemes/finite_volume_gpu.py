"""The finite-volume scheme's loops on a GPU."""

from typing import Any

import numpy as np
from cupyx import jit

from paceline.flow.schemes.fields import Buffers
from paceline.flow.schemes.finite_volume import STAGE_WEIGHTS, face_flux, net_gain, update_cell
from paceline.flow.schemes.ghosts import fill_cells
from paceline.flow.schemes.gpu import THREADS, WARP, across, blocks, fill_lines, int32, next_lane
from paceline.flow.schemes.sampling import sample_line
from paceline.runtime.arrays import Array
from paceline.runtime.kernels import formula, gpu_kernel

LONGEST_MARCH = 32
SAMPLING_ROWS = 16  # of threads, each of which ends by adding to the same few sums


def fill(buffers: Buffers, **switches: Any) -> None:
    if switches.get("SOLIDS"):  # no step writes a solid cell
        buffers.spare[...] = buffers.w
    fill_lines(gpu_kernel(_fill_cells, **switches), buffers.w, buffers.sides)


def run(buffers: Buffers, steps: int, **switches: Any) -> None:
    w, spare, conserved, change, sides, dt, constants = buffers
    rows, columns = w.shape[1] - 4, w.shape[2] - 4
    warps = blocks(columns, WARP - 1)
    # Longer marches repeat fewer faces, but occupy fewer warps.
    march = min(max(rows * warps // 16384, 2), LONGEST_MARCH)
    kernel = gpu_kernel(_update_cells, **switches)[(blocks(warps * WARP), blocks(rows, march)), THREADS]
    extent = int32(rows), int32(columns), int32(march)
    for _ in range(steps):
        for stage, weight in enumerate(np.array(STAGE_WEIGHTS, w.dtype)):
            kernel(w, spare, conserved, change, sides, *extent, int32(stage), weight, dt, *constants)
            fill_lines(gpu_kernel(_fill_cells, **switches), spare, sides)
            w, spare = spare, w
    if steps % 2:
        spare[...] = w


def sample(
    buffers: Buffers, core: list[Any], record: Array, rounders: Array, heights: Array, **switches: Any
) -> None:
    kernel = gpu_kernel(_sample, ADD=_add, **switches)[
        (blocks(int(core[3] - core[2])), SAMPLING_ROWS), THREADS
    ]
    kernel(buffers.w, record, rounders, buffers.sides, heights, *core, *buffers.constants)


@formula
def _add(array: Array, index: int, term: float) -> None:
    jit.atomic_add(array, index, term)


def _sample(
    w: Array,
    record: Array,
    rounders: Array,
    sides: Array,
    heights: Array,
    bottom: int,
    top: int,
    left: int,
    right: int,
    gamma: float,
    viscosity: float,
    conduction: float,
    over_dx: float,
    over_dy: float,
    fall_x: float,
    fall_y: float,
) -> None:
    j, i = bottom + int32(jit.blockIdx.y), left + across()
    if i < right and j < top:
        line = j, i, int32(SAMPLING_ROWS), int32(0), (top - j + SAMPLING_ROWS - 1) // SAMPLING_ROWS
        gas, spacing = (gamma, viscosity, conduction), (over_dx, over_dy, fall_x, fall_y)
        sample_line(w, record, rounders, sides, heights, line, gas, spacing)


def _fill_cells(w: Array, sides: Array, axis: int, lines: int, length: int) -> None:
    if across() < lines:
        fill_cells(w, across(), length, sides, axis)


def _update_cells(
    w: Array,
    out: Array,
    conserved: Array,
    change: Array,
    sides: Array,
    rows: int,
    columns: int,
    march: int,
    stage: int,
    weight: float,
    step: Array,
    gamma: float,
    viscosity: float,
    conduction: float,
    over_dx: float,
    over_dy: float,
    fall_x: float,
    fall_y: float,
) -> None:
    """A warp marches up 31 columns. A cell's lower flux is kept, and its right one is the next lane's."""
    lane = across() % WARP
    column = across() // WARP * (WARP - 1) + lane
    if column - lane >= columns:
        return
    i = 2 + (column if column < columns else columns)
    bottom = 2 + int32(jit.blockIdx.y) * march
    top = bottom + march if bottom + march < rows + 2 else rows + 2
    gas, dt = (gamma, viscosity, conduction), step[0]
    below = (dt, dt, dt, dt)  # only the type matters: the first two faces replace these
    above = below
    # The face under the first cell; then for each cell the one over it, and the one on its left. With
    # a single call of `face_flux`, the kernel needs fewer registers and runs a third faster.
    for face in range(2 * (top - bottom) + 1):
        dj = face & 1 if face > 0 else 1
        j = bottom + ((face + 1) >> 1) - 1 + dj
        over_dn, over_dt = over_dy if dj == 1 else over_dx, over_dx if dj == 1 else over_dy
        flux = face_flux(w, sides, j, i, dj, 1 - dj, gas, over_dn, over_dt, fall_y if dj == 1 else fall_x)
        if dj == 1:
            below = above
            above = flux
        else:
            right = next_lane(flux)
            if lane < WARP - 1 and column < columns:
                from_x = net_gain(w, j, i, 0, flux, right, dt * over_dx, fall_x, gamma)
                from_y = net_gain(w, j, i, 1, below, above, dt * over_dy, fall_y, gamma)
                update_cell(out, conserved, change, j, i, from_x, from_y, weight, stage, gamma)
