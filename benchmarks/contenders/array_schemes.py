"""Both schemes on whole arrays, for NumPy, JAX and PyTorch alike: `xp` is any of the three.

A state is a list of four arrays. `whole` wraps each part of a step whose result is worth storing.
"""

import numpy as np

from contenders import central_formulas
from contenders.box import DT, GAMMA, PRANDTL, SPACING, VISCOSITY

STAGE_WEIGHTS = (1.0, 1 / 4, 2 / 3)


def first_state(box):
    frame = box.first_frame()
    if box.scheme == "central":
        return [field[1:-1, 1:-1].copy() for field in central_formulas.state_of(frame)]
    density, u, v, pressure = frame
    return [density, density * u, density * v, energy_of(density, u, v, pressure)]


def frame_of(box, state):
    if box.scheme == "central":
        return central_formulas.frame_of(central_formulas.with_walls(np, state))
    return np.stack(primitives(state))


def step(xp, scheme, state, whole=lambda part: part, weights=STAGE_WEIGHTS):
    if scheme == "central":
        walled = whole(central_formulas.with_walls)(xp, state)
        return central_formulas.next_values(
            lambda field, dj, di: walled[field][1 + dj : dj - 1 or None, 1 + di : di - 1 or None],
            **central_formulas.CONSTANTS,
        )
    start = [field[...] for field in state]  # other objects, or PyTorch compiles the first stage apart
    for weight in weights:
        cells = whole(with_ghosts)(xp, state)
        across = whole(face_fluxes)(xp, cells, 1)
        mass, push, drag, energy = whole(face_fluxes)(xp, [cells[i] for i in (0, 2, 1, 3, 4)], 0)
        state = whole(after_stage)(start, state, across, [mass, drag, push, energy], weight)
    return state


def after_stage(start, state, across, upward, weight):
    return [
        first + weight * (now - first - DT / SPACING * (f[:, 1:] - f[:, :-1] + g[1:] - g[:-1]))
        for first, now, f, g in zip(start, state, across, upward, strict=True)
    ]


def energy_of(density, u, v, pressure):
    return pressure * (1 / (GAMMA - 1)) + 0.5 * density * (u * u + v * v)


def primitives(state):
    mass, along_x, along_y, energy = state
    volume = 1 / mass
    u, v = along_x * volume, along_y * volume
    return [mass, u, v, (GAMMA - 1) * (energy - 0.5 * (along_x * u + along_y * v))]


def with_ghosts(xp, state):
    """The primitives and the squared speed of sound, with two mirror cells beyond each wall."""

    def mirrored(f, sign):
        f = xp.concatenate([sign * xp.flip(f[:, :2], (1,)), f, sign * xp.flip(f[:, -2:], (1,))], axis=1)
        return xp.concatenate([sign * xp.flip(f[:2], (0,)), f, sign * xp.flip(f[-2:], (0,))])

    cells = primitives(state)
    fields = [*cells, GAMMA * cells[3] / cells[0]]
    return [mirrored(f, sign) for f, sign in zip(fields, (1, -1, -1, 1, 1), strict=True)]


def reconstruct_koren(xp, behind, here, ahead):
    upwind, downwind = here - behind, ahead - here
    half_slope = xp.minimum(xp.minimum(abs(upwind), abs(downwind)), abs(upwind + 2 * downwind) * (1 / 6))
    return xp.where(upwind * downwind > 0, here + xp.copysign(half_slope, downwind), here)


