"""The central scheme for every peer: these formulas take whole arrays and SymPy's symbols alike."""

import numpy as np

from contenders.box import DT, GAMMA, PRANDTL, SPACING, VISCOSITY

D, U, V, P = range(4)  # 1 / density, the velocities, and gamma * pressure
CONSTANTS = {
    "dt": DT,
    "slope": 1 / (2 * SPACING),
    "bend": 1 / SPACING**2,
    "mu0": 4 / 3 * VISCOSITY,
    "k0": GAMMA * VISCOSITY / PRANDTL,
}


def state_of(frame):
    return [1 / frame[0], frame[1], frame[2], GAMMA * frame[3]]


def frame_of(state):
    return np.stack([1 / state[D], state[U], state[V], state[P] / GAMMA])


def on_wall(nearest, next_nearest):
    """Of D and P. The velocities are 0 there."""
    return (4 * nearest - next_nearest) * (1 / 3)


def next_values(at, dt, slope, bend, mu0, k0):
    """`at(field, dj, di)` is a field, shifted by so many rows and columns."""

    def slopes(f):
        return (at(f, 0, 1) - at(f, 0, -1)) * slope, (at(f, 1, 0) - at(f, -1, 0)) * slope

    def bends(f):
        twice = 2 * at(f, 0, 0)
        return (at(f, 0, 1) + at(f, 0, -1) - twice) * bend, (at(f, 1, 0) + at(f, -1, 0) - twice) * bend

    def twist(f):
        return (at(f, 1, 1) - at(f, 1, -1) - at(f, -1, 1) + at(f, -1, -1)) * (bend / 4)

    d, u, v, p = (at(f, 0, 0) for f in range(4))
    (d_x, d_y), (u_x, u_y), (v_x, v_y), (p_x, p_y) = (slopes(f) for f in range(4))
    (u_xx, u_yy), (v_xx, v_yy) = bends(U), bends(V)
    west, east, south, north = (at(D, *to) * at(P, *to) for to in [(0, -1), (0, 1), (-1, 0), (1, 0)])
    warming = (west + east + south + north - 4 * d * p) * bend
    friction = u_x * u_x - u_x * v_y + v_y * v_y + 0.75 * (u_y + v_x) ** 2
    d_t = d * (u_x + v_y) - u * d_x - v * d_y
    u_t = d * (mu0 * (u_xx + 0.75 * u_yy + 0.25 * twist(V)) - p_x * (1 / GAMMA)) - u * u_x - v * u_y
    v_t = d * (mu0 * (v_yy + 0.75 * v_xx + 0.25 * twist(U)) - p_y * (1 / GAMMA)) - u * v_x - v * v_y
    p_t = k0 * warming + mu0 * GAMMA * (GAMMA - 1) * friction - GAMMA * p * (u_x + v_y) - u * p_x - v * p_y
    return [d + dt * d_t, u + dt * u_t, v + dt * v_t, p + dt * p_t]


def walled_first_state(box):
    """With its walls' values made from the inside, as they are after every step."""
    return np.stack(with_walls(np, [field[1:-1, 1:-1] for field in state_of(box.first_frame())]))


def with_walls(xp, inside):
    """The arrays of the inner nodes, with the walls' nodes around them. `xp` is NumPy or its like."""

    def walled(f, number):
        if number in (U, V):
            column = xp.zeros_like(f[:, :1])
            f = xp.concatenate([column, f, column], axis=1)
            return xp.concatenate([xp.zeros_like(f[:1]), f, xp.zeros_like(f[:1])])
        f = xp.concatenate([on_wall(f[:, :1], f[:, 1:2]), f, on_wall(f[:, -1:], f[:, -2:-1])], axis=1)
        return xp.concatenate([on_wall(f[:1], f[1:2]), f, on_wall(f[-1:], f[-2:-1])])

    return [walled(f, number) for number, f in enumerate(inside)]
