"""Finite volumes: Koren reconstruction, HLLC fluxes and three-stage Runge-Kutta steps.

The state is density, u, v, pressure and the squared speed of sound (the primitives `w`), then the
conserved mass, momenta and energy.
"""

from math import copysign, fabs, sqrt
from typing import Any

from paceline.flow.schemes.fields import DENSITY, IMPOSSIBLE, PRESSURE, Four, Gas, U, V, four_at, set_four
from paceline.flow.schemes.sides import HALO, INFLOW, KIND, OUTFLOW, PERIODIC, SOUND, WALL, at
from paceline.runtime.arrays import Array
from paceline.runtime.kernels import formula

GHOSTS = 2
REACH = 3 * GHOSTS  # of one step, in cells
PRIMITIVES = 5
WATCH_STEPS = 4  # between checks of stability
WORK = 16  # of a step, relative to the other scheme's
ARRAYS = 48  # that a run holds at once


def state_of(frame: Array, gamma: float) -> list[Any]:
    density, u, v, pressure = frame
    energy = pressure / (gamma - 1) + density * (u * u + v * v) / 2
    return [*frame, gamma * pressure / density, density, density * u, density * v, energy]


def frame_of(state: Array, gamma: float) -> list[Any]:
    return list(state[:4])


@formula
def reconstruct_koren(behind: float, here: float, ahead: float) -> float:
    """Value on the face between `here` and `ahead`; third order where smooth (Koren 1993)."""
    upwind, downwind = here - behind, ahead - here
    half_slope = min(min(fabs(upwind), fabs(downwind)), fabs(upwind + 2.0 * downwind) * 0.16666666666666666)
    return here + copysign(half_slope, downwind) if upwind * downwind > 0.0 else here


@formula
def _face_values(w: Array, field: int, j: int, i: int, dj: int, di: int) -> tuple[float, float]:
    before, after = w[field, j - dj, i - di], w[field, j, i]
    return (
        reconstruct_koren(w[field, j - 2 * dj, i - 2 * di], before, after),
        reconstruct_koren(w[field, j + dj, i + di], after, before),
    )


@formula
def _beside(w: Array, field: int, j: int, i: int, dj: int, di: int) -> tuple[float, float]:
    """Sums over the face's two cells, one cell along the face each way."""
    return (
        w[field, j + di, i + dj] + w[field, j + di - dj, i + dj - di],
        w[field, j - di, i - dj] + w[field, j - di - dj, i - dj - di],
    )


@formula
def flux_hllc(left: Four, right: Four, shock: float, gamma: float) -> Four:
    """Between states of density, normal and tangential velocity, and pressure (Toro et al. 1994).

    As `shock` goes to 1 it turns into the HLL flux, which keeps strong shocks straight.
    """
    rl, ul, vl, pl = left
    rr, ur, vr, pr = right
    shared = gamma / (rl * rr)  # divisions are dear
    cl, cr = sqrt(shared * rr * pl), sqrt(shared * rl * pr)
    # At a low Mach number, the full jump in velocity would damp the flow far too much (Thornber et al. 2008).
    mach = sqrt(max((ul * ul + vl * vl) * rl * pr, (ur * ur + vr * vr) * rr * pl) / (gamma * pl * pr))
    mean, half_jump = 0.5 * (ul + ur), 0.5 * (ul - ur) * max(shock, min(mach, 1.0))
    ul, ur = mean + half_jump, mean - half_jump
    heat_capacity = 1.0 / (gamma - 1.0)
    el = pl * heat_capacity + 0.5 * rl * (ul * ul + vl * vl)
    er = pr * heat_capacity + 0.5 * rr * (ur * ur + vr * vr)

    sl, sr = min(ul - cl, ur - cr), max(ul + cl, ur + cr)
    ml, mr = rl * (sl - ul), rr * (sr - ur)
    contact = (pr - pl + ml * ul - mr * ur) / (ml - mr)
    s, m, u, v, p, e = sr, mr, ur, vr, pr, er
    if (sl >= 0.0) | ((contact >= 0.0) & (sr > 0.0)):
        s, m, u, v, p, e = sl, ml, ul, vl, pl, el
    if (sl >= 0.0) | (sr <= 0.0):  # supersonic: the star state is then the upwind one
        contact = u
    star_pressure, share = p + m * (contact - u), contact / (s - contact)
    mass = m * share
    normal, tangential = mass * contact + star_pressure, mass * v
    energy = (e * (s - u) - p * u + star_pressure * s) * share

    if shock > 0.0:
        low, high = min(sl, 0.0), max(sr, 0.0)
        scale, keep = shock / (high - low), 1.0 - shock
        wl, wr = scale * high, scale * low
        al, ar = wl * (ul - low), wr * (high - ur)
        mass = keep * mass + al * rl + ar * rr
        normal = keep * normal + al * rl * ul + ar * rr * ur + wl * pl - wr * pr
        tangential = keep * tangential + al * rl * vl + ar * rr * vr
        energy = keep * energy + al * el + ar * er + wl * pl * ul - wr * pr * ur
    return mass, normal, tangential, energy


