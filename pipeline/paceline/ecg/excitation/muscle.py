"""Huygens' principle on the lattice: a cell that fires sends a wavelet to the cells that it can see.

The earliest wavelet to find a cell recovered fires it. Cells wait in buckets of time, each shorter than
the quickest link, so that the cells of one bucket cannot affect each other and need no sorting.
"""

from dataclasses import dataclass
from math import exp, sqrt
from typing import NamedTuple

import numpy as np

from paceline.ecg.anatomy.lattice import NEIGHBOURS, STEPS, Lattice
from paceline.ecg.case import Restitution
from paceline.runtime.arrays import Array
from paceline.runtime.kernels import cpu_kernel, formula

_NEAR = 64  # so many of STEPS fit the bits of one integer
# For each step, a bit for each nearer step that ends beside it: the line of sight passes through one.
_BEHIND = np.array(
    [
        sum(
            1 << j
            for j, near in enumerate(STEPS[:_NEAR])
            if near @ near < min(step @ step, 7) and ((step - near) ** 2).sum() == 2
        )
        for step in STEPS
    ],
    np.int64,
)


@dataclass(frozen=True)
class Tissue:
    """The properties of each cell."""

    chamber: Array  # waves pass only between cells with the same number
    layer: Array  # and skip over cells only within one layer
    fibre: Array
    fibre_speed_m_s: Array
    cross_speed_m_s: Array
    apd_ms: Array  # action potential duration after a long rest
    amplitude: Array  # of the action potential, as a share of the normal one. Scar has 0, and never fires


class Injury(NamedTuple):
    amplitude: Array
    beside_scar: Array  # the living cells that touch it


class Activations(NamedTuple):
    """Row b holds each cell's activation number b, or infinity where the cell fired fewer times."""

    time_ms: Array
    duration_ms: Array
    injury: Injury | None = None


class _Medium(NamedTuple):
    sites: Array
    cell_at: Array
    site_steps: Array
    steps_mm: Array
    sight: Array
    metric: Array  # per cell: the fibre, then slowness squared across it, and the change in that along it
    apd_ms: Array
    watched: Array
    shortening: float
    recovery_ms: float
    bucket_ms: float
    slowest_ms: float  # no link takes longer


class _State(NamedTuple):
    due_ms: Array  # when the earliest wavelet arrives
    recovered_ms: Array
    beats: Array
    # Circular lists, one a bucket. Entries past the cells are the buckets' heads.
    later: Array
    earlier: Array
    reports: Array  # the watched cells that fired in the last bucket


class Muscle:
    """Excitable tissue that is stepped through time, and pauses when a `watched` cell fires."""

    def __init__(
        self, lattice: Lattice, tissue: Tissue, restitution: Restitution, watched: list[int], end_ms: float
    ) -> None:
        count = len(lattice.sites)
        across, along = tissue.cross_speed_m_s**-2.0, tissue.fibre_speed_m_s**-2.0
        quickest_ms = lattice.spacing_mm * sqrt(min(across.min(), along.min()))
        steps_mm = np.array([*lattice.steps_mm.T, (lattice.steps_mm**2).sum(axis=1)], np.float32)
        kind_at = np.full(len(lattice.cell_at), -1, np.int8)
        alive = tissue.amplitude > 0
        kind_at[lattice.sites] = np.where(alive, 2 * tissue.chamber + tissue.layer, -1)
        self._medium = _Medium(
            lattice.sites,
            lattice.cell_at,
            lattice.site_steps,
            steps_mm,
            _lines_of_sight(lattice.sites, kind_at, lattice.site_steps, _BEHIND),
            np.column_stack([tissue.fibre, across, along - across]).astype(np.float32, order="C"),
            tissue.apd_ms.astype(np.float32),
            np.isin(np.arange(count), watched),
            float(restitution.shortening),
            float(restitution.recovery_ms),
            min(0.9 * quickest_ms, 0.5),  # a strand's shortest delay, 1 ms, also spans a bucket
            sqrt(steps_mm[3].max() * max(across.max(), along.max())),
        )
        self._injury = _injury(lattice, tissue)
        self._bucket, self._buckets = 0, int(end_ms / self._medium.bucket_ms) + 1
        alone = np.arange(count + self._buckets, dtype=np.int32)
        never = np.full(count, np.inf)
        self._state = _State(
            never,
            np.where(alive, -never, never),
            np.zeros(count, np.int32),
            alone,
            alone.copy(),
            np.zeros(len(watched), np.int32),
        )
        self._record = np.full((2, 2, count), np.inf, np.float32)  # time and duration, by beat and cell

    def stimulate(self, cell: int, time_ms: float) -> None:
        """Fire `cell`, unless it is refractory by then. Advance to `time_ms` first."""
        _stimulate(self._medium, self._state, cell, float(time_ms))

    def advance(self, until_ms: float) -> list[tuple[int, float]]:
        """Run to just before `until_ms`, or until watched cells fire; return those and their times."""
        last = int(min(until_ms / self._medium.bucket_ms, self._buckets))
        while self._bucket < last:
            self._bucket, reports, full = _spread(self._medium, self._state, self._record, self._bucket, last)
            if full:
                self._record = np.concatenate([self._record, np.full_like(self._record, np.inf)], axis=1)
            if reports:
                cells = self._state.reports[:reports]
                times = self._record[0, self._state.beats[cells] - 1, cells]
                return list(zip(cells.tolist(), times.tolist(), strict=True))
        return []

    @property
    def activations(self) -> Activations:
        time_ms, duration_ms = self._record[:, : max(self._state.beats.max(), 1)]
        duration_ms = np.where(np.isfinite(duration_ms), duration_ms, np.float32(1))
        return Activations(time_ms.copy(), duration_ms, self._injury)


