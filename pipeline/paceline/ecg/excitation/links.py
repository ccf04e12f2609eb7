"""Which cells a wavelet can reach from each cell, and how long it takes."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from paceline.ecg.anatomy.lattice import NEIGHBOURS, STEPS, Lattice
from paceline.ecg.excitation.tissue import Tissue
from paceline.runtime.arrays import Array, in_slabs
from paceline.runtime.kernels import cpu_kernel, formula

CHAMBERS = 2
LINKS = len(STEPS)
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


class Links(NamedTuple):
    sites: Array
    cell_at: Array
    site_steps: Array
    steps_mm: Array  # x, y, z and the length squared, by step
    kind: Array  # by cell: twice its chamber, plus its layer
    sight: Array  # by cell: a bit for each step that a wavelet may take
    metric: Array  # by cell: the fibre, then slowness squared across it, and the change in that along it
    least_ms: Array  # by kind and step: no cell at its far end is crossed quicker
    slowest_ms: Array  # by chamber: no link takes longer
    quickest_ms: float


def build_links(lattice: Lattice, tissue: Tissue) -> Links:
    count = len(lattice.sites)
    kind = 2 * tissue.chamber.astype(np.int8) + tissue.layer
    kind_at = np.full(len(lattice.cell_at), -1, np.int8)
    kind_at[lattice.sites] = np.where(tissue.amplitude > 0, kind, -1)
    sight, metric = np.empty((count, 2), np.int64), np.empty((count, 5), np.float32)

    def describe(cells: slice) -> Array:
        _lines_of_sight(lattice.sites[cells], kind_at, lattice.site_steps, _BEHIND, sight[cells])
        speeds = tissue.fibre_speed_m_s[cells], tissue.cross_speed_m_s[cells]
        return _fill_metric(kind[cells], tissue.fibre[cells], *speeds, metric[cells])

    extremes = np.array(in_slabs(describe, count))
    fastest, slowest = extremes[:, 0].max(axis=0), extremes[:, 1].min(axis=0)
    length_mm = np.linalg.norm(lattice.steps_mm, axis=1)
    fastest_m_s = np.repeat(fastest.reshape(-1, 1), LINKS, axis=1)
    fastest_m_s[:, :NEIGHBOURS] = np.repeat(fastest.max(axis=1), 2)[:, None]  # these reach the other layer
    return Links(
        lattice.sites,
        lattice.cell_at.view(np.uint32),  # a signed index costs a test for counting from the end
        lattice.site_steps,
        np.array([*lattice.steps_mm.T, length_mm**2], np.float32),
        kind,
        sight,
        metric,
        (0.99 * length_mm / fastest_m_s).astype(np.float32),  # the margins are for rounding
        1.01 * length_mm.max() / slowest.min(axis=1),
        float(0.99 * length_mm.min() / fastest.max()),
    )


@formula
def is_visible(near: int, far: int, step: int) -> int:
    """From a cell's two words of `sight`."""
    return (near if step < _NEAR else far) >> (step & 63) & 1


@formula
def travel_ms(metric: Array, cell: int, steps_mm: Array, step: int) -> float:
    """Along the whole of a step, through tissue like that of `cell`."""
    along = metric[cell, 0] * steps_mm[0, step]
    for axis in range(1, 3):
        along += metric[cell, axis] * steps_mm[axis, step]
    return sqrt(metric[cell, 3] * steps_mm[3, step] + metric[cell, 4] * along * along)


@cpu_kernel
def _fill_metric(kind: Array, fibre: Array, along_m_s: Array, across_m_s: Array, metric: Array) -> Array:
    """Returns the greatest and the least speed, by chamber and layer."""
    fastest, slowest = np.full(2 * CHAMBERS, 1e-30), np.full(2 * CHAMBERS, np.inf)
    for cell in range(len(kind)):
        along, across = along_m_s[cell], across_m_s[cell]
        for axis in range(3):
            metric[cell, axis] = fibre[cell, axis]
        metric[cell, 3], metric[cell, 4] = 1 / across**2, 1 / along**2 - 1 / across**2
        fastest[kind[cell]] = max(fastest[kind[cell]], max(along, across))
        slowest[kind[cell]] = min(slowest[kind[cell]], min(along, across))
    return np.stack((fastest, slowest)).reshape(2, CHAMBERS, 2)


@cpu_kernel
def _lines_of_sight(sites: Array, kind_at: Array, site_steps: Array, behind: Array, sight: Array) -> None:
    for cell in range(len(sites)):
        site = sites[cell]
        kind, near, far = kind_at[site], 0, 0
        for step in range(_NEAR):
            near |= (kind_at[np.uint32(site + site_steps[step])] == kind) << step
        for step in range(_NEAR, LINKS):
            far |= (kind_at[np.uint32(site + site_steps[step])] == kind) << (step & 63)
        if near != -1:
            for step in range(NEIGHBOURS, _NEAR):
                near &= ~((near & behind[step] == 0) << step)
            for step in range(_NEAR, LINKS):
                far &= ~((near & behind[step] == 0) << (step & 63))
            for step in range(NEIGHBOURS):
                near |= (kind_at[np.uint32(site + site_steps[step])] >> 1 == kind >> 1) << step
        sight[cell, 0], sight[cell, 1] = near, far
