"""One stage of the finite-volume scheme on a GPU. A warp marches up a strip, and finds each flux once.

Among solids, and under gravity, a face sees its cells altered, so each gathers its own from memory. In open
gas a thread reads each cell once, and has the others from its own registers and the lanes beside it.
"""

from cupyx import jit

from paceline.flow.schemes.fields import Four, four_at, plus
from paceline.flow.schemes.finite_volume import face_flux, net_gain, update_cell
from paceline.flow.schemes.fluxes import face_values, flux_between
from paceline.flow.schemes.gpu import ALL_LANES, WARP, across, from_lane, int32
from paceline.flow.schemes.outlet import by_open_side
from paceline.flow.schemes.sides import GHOSTS, SOUND
from paceline.runtime.arrays import Array
from paceline.runtime.kernels import formula

GATHERING_STRIP = WARP - 1
OPEN_STRIP = WARP - 2 * GHOSTS


def stage_by_gathering(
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
    lane = across() % WARP
    column = across() // WARP * GATHERING_STRIP + lane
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
            right = from_lane(flux, lane + 1)
            if lane < GATHERING_STRIP and column < columns:
                from_x = net_gain(w, j, i, 0, flux, right, dt * over_dx, fall_x, gamma)
                from_y = net_gain(w, j, i, 1, below, above, dt * over_dy, fall_y, gamma)
                held = four_at(conserved, j, i), four_at(change, j, i)
                update_cell(out, conserved, change, j, i, held, from_x, from_y, weight, stage, gamma)


@formula
def _turned(cell: Four) -> Four:
    """As a face under or over it sees it."""
    return cell[0], cell[2], cell[1], cell[3]


@formula
def _beside(behind: Four, ahead: Four) -> Four:
    return ahead[1] - behind[1], ahead[2] - behind[2], ahead[3], behind[3]


def stage_in_open_gas(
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
    lane = across() % WARP
    column = across() // WARP * OPEN_STRIP + lane
    i = column if column < columns + 3 else columns + 3
    writes = (lane >= GHOSTS) & (lane < WARP - GHOSTS) & (column < columns + 2)
    bottom = 2 + int32(jit.blockIdx.y) * march
    top = bottom + march if bottom + march < rows + 2 else rows + 2
    gas, dt = (gamma, viscosity, conduction), step[0]
    south, here, north = four_at(w, bottom - 2, i), four_at(w, bottom - 1, i), four_at(w, bottom, i)
    ahead, sound, sound_ahead = four_at(w, bottom + 1, i), w[SOUND, bottom - 1, i], w[SOUND, bottom, i]
    upper = face_values(south, here, north)[1]
    along = _beside(_turned(from_lane(here, lane - 1)), _turned(from_lane(here, lane + 1)))
    below, from_x, earlier = here, here, here  # only the type matters
    # Each turn finds the faces under row j and within it, and ends the row under that. Loads come first.
    for j in range(bottom, top + 1):
        south, here, north, sound_south, sound = here, north, ahead, sound, sound_ahead
        if j < top:
            ahead, sound_ahead = four_at(w, j + 2, i), w[SOUND, j + 1, i]
        start = four_at(conserved, j - 1, i)
        if stage > 0:
            earlier = four_at(change, j - 1, i)
        jit.syncthreads()  # so that the warps of a block fetch their parts of a row together
        west, east = from_lane(here, lane - 1), from_lane(here, lane + 1)

        faces, along_here = face_values(south, here, north), _beside(_turned(west), _turned(east))
        cells, facing = (_turned(south), _turned(here)), (_turned(upper), _turned(faces[0]))
        beside, is_open = plus(along, along_here), by_open_side(w, sides, j, i, 1)
        flux = flux_between(cells, (sound_south, sound), facing, beside, is_open, gas, over_dy, over_dx)
        from_y = net_gain(w, j - 1, i, 1, below, flux, dt * over_dy, fall_y, gamma)
        upper, along, below, from_x_south = faces[1], along_here, flux, from_x

        if j < top:
            faces, beside = face_values(west, here, east), _beside(south, north)
            facing, beside = (
                (from_lane(faces[1], lane - 1), faces[0]),
                plus(from_lane(beside, lane - 1), beside),
            )
            sounds, is_open = (
                (jit.shfl_sync(ALL_LANES, sound, lane - 1), sound),
                by_open_side(w, sides, j, i, 0),
            )
            flux = flux_between((west, here), sounds, facing, beside, is_open, gas, over_dx, over_dy)
            from_x = net_gain(w, j, i, 0, flux, from_lane(flux, lane + 1), dt * over_dx, fall_x, gamma)
        if writes & (j > bottom):
            held = start, earlier
            update_cell(out, conserved, change, j - 1, i, held, from_x_south, from_y, weight, stage, gamma)
