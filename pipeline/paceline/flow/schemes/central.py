"""Central differences on nodes and forward Euler steps, for smooth viscous flow.

The state is the specific volume d = 1 / density, u, v, and p = gamma * pressure.
"""

from math import sqrt
from typing import Any

from paceline.flow.schemes.fields import IMPOSSIBLE, Four, Gas, U, V
from paceline.flow.schemes.sides import HALO, KIND, PERIODIC, SOUND, WALL, at
from paceline.runtime.arrays import Array
from paceline.runtime.kernels import formula

GHOSTS = 1
REACH = 1  # of one step, in cells
PRIMITIVES = 4
WATCH_STEPS = 64  # between checks of stability
WORK = 1  # of a step, relative to the other scheme's
ARRAYS = 24  # that a run holds at once
D, P = 0, 3


def state_of(frame: Array, gamma: float) -> list[Any]:
    return [1 / frame[0], frame[1], frame[2], frame[3] * gamma]


def frame_of(state: Array, gamma: float) -> list[Any]:
    return [1 / state[0], state[1], state[2], state[3] / gamma]


@formula
def _differences(w: Array, field: int, j: int, i: int, over_dx: float, over_dy: float) -> Four:
    """The first derivatives in x and y, then the second."""
    west, east, south, north = w[field, j, i - 1], w[field, j, i + 1], w[field, j - 1, i], w[field, j + 1, i]
    twice = 2.0 * w[field, j, i]
    return (
        (east - west) * (0.5 * over_dx),
        (north - south) * (0.5 * over_dy),
        (east + west - twice) * (over_dx * over_dx),
        (north + south - twice) * (over_dy * over_dy),
    )


@formula
def _mixed(w: Array, field: int, j: int, i: int, over_dx: float, over_dy: float) -> Any:
    rise = w[field, j + 1, i + 1] - w[field, j + 1, i - 1] - w[field, j - 1, i + 1] + w[field, j - 1, i - 1]
    return rise * (0.25 * over_dx * over_dy)


@formula
def next_node(
    w: Array, j: int, i: int, dt: float, gas: Gas, over_dx: float, over_dy: float, over_gamma: float
) -> Four:
    gamma, viscosity, conduction = gas
    mu0, k0 = viscosity * 1.3333333333333333, viscosity * conduction
    d, u, v, p = w[D, j, i], w[U, j, i], w[V, j, i], w[P, j, i]
    d_x, d_y, _, _ = _differences(w, D, j, i, over_dx, over_dy)
    u_x, u_y, u_xx, u_yy = _differences(w, U, j, i, over_dx, over_dy)
    v_x, v_y, v_xx, v_yy = _differences(w, V, j, i, over_dx, over_dy)
    p_x, p_y, _, _ = _differences(w, P, j, i, over_dx, over_dy)
    u_xy, v_xy = _mixed(w, U, j, i, over_dx, over_dy), _mixed(w, V, j, i, over_dx, over_dy)
    # d p is the squared speed of sound, and so the temperature.
    twice = 2.0 * d * p
    warming = (w[D, j, i - 1] * w[P, j, i - 1] + w[D, j, i + 1] * w[P, j, i + 1] - twice) * (
        over_dx * over_dx
    )
    warming += (w[D, j - 1, i] * w[P, j - 1, i] + w[D, j + 1, i] * w[P, j + 1, i] - twice) * (
        over_dy * over_dy
    )
    expansion, shear = u_x + v_y, u_y + v_x
    friction = u_x * u_x - u_x * v_y + v_y * v_y + 0.75 * shear * shear

    d_t = d * expansion - u * d_x - v * d_y
    u_t = d * (mu0 * (u_xx + 0.75 * u_yy + 0.25 * v_xy) - p_x * over_gamma) - u * u_x - v * u_y
    v_t = d * (mu0 * (v_yy + 0.75 * v_xx + 0.25 * u_xy) - p_y * over_gamma) - u * v_x - v * v_y
    p_t = k0 * warming + mu0 * gamma * (gamma - 1.0) * friction - gamma * p * expansion - u * p_x - v * p_y
    return d + dt * d_t, u + dt * u_t, v + dt * v_t, p + dt * p_t


@formula
def fill_node(w: Array, line: int, length: int, sides: Array, axis: int, end: int) -> None:
    """The first (`end` 0) or last (1) node of a row (`axis` 0) or column (1) of `length` nodes."""
    side = sides[2 * axis + end]
    j, i = at(line, end * (length - 1), axis)
    dj, di = at(0, 1 - 2 * end, axis)
    if side[KIND] == PERIODIC:
        for field in range(PRIMITIVES):
            w[field, j, i] = w[field, j + dj * (length - 2), i + di * (length - 2)]
    elif side[KIND] != HALO:
        for field in range(PRIMITIVES):  # no slope across the wall, to second order
            near = w[field, j + dj, i + di]
            w[field, j, i] = near + (near - w[field, j + 2 * dj, i + 2 * di]) / 3.0
        w[U + axis, j, i] = 0.0
        if side[KIND] == WALL:
            w[V - axis, j, i] = side[V - axis]
        if side[SOUND] > 0.0:
            w[D, j, i] = side[SOUND] / w[P, j, i]


@formula
def node_rate(w: Array, j: int, i: int, gas: Gas, over_dx: float, over_dy: float) -> Any:
    """The inverse of the longest stable step; IMPOSSIBLE if the node holds no gas."""
    gamma, viscosity, conduction = gas
    mu0, k0 = viscosity * 1.3333333333333333, viscosity * conduction
    d, p = w[D, j, i], w[P, j, i]
    squared = w[U, j, i] * w[U, j, i] + w[V, j, i] * w[V, j, i]
    signal, fineness = sqrt(squared) + sqrt(d * p), 2.0 * (over_dx * over_dx + over_dy * over_dy)
    # Euler steps amplify sound, and viscosity must damp it faster.
    acoustic = signal * signal / (d * (mu0 + (gamma - 1.0) * k0 / gamma))
    rate = max(acoustic, fineness * max(d * max(k0, 0.875 * mu0), gamma * mu0 * squared / p))
    if not ((d > 0.0) & (p > 0.0) & (acoustic < IMPOSSIBLE)):
        rate = IMPOSSIBLE
    return rate
