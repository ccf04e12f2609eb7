"""The finite-volume scheme's loops on a CPU."""

import numpy as np

from paceline.flow.schemes.cpu import compiled
from paceline.flow.schemes.fields import Buffers, Constants, Four, Gas
from paceline.flow.schemes.finite_volume import STAGE_WEIGHTS, face_flux, fill_cells, net_inflow, update_cell
from paceline.runtime.arrays import Array
from paceline.runtime.kernels import formula


def fill(buffers: Buffers) -> None:
    compiled(_fill_cells, buffers.w)(buffers.w, buffers.sides)


def run(buffers: Buffers, steps: int) -> None:
    w, spare, conserved, change, sides, dt, constants = buffers
    weights = np.array(STAGE_WEIGHTS, w.dtype)
    compiled(_run, w)(w, spare, conserved, change, sides, steps, dt[0], constants, weights)
    if steps % 2:
        w[...] = spare


@formula
def _fill_cells(w: Array, sides: Array) -> None:
    for row in range(w.shape[1]):
        fill_cells(w, row, w.shape[2], sides, 0)
    for column in range(w.shape[2]):
        fill_cells(w, column, w.shape[1], sides, 1)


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


def _run(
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