@formula
def face_flux(w: Array, j: int, i: int, dj: int, di: int, gas: Gas, over_dn: float, over_dt: float) -> Four:
    """Mass, normal and tangential momentum, and energy, from cell (j - dj, i - di) into cell (j, i).

    `over_dn` and `over_dt` are the inverse cell sizes across and along the face.
    """
    gamma, viscosity, conduction = gas
    normal, tangential = U + dj, V - dj
    # First, as LLVM reuses these loads for the next face, and vectorises only if they precede all their uses.
    u_ahead, u_behind = _beside(w, normal, j, i, dj, di)
    v_ahead, v_behind = _beside(w, tangential, j, i, dj, di)
    p_ahead, p_behind = _beside(w, PRESSURE, j, i, dj, di)
    r0, u0, v0, p0, c0 = (
        w[DENSITY, j - dj, i - di],
        w[normal, j - dj, i - di],
        w[tangential, j - dj, i - di],
        w[PRESSURE, j - dj, i - di],
        w[SOUND, j - dj, i - di],
    )
    r1, u1, v1, p1, c1 = (
        w[DENSITY, j, i],
        w[normal, j, i],
        w[tangential, j, i],
        w[PRESSURE, j, i],
        w[SOUND, j, i],
    )
    rl, rr = _face_values(w, DENSITY, j, i, dj, di)
    ul, ur = _face_values(w, normal, j, i, dj, di)
    vl, vr = _face_values(w, tangential, j, i, dj, di)
    pl, pr = _face_values(w, PRESSURE, j, i, dj, di)
    # Only first order stays positive where the gas is torn apart faster than sound, or is so cold that
    # errors in its kinetic energy would swamp its heat.
    du, dv, slowest = u1 - u0, v1 - v0, max(min(c0, c1), 0.0)
    fragile = (du * fabs(du) > slowest) | (du * du + dv * dv > 16.0 * slowest)
    if fragile | (min(min(rl, rr), min(pl, pr)) <= 0.0):
        rl, ul, vl, pl, rr, ur, vr, pr = r0, u0, v0, p0, r1, u1, v1, p1

    lower = min(p_ahead, p_behind)
    shock = max(fabs(p_ahead - p_behind) - 0.5 * lower, 0.0)
    if shock > 0.0:
        shock = min(shock / lower, 1.0)
    mass, push, drag, energy = flux_hllc((rl, ul, vl, pl), (rr, ur, vr, pr), shock, gamma)

    u_along, v_along = (u_ahead - u_behind) * (0.25 * over_dt), (v_ahead - v_behind) * (0.25 * over_dt)
    stretch = (2.0 * du * over_dn - v_along) * (viscosity * 0.6666666666666666)
    shear = (dv * over_dn + u_along) * viscosity
    heat = (c1 - c0) * (over_dn * viscosity * conduction / (gamma * (gamma - 1.0)))
    return mass, push - stretch, drag - shear, energy - 0.5 * ((u0 + u1) * stretch + (v0 + v1) * shear) - heat