def _injury(lattice: Lattice, tissue: Tissue) -> Injury | None:
    if (tissue.amplitude == 1).all():
        return None
    scar = tissue.amplitude == 0
    neighbours = lattice.neighbours(np.flatnonzero(scar), tissue.chamber)
    touched = np.zeros_like(scar)
    touched[neighbours[neighbours >= 0]] = True
    return Injury(tissue.amplitude, touched & ~scar)


@formula
def _move(later: Array, earlier: Array, cell: int, head: int) -> None:
    """Take `cell` out of its list, and put it after `head`. A cell put after itself is in no list."""
    later[earlier[cell]], earlier[later[cell]] = later[cell], earlier[cell]
    later[cell] = earlier[cell] = cell
    later[cell], earlier[cell] = later[head], head
    earlier[later[head]] = cell
    later[head] = cell


@formula
def _offer(state: _State, cell: int, time_ms: float, bucket_ms: float) -> None:
    """A wavelet reaches `cell`. It counts if it is the earliest to find the cell recovered."""
    head = len(state.due_ms) + int(time_ms / bucket_ms)
    if state.recovered_ms[cell] <= time_ms < state.due_ms[cell] and head < len(state.later):
        state.due_ms[cell] = time_ms
        _move(state.later, state.earlier, cell, head)


@formula
def _travel_ms(metric: Array, cell: int, steps_mm: Array, step: int) -> float:
    along = metric[cell, 0] * steps_mm[0, step]
    for axis in range(1, 3):
        along += metric[cell, axis] * steps_mm[axis, step]
    return sqrt(metric[cell, 3] * steps_mm[3, step] + metric[cell, 4] * along * along)


@cpu_kernel
def _lines_of_sight(sites: Array, kind_at: Array, site_steps: Array, behind: Array) -> Array:
    """For each cell, a bit for each of STEPS that a wavelet may take."""
    sight = np.zeros((len(sites), 2), np.int64)
    for cell in range(len(sites)):
        kind, near, far = kind_at[sites[cell]], 0, 0
        for step in range(NEIGHBOURS):
            near |= (kind_at[sites[cell] + site_steps[step]] == kind) << step
        for step in range(NEIGHBOURS, _NEAR):
            near |= ((kind_at[sites[cell] + site_steps[step]] == kind) & (near & behind[step] != 0)) << step
        for step in range(_NEAR, len(site_steps)):
            bit = (kind_at[sites[cell] + site_steps[step]] == kind) & (near & behind[step] != 0)
            far |= bit << (step & 63)
        for step in range(NEIGHBOURS):
            near |= (kind_at[sites[cell] + site_steps[step]] >> 1 == kind >> 1) << step
        sight[cell, 0], sight[cell, 1] = near, far
    return sight


@cpu_kernel
def _stimulate(medium: _Medium, state: _State, cell: int, time_ms: float) -> None:
    _offer(state, cell, time_ms, medium.bucket_ms)


@cpu_kernel
def _spread(medium: _Medium, state: _State, record: Array, bucket: int, last: int) -> tuple[int, int, bool]:
    """Empty buckets up to `last`. Returns the next one, the number of reports, and if `record` is full."""
    sites, cell_at, site_steps, steps_mm, sight, metric = medium[:6]
    due_ms, recovered_ms, beats, later, earlier, _ = state
    own_ms, arrival_ms = np.empty(len(site_steps), np.float32), np.empty(len(site_steps))
    steps, others = np.empty(len(site_steps), np.uint32), np.empty(len(site_steps), np.uint32)
    reports, full = 0, False
    while bucket < last and not reports and not full:
        head = len(sites) + bucket
        while later[head] != head:
            cell = later[head]
            _move(later, earlier, cell, cell)
            now = due_ms[cell]
            rested = now - recovered_ms[cell]
            apd = medium.apd_ms[cell] * (1 - medium.shortening * exp(-rested / medium.recovery_ms))
            record[0, beats[cell], cell], record[1, beats[cell], cell] = now, apd
            due_ms[cell], recovered_ms[cell] = np.inf, now + apd
            beats[cell] += 1
            full |= beats[cell] == record.shape[1]
            if medium.watched[cell]:
                state.reports[reports] = cell
                reports += 1

            for step in range(len(site_steps)):
                own_ms[step] = _travel_ms(metric, cell, steps_mm, step)
            # Two sieves without branches: which link will matter is too hard for the processor to guess.
            site, horizon, count = sites[cell], now + medium.slowest_ms, 0
            for step in range(len(site_steps)):
                visible = sight[cell, int(step >= _NEAR)] >> (step & 63) & 1
                other = np.uint32(cell_at[np.uint32(site + site_steps[step] * visible)])
                steps[count], others[count] = step, other
                count += visible & (recovered_ms[other] < horizon)
            kept = 0
            for i in range(count):
                step, other = steps[i], others[i]
                arrival = now + (own_ms[step] + _travel_ms(metric, other, steps_mm, step)) / 2
                others[kept], arrival_ms[kept] = other, arrival
                kept += arrival < due_ms[other]
            for i in range(kept):
                _offer(state, others[i], arrival_ms[i], medium.bucket_ms)
        bucket += 1
    return bucket, reports, full
