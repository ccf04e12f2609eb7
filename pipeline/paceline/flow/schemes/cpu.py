"""The schemes' loops on a CPU. Each inner loop runs along one row, and vectorises."""

from collections.abc import Callable
from typing import Any

import numpy as np

from paceline.flow.schemes.central import fill_node, next_node, node_rate
from paceline.flow.schemes.fields import Constants, Four, Gas, set_four
from paceline.flow.schemes.finite_volume import (
    STAGE_WEIGHTS,
    cell_rate,
    face_flux,
    fill_cells,
    net_inflow,
    update_cell,
)
from paceline.flow.schemes.sides import KIND, PERIODIC
from paceline.runtime.arrays import Array
from paceline.runtime.kernels import cpu_kernel, formula

PEAK_ROWS = 1
SWEEP_STEPS = 8


def _compiled(function: Callable[..., None], w: Array) -> Callable[..., None]:
    return cpu_kernel(function, single=w.dtype == np.float32)


def fill(central: bool, w: Array, sides: Array) -> None:
    _compiled(_fill_nodes if central else _fill_cells, w)(w, sides)


def run_central(w: Array, spare: Array, sides: Array, steps: int, dt: float, constants: Constants) -> None:
    _compiled(_run_central, w)(w, spare, sides, steps, dt, constants)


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
    weights = np.array(STAGE_WEIGHTS, w.dtype)
    _compiled(_run_finite_volume, w)(w, spare, conserved, change, sides, steps, dt, constants, weights)


def watch(central: bool, w: Array, peaks: Array, core: list[Any], constants: Constants) -> None:
    _compiled(_watch_nodes if central else _watch_cells, w)(w, peaks[0], *map(np.uint32, core[:3]), constants)


@formula
def _fill_side(w: Array, sides: Array, axis: int, end: int) -> None:
    for line in range(w.shape[1 + axis]):
        fill_node(w, line, w.shape[2 - axis], sides, axis, end)


def _fill_nodes(w: Array, sides: Array) -> None:
    for axis in range(2):
        for end in range(2):
            _fill_side(w, sides, axis, end)


@formula
def _fill_cells(w: Array, sides: Array) -> None:
    for row in range(w.shape[1]):
        fill_cells(w, row, w.shape[2], sides, 0)
    for column in range(w.shape[2]):
        fill_cells(w, column, w.shape[1], sides, 1)


@formula
def _node_row(w: Array, out: Array, j: int, dt: float, constants: Constants) -> None:
    gamma, viscosity, conduction, over_dx, over_dy = constants
    for i in range(w.shape[2] - 2):
        set_four(
            out,
            j,
            i + 1,
            next_node(w, j, i + 1, dt, (gamma, viscosity, conduction), over_dx, over_dy, 1.0 / gamma),
        )


@formula
def _advance_row(w: Array, out: Array, sides: Array, j: int, dt: float, constants: Constants) -> None:
    """Row j, its two ends, and the bottom or top row once the rows that it needs are there."""
    _node_row(w, out, j, dt, constants)
    for end in range(2):
        fill_node(out, j, w.shape[2], sides, 0, end)
    last = w.shape[1] - 2
    for end in range(2):
        if j == (last if end or sides[2, KIND] == PERIODIC else 2):
            _fill_side(out, sides, 1, end)


def _run_central(w: Array, spare: Array, sides: Array, steps: int, dt: float, constants: Constants) -> None:
    """Several steps in one sweep up the grid, each two rows behind the last, while those are in cache."""
    rows = w.shape[1] - 2
    most = 1 if sides[2, KIND] == PERIODIC else SWEEP_STEPS  # a periodic bottom row needs the top one first
    for first in range(0, steps, most):
        depth = min(most, steps - first)
        for front in range(rows + 2 * (depth - 1)):
            for lag in range(depth):
                j = 1 + front - 2 * lag
                if 1 <= j <= rows and (first + lag) % 2:
                    _advance_row(spare, w, sides, j, dt, constants)
                elif 1 <= j <= rows:
                    _advance_row(w, spare, sides, j, dt, constants)


@formula
def _four(fluxes: Array, i: int) -> Four:
    return fluxes[0, i], fluxes[1, i], fluxes[2, i], fluxes[3, i]


@formula
def _faces_along(w: Array, fluxes: Array, j: int, gas: Gas, over_dx: float, over_dy: float) -> None:
    for i in range(w.shape[2] - 3):
        fluxes[0, i], fluxes[1, i], fluxes[2, i], fluxes[3, i] = face_flux(
            w, j, i + 2, 0, 1, gas, over_dx, over_dy
        )


@formula
def _faces_under(w: Array, fluxes: Array, j: int, gas: Gas, over_dx: float, over_dy: float) -> None:
    # Not one loop with `_faces_along`: the direction must be a literal for it to vectorise.
    for i in range(w.shape[2] - 4):
        fluxes[0, i], fluxes[1, i], fluxes[2, i], fluxes[3, i] = face_flux(
            w, j, i + 2, 1, 0, gas, over_dy, over_dx
        )


@formula
def _cell_row(
    out: Array,
    conserved: Array,
    change: Array,
    across: Array,
    below: Array,
    above: Array,
    j: int,
    scale_x: float,
    scale_y: float,
    weight: float,
    stage: int,
    gamma: float,
) -> None:
    for i in range(out.shape[2] - 4):
        from_x = net_inflow(_four(across, i), _four(across, i + 1), scale_x)
        from_y = net_inflow(_four(below, i), _four(above, i), scale_y)
        update_cell(out, conserved, change, j, i + 2, from_x, from_y, weight, stage, gamma)


def _run_finite_volume(
    w: Array,
    spare: Array,
    conserved: Array,
    change: Array,
    sides: Array,
    steps: int,
    dt: float,
    constants: Constants,
    weights: Array,
) -> None:
    gas, over_dx, over_dy = constants[:3], constants[3], constants[4]
    across, below, above = (
        np.empty((4, w.shape[2]), w.dtype),
        np.empty((4, w.shape[2]), w.dtype),
        np.empty((4, w.shape[2]), w.dtype),
    )
    for _ in range(steps):
        for stage in range(3):
            for j in range(w.shape[1] - 3):
                _faces_under(w, above, j + 2, gas, over_dx, over_dy)
                if j > 0:
                    _faces_along(w, across, j + 1, gas, over_dx, over_dy)
                    _cell_row(
                        spare,
                        conserved,
                        change,
                        across,
                        below,
                        above,
                        j + 1,
                        dt * over_dx,
                        dt * over_dy,
                        weights[stage],
                        stage,
                        gas[0],
                    )
                below, above = above, below
            _fill_cells(spare, sides)
            w, spare = spare, w


def _watch_nodes(w: Array, peaks: Array, bottom: int, top: int, left: int, constants: Constants) -> None:
    for j in range(bottom, top):
        for i in range(len(peaks)):
            peaks[i] = max(peaks[i], node_rate(w, j, left + i, constants[:3], constants[3], constants[4]))


def _watch_cells(w: Array, peaks: Array, bottom: int, top: int, left: int, constants: Constants) -> None:
    for j in range(bottom, top):
        for i in range(len(peaks)):
            peaks[i] = max(peaks[i], cell_rate(w, j, left + i, constants[:3], constants[3], constants[4]))