@formula
def _sum(first: Four, second: Four) -> Four:
    a0, a1, a2, a3 = first
    b0, b1, b2, b3 = second
    return a0 + b0, a1 + b1, a2 + b2, a3 + b3


@formula
def _scaled(values: Four, scale: float) -> Four:
    first, second, third, fourth = values
    return first * scale, second * scale, third * scale, fourth * scale


@formula
def update_cell(
    w: Array,
    conserved: Array,
    change: Array,
    j: int,
    i: int,
    from_x: Four,
    from_y: Four,
    weight: float,
    stage: int,
    gamma: float,
) -> None:
    """One of the three stages of Shu and Osher's scheme, given what flows in during a whole step.

    The stages keep their `change` apart from `conserved`, so that a step rounds it only once.
    """
    start = four_at(conserved, j, i)
    mass, push, drag, energy = from_y
    total = _sum(from_x, (mass, drag, push, energy))
    if stage > 0:
        total = _scaled(_sum(total, four_at(change, j, i)), weight)
    mass, along_x, along_y, energy = _sum(start, total)
    if stage == 2:
        set_four(conserved, j, i, (mass, along_x, along_y, energy))
    else:
        set_four(change, j, i, total)
    volume = 1.0 / mass
    u, v = along_x * volume, along_y * volume
    pressure = (gamma - 1.0) * (energy - 0.5 * (along_x * u + along_y * v))
    set_four(w, j, i, (mass, u, v, pressure))
    w[SOUND, j, i] = gamma * pressure * volume


STAGE_WEIGHTS = (1.0, 1 / 4, 2 / 3)


@formula
def net_inflow(entering: Four, leaving: Four, scale: float) -> Four:
    a0, a1, a2, a3 = entering
    b0, b1, b2, b3 = leaving
    return (a0 - b0) * scale, (a1 - b1) * scale, (a2 - b2) * scale, (a3 - b3) * scale


@formula
def fill_cells(w: Array, line: int, length: int, sides: Array, axis: int) -> None:
    """The ghost cells at both ends of a row (`axis` 0) or column (1) of `length` cells."""
    for depth in range(GHOSTS):
        for end in range(2):
            side, outward = sides[2 * axis + end], 2 * end - 1
            edge = GHOSTS + end * (length - 2 * GHOSTS - 1)
            ghost, source = edge + outward * (depth + 1), edge - outward * depth
            if side[KIND] == PERIODIC:
                source = ghost - outward * (length - 2 * GHOSTS)
            elif side[KIND] == OUTFLOW:
                source = edge
            if side[KIND] != HALO:
                j, i = at(line, ghost, axis)
                source_j, source_i = at(line, source, axis)
                for field in range(PRIMITIVES):
                    value = w[field, source_j, source_i]
                    if side[KIND] == INFLOW:
                        value = side[field]
                    elif side[KIND] < PERIODIC and field == U + axis:
                        value = -value
                    elif side[KIND] == WALL and (field == V - axis or (field == SOUND and side[SOUND] > 0.0)):
                        value = 2.0 * side[field] - value
                    w[field, j, i] = value


@formula
def cell_rate(w: Array, j: int, i: int, gas: Gas, over_dx: float, over_dy: float) -> float:
    """The inverse of the longest stable step; IMPOSSIBLE if the cell holds no gas."""
    _, viscosity, conduction = gas
    sound = sqrt(w[SOUND, j, i])
    rate = (fabs(w[U, j, i]) + sound) * over_dx + (fabs(w[V, j, i]) + sound) * over_dy
    diffusivity = viscosity * max(conduction, 1.3333333333333333) / w[DENSITY, j, i]
    rate += 2.0 * diffusivity * (over_dx * over_dx + over_dy * over_dy)
    if not ((w[DENSITY, j, i] > 0.0) & (w[PRESSURE, j, i] > 0.0) & (rate < IMPOSSIBLE)):
        rate = IMPOSSIBLE
    return rate
