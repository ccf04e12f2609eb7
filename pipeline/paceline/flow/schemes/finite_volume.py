"""Finite volumes: Koren reconstruction, HLLC fluxes and three-stage Runge-Kutta steps.

The state is density, u, v, pressure and the squared speed of sound (the primitives `w`), then the
conserved mass, momenta and energy.
"""

from math import copysign, fabs, sqrt
from typing import Any

from paceline.flow.schemes.fields import (
    DENSITY,
    IMPOSSIBLE,
    PRESSURE,
    Four,
    Gas,
    U,
    V,
    four_at,
    plus,
    scaled,
    set_four,
)
from paceline.flow.schemes.ghosts import PRIMITIVES as PRIMITIVES
from paceline.flow.schemes.gravity import GRAVITY, rise
from paceline.flow.schemes.outlet import OUTLETS, by_open_side
from paceline.flow.schemes.sides import GHOSTS as GHOSTS
from paceline.flow.schemes.sides import SOUND
from paceline.flow.schemes.surfaces import SOLIDS, Cell, Three, is_solid, mirror_beside, mirror_line
from paceline.flow.schemes.viscosity import viscosity_at
from paceline.runtime.arrays import Array
from paceline.runtime.kernels import formula

REACH = 3 * GHOSTS  # of one step, in cells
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
def _face_values(behind: float, before: float, after: float, ahead: float) -> tuple[float, float]:
    return reconstruct_koren(behind, before, after), reconstruct_koren(ahead, after, before)


@formula
def _beside(w: Array, j: int, i: int, dj: int, di: int, way: int) -> Three:
    """The velocities and the pressure one cell along a face, summed over its two sides."""
    if SOLIDS:
        return mirror_beside(w, j, i, dj, di, way)
    row, column = j + way * di, i + way * dj
    return (
        w[U + dj, row, column] + w[U + dj, row - dj, column - di],
        w[V - dj, row, column] + w[V - dj, row - dj, column - di],
        w[PRESSURE, row, column] + w[PRESSURE, row - dj, column - di],
    )


@formula
def _cell(w: Array, j: int, i: int, dj: int) -> Cell:
    pressure = w[PRESSURE, j, i]
    return w[DENSITY, j, i], w[U + dj, j, i], w[V - dj, j, i], pressure, w[SOUND, j, i], pressure


@formula
def _levelled(cell: Cell, change: float) -> Cell:
    density, u, v, pressure, sound, _ = cell
    return density, u, v, pressure, sound, pressure + change


@formula
def _across(
    w: Array, j: int, i: int, dj: int, di: int, fall: float, gamma: float
) -> tuple[Cell, Cell, Cell, Cell]:
    """The two cells on each side of a face."""
    behind, before = _cell(w, j - 2 * dj, i - 2 * di, dj), _cell(w, j - dj, i - di, dj)
    after, ahead = _cell(w, j, i, dj), _cell(w, j + dj, i + di, dj)
    if GRAVITY:  # noqa: SIM102, as the compilers drop only the first test by itself
        if GRAVITY & (di + 2 * dj):
            half = 0.5 * rise(w, j, i, dj, di, fall, gamma)
            behind = _levelled(behind, half + rise(w, j - dj, i - di, dj, di, fall, gamma))
            ahead = _levelled(ahead, -half - rise(w, j + dj, i + di, dj, di, fall, gamma))
            before, after = _levelled(before, half), _levelled(after, -half)
    if SOLIDS:
        return mirror_line(w, j, i, dj, di, behind, before, after, ahead)
    return behind, before, after, ahead


