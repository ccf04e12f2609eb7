"""The ghost cells of the finite-volume scheme, beyond each side of the domain."""

from math import exp

from paceline.flow.schemes.fields import DENSITY, PRESSURE, U, V, four_at, plus, scaled, set_four
from paceline.flow.schemes.gravity import GRAVITY
from paceline.flow.schemes.outlet import OUTLETS, outlet_gradient
from paceline.flow.schemes.sides import (
    FALL,
    FEED,
    GAMMA,
    GHOSTS,
    HALO,
    INFLOW,
    KIND,
    OUTLET,
    PERIODIC,
    PROFILE,
    SOUND,
    WALL,
    at,
)
from paceline.flow.schemes.surfaces import BODY, SLIDING, SOLID, SOLIDS, WARMTH, is_solid
from paceline.runtime.arrays import Array
from paceline.runtime.kernels import formula

PRIMITIVES = 5


@formula
def fill_ghost(w: Array, line: int, length: int, sides: Array, axis: int, end: int, depth: int) -> None:
    """A ghost cell at one end of a row (`axis` 0) or column (1) of `length` cells.

    Depth 0 of both ends comes first: where a line has one cell, depth 1 is made from the other end's.
    """
    side, outward = 2 * axis + end, 2 * end - 1
    kind, edge = sides[side, KIND], GHOSTS + end * (length - 2 * GHOSTS - 1)
    ghost, source = edge + outward * (depth + 1), edge - outward * depth
    if kind == PERIODIC:
        source = ghost - outward * (length - 2 * GHOSTS)
    elif kind > PERIODIC:
        source = edge
    if kind != HALO:
        j, i = at(line, ghost, axis)
        source_j, source_i = at(line, source, axis)
        cell, sound = four_at(w, source_j, source_i), w[SOUND, source_j, source_i]
        set_four(w, j, i, cell)
        w[SOUND, j, i] = sound
        if kind < PERIODIC:
            _close(w, j, i, sides, side, axis)
        elif kind > PERIODIC and not is_solid(w, j, i):
            _open(w, line, ghost, edge, sides, side, axis)


@formula
def _close(w: Array, j: int, i: int, sides: Array, side: int, axis: int) -> None:
    """Turn the copy of a cell into what lies beyond a wall."""
    holds, sliding, warmth = sides[side, KIND] == WALL, sides[side, V - axis], sides[side, SOUND]
    if SOLIDS:
        w[DENSITY, j, i], w[SLIDING, j, i], w[WARMTH, j, i] = SOLID, sliding, warmth
        w[BODY, j, i] = 1 if holds else -1
    else:
        w[U + axis, j, i] = -w[U + axis, j, i]
        if holds:
            w[V - axis, j, i] = 2.0 * sliding - w[V - axis, j, i]
        if warmth > 0.0:
            w[SOUND, j, i] = 2.0 * warmth - w[SOUND, j, i]


@formula
def _open(w: Array, line: int, ghost: int, edge: int, sides: Array, side: int, axis: int) -> None:
    """Turn the copy of the last cell into what lies beyond an inflow or an outflow."""
    j, i = at(line, ghost, axis)
    kind, gamma, given = sides[side, KIND], sides[side, GAMMA], PROFILE + 4 * line
    density, u, v, pressure = four_at(w, j, i)
    cells = density  # for its type, which CuPy would take to be float64
    cells = 1.0
    if (ghost - edge) % 2 == 0:
        cells = 2.0
    if GRAVITY:  # the gas goes on at its temperature, first to the side itself, where values are given
        half = exp(0.5 * gamma * sides[side, FALL] / w[SOUND, j, i])
        density, pressure = density * half, pressure * half
    if kind == INFLOW:
        pressure = sides[side, given + PRESSURE]
    if kind <= FEED:
        density, u, v = sides[side, given + DENSITY], sides[side, given + U], sides[side, given + V]
    if OUTLETS:  # noqa: SIM102
        if kind == OUTLET:
            gradient = outlet_gradient(w, line, edge, sides, side, pressure - sides[side, given + PRESSURE])
            density, u, v, pressure = plus((density, u, v, pressure), scaled(gradient, cells))
    sound = gamma * pressure / density
    if GRAVITY:
        rest = exp((cells - 0.5) * gamma * sides[side, FALL] / sound)
        density, pressure = density * rest, pressure * rest
    set_four(w, j, i, (density, u, v, pressure))
    w[SOUND, j, i] = sound