def face_fluxes(xp, cells, axis):
    """Through the faces across `axis`. The cells' velocities are the normal one, then the tangential."""

    def at(f, normal, along=0):
        """For each face, the cell `normal` on from the one behind it."""
        across, lengthwise = slice(1 + normal, normal - 2 or None), slice(2 + along, along - 2)
        return f[lengthwise, across] if axis else f[across, lengthwise]

    before, after = [at(f, 0) for f in cells], [at(f, 1) for f in cells]
    left = [reconstruct_koren(xp, at(f, -1), at(f, 0), at(f, 1)) for f in cells[:4]]
    right = [reconstruct_koren(xp, at(f, 2), at(f, 1), at(f, 0)) for f in cells[:4]]
    du, dv, slowest = after[1] - before[1], after[2] - before[2], xp.minimum(before[4], after[4])
    least = xp.minimum(xp.minimum(left[0], right[0]), xp.minimum(left[3], right[3]))
    fragile = (du * abs(du) > slowest) | (du * du + dv * dv > 16 * slowest) | (least <= 0)
    left = [xp.where(fragile, before[i], left[i]) for i in range(4)]
    right = [xp.where(fragile, after[i], right[i]) for i in range(4)]

    u_ahead, v_ahead, p_ahead = (at(f, 0, 1) + at(f, 1, 1) for f in cells[1:4])
    u_behind, v_behind, p_behind = (at(f, 0, -1) + at(f, 1, -1) for f in cells[1:4])
    shock = xp.clip(abs(p_ahead - p_behind) / xp.minimum(p_ahead, p_behind) - 0.5, 0, 1)
    mass, push, drag, energy = flux_hllc(xp, left, right, shock)

    stretch = (2 * du - 0.25 * (v_ahead - v_behind)) * (2 / 3 * VISCOSITY / SPACING)
    shear = (dv + 0.25 * (u_ahead - u_behind)) * (VISCOSITY / SPACING)
    heat = (after[4] - before[4]) * (VISCOSITY / (SPACING * PRANDTL * (GAMMA - 1)))
    work = 0.5 * ((before[1] + after[1]) * stretch + (before[2] + after[2]) * shear)
    return [mass, push - stretch, drag - shear, energy - work - heat]


def flux_hllc(xp, left, right, shock):
    """With the low-Mach correction, and blended with HLL by `shock`."""
    (rl, ul, vl, pl), (rr, ur, vr, pr) = left, right
    shared = GAMMA / (rl * rr)
    cl, cr = xp.sqrt(shared * rr * pl), xp.sqrt(shared * rl * pr)
    speeds = xp.maximum((ul * ul + vl * vl) * rl * pr, (ur * ur + vr * vr) * rr * pl)
    mach = xp.clip(xp.sqrt(speeds / (GAMMA * pl * pr)), None, 1)
    mean, half_jump = 0.5 * (ul + ur), 0.5 * (ul - ur) * xp.maximum(shock, mach)
    ul, ur = mean + half_jump, mean - half_jump
    el, er = energy_of(rl, ul, vl, pl), energy_of(rr, ur, vr, pr)

    sl, sr = xp.minimum(ul - cl, ur - cr), xp.maximum(ul + cl, ur + cr)
    ml, mr = rl * (sl - ul), rr * (sr - ur)
    contact = (pr - pl + ml * ul - mr * ur) / (ml - mr)
    from_left = (sl >= 0) | ((contact >= 0) & (sr > 0))
    pairs = [(sl, sr), (ml, mr), (ul, ur), (vl, vr), (pl, pr), (el, er)]
    s, m, u, v, p, e = (xp.where(from_left, *pair) for pair in pairs)
    contact = xp.where((sl >= 0) | (sr <= 0), u, contact)
    star_pressure, share = p + m * (contact - u), contact / (s - contact)
    mass, energy = m * share, (e * (s - u) - p * u + star_pressure * s) * share

    low, high = xp.clip(sl, None, 0), xp.clip(sr, 0, None)
    scale, rest = shock / (high - low), 1 - shock
    wl, wr = scale * high, scale * low
    al, ar = wl * (ul - low), wr * (high - ur)
    return (
        rest * mass + al * rl + ar * rr,
        rest * (mass * contact + star_pressure) + al * rl * ul + ar * rr * ur + wl * pl - wr * pr,
        rest * mass * v + al * rl * vl + ar * rr * vr,
        rest * energy + al * el + ar * er + wl * pl * ul - wr * pr * ur,
    )
