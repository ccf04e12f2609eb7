"""The central scheme's loops on a GPU."""

import numpy as np
from cupyx import jit

from paceline.flow.schemes.central import fill_node, next_node
from paceline.flow.schemes.fields import Buffers, set_four
from paceline.flow.schemes.gpu import across, blocks, fill_lines, int32
from paceline.runtime.arrays import Array
from paceline.runtime.kernels import gpu_kernel

PATCH_COLUMNS, PATCH_ROWS = 64, 2  # the threads of one block


def fill(buffers: Buffers) -> None:
    fill_lines(gpu_kernel(_fill_nodes), buffers.w, buffers.sides)


def run(buffers: Buffers, steps: int) -> None:
    w, spare, _, _, sides, dt, constants = buffers
    rows, columns = (int32(size) for size in w.shape[1:])
    patches = blocks(w.shape[1] - 2, 2 * PATCH_ROWS) * blocks(w.shape[2], PATCH_COLUMNS)
    kernel = gpu_kernel(_update_nodes)[patches, (PATCH_COLUMNS, PATCH_ROWS)]
    for _ in range(steps):
        kernel(w, spare, rows, columns, dt, *constants, 1 / constants[0])
        fill_lines(gpu_kernel(_fill_nodes), spare, sides)
        w, spare = spare, w
    if steps % 2:
        spare[...] = w


def _fill_nodes(w: Array, sides: Array, axis: int, lines: int, length: int) -> None:
    if across() < lines:
        for end in range(2):
            fill_node(w, across(), length, sides, axis, end)


def _update_nodes(
    w: Array,
    out: Array,
    rows: int,
    columns: int,
    step: Array,
    gamma: float,
    viscosity: float,
    conduction: float,
    over_dx: float,
    over_dy: float,
    over_gamma: float,
) -> None:
    across = (np.uint32(columns) + PATCH_COLUMNS - 1) // PATCH_COLUMNS
    j = 1 + 2 * int32(jit.blockIdx.x // across * PATCH_ROWS + jit.threadIdx.y)
    i = int32(jit.blockIdx.x % across * PATCH_COLUMNS + jit.threadIdx.x)
    if i > 0 and i < columns - 1 and j < rows - 1:
        gas, dt = (gamma, viscosity, conduction), step[0]
        # Two nodes, both read before either is written, keep more loads under way. The last pair may overlap.
        j = j if j < rows - 2 else rows - 3
        lower = next_node(w, j, i, dt, gas, over_dx, over_dy, over_gamma)
        upper = next_node(w, j + 1, i, dt, gas, over_dx, over_dy, over_gamma)
        set_four(out, j, i, lower)
        set_four(out, j + 1, i, upper)