@formula
def flux_hllc(left: Four, right: Four, shock: float, upwind: float, gamma: float) -> Four:
    """Between states of density, normal and tangential velocity, and pressure (Toro et al. 1994).

    As `shock` goes to 1 it turns into the HLL flux, which keeps strong shocks straight. It keeps at least
    the share `upwind` of the jump in velocity.
    """
    rl, ul, vl, pl = left
    rr, ur, vr, pr = right
    shared = gamma / (rl * rr)  # divisions are dear
    cl, cr = sqrt(shared * rr * pl), sqrt(shared * rl * pr)
    # At a low Mach number, the full jump in velocity would damp the flow far too much (Thornber et al. 2008).
    mach = sqrt(max((ul * ul + vl * vl) * rl * pr, (ur * ur + vr * vr) * rr * pl) / (gamma * pl * pr))
    mean, half_jump = 0.5 * (ul + ur), 0.5 * (ul - ur) * max(upwind, min(mach, 1.0))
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
def face_flux(
    w: Array,
    sides: Array,
    j: int,
    i: int,
    dj: int,
    di: int,
    gas: Gas,
    over_dn: float,
    over_dt: float,
    fall: float,
) -> Four:
    """Mass, normal and tangential momentum, and energy, from cell (j - dj, i - di) into cell (j, i).

    `over_dn` and `over_dt` are the inverse cell sizes across and along the face, and `fall` is across it.
    """
    gamma, viscosity, conduction = gas
    # First, as LLVM reuses these loads for the next face, and vectorises only if they precede all their uses.
    u_ahead, v_ahead, p_ahead = _beside(w, j, i, dj, di, 1)
    u_behind, v_behind, p_behind = _beside(w, j, i, dj, di, -1)
    behind, before, after, ahead = _across(w, j, i, dj, di, fall, gamma)
    rb, ub, vb, _, _, qb = behind
    r0, u0, v0, p0, c0, q0 = before
    r1, u1, v1, p1, c1, q1 = after
    ra, ua, va, _, _, qa = ahead
    rl, rr = _face_values(rb, r0, r1, ra)
    ul, ur = _face_values(ub, u0, u1, ua)
    vl, vr = _face_values(vb, v0, v1, va)
    pl, pr = _face_values(qb, q0, q1, qa)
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
    upwind = shock
    if OUTLETS:  # noqa: SIM102
        if by_open_side(
            w, sides, j, i, dj
        ):  # with less, the wave that leaves would leak into the one that enters
            upwind = 1.0
    mass, push, drag, energy = flux_hllc((rl, ul, vl, pl), (rr, ur, vr, pr), shock, upwind, gamma)

    viscosity = viscosity_at(viscosity, 0.5 * (c0 + c1))
    u_along, v_along = (u_ahead - u_behind) * (0.25 * over_dt), (v_ahead - v_behind) * (0.25 * over_dt)
    stretch = (2.0 * du * over_dn - v_along) * (viscosity * 0.6666666666666666)
    shear = (dv * over_dn + u_along) * viscosity
    heat = (c1 - c0) * (over_dn * viscosity * conduction / (gamma * (gamma - 1.0)))
    return mass, push - stretch, drag - shear, energy - 0.5 * ((u0 + u1) * stretch + (v0 + v1) * shear) - heat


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
    if SOLIDS:  # noqa: SIM102
        if is_solid(conserved, j, i):
            return
    mass, push, drag, energy = from_y
    total = plus(from_x, (mass, drag, push, energy))
    if stage > 0:
        total = scaled(plus(total, four_at(change, j, i)), weight)
    mass, along_x, along_y, energy = plus(start, total)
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
def net_gain(
    w: Array, j: int, i: int, dj: int, entering: Four, leaving: Four, scale: float, fall: float, gamma: float
) -> Four:
    """What a cell gains in one direction, from the fluxes through its two faces and from gravity."""
    a0, a1, a2, a3 = entering
    b0, b1, b2, b3 = leaving
    push, energy = a1 - b1, a3 - b3
    if GRAVITY:  # noqa: SIM102
        if GRAVITY & (1 + dj):
            di = 1 - dj
            push += 0.5 * (rise(w, j, i, dj, di, fall, gamma) + rise(w, j + dj, i + di, dj, di, fall, gamma))
            energy += 0.5 * (a0 + b0) * fall  # from the faces, so that it is the potential energy lost
    return (a0 - b0) * scale, push * scale, (a2 - b2) * scale, energy * scale


@formula
def cell_rate(w: Array, j: int, i: int, gas: Gas, over_dx: float, over_dy: float) -> float:
    """The inverse of the longest stable step; IMPOSSIBLE if the cell holds no gas."""
    _, viscosity, conduction = gas
    sound = sqrt(w[SOUND, j, i])
    rate = (fabs(w[U, j, i]) + sound) * over_dx + (fabs(w[V, j, i]) + sound) * over_dy
    diffusivity = (
        viscosity_at(viscosity, w[SOUND, j, i]) * max(conduction, 1.3333333333333333) / w[DENSITY, j, i]
    )
    rate += 2.0 * diffusivity * (over_dx * over_dx + over_dy * over_dy)
    if not ((w[DENSITY, j, i] > 0.0) & (w[PRESSURE, j, i] > 0.0) & (rate < IMPOSSIBLE)):
        rate = IMPOSSIBLE
    if SOLIDS:  # noqa: SIM102
        if is_solid(w, j, i):
            rate = 0.0
    return rate
