"""Stepping one array through time, with either scheme on either device."""

import functools
import importlib
import itertools
import math
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from paceline.flow.case import Case
from paceline.flow.clock import Block
from paceline.flow.grid import axes_of
from paceline.flow.schemes import central, finite_volume
from paceline.flow.schemes.fields import IMPOSSIBLE, Buffers
from paceline.flow.schemes.sides import side_table
from paceline.runtime.arrays import Array

# Each has the same constants, `state_of` and `frame_of`.
SCHEMES: dict[str, ModuleType] = {"finite-volume": finite_volume, "central": central}


@dataclass(frozen=True)
class Physics:
    """What workers need of a case."""

    scheme: str
    gamma: float
    constants: tuple[Any, ...]  # the kernels' `Constants`, in the case's precision
    sides: Array

    @classmethod
    def of(cls, case: Case) -> "Physics":
        gas, (rows, columns) = case.gas, axes_of(case)
        constants = gas.gamma, gas.viscosity, gas.gamma / gas.prandtl, 1 / columns.step, 1 / rows.step
        return cls(case.scheme, gas.gamma, tuple(np.array(constants, case.precision)), side_table(case))

    @property
    def method(self) -> ModuleType:
        return SCHEMES[self.scheme]


def array_module(array: Array) -> Any:
    if isinstance(array, np.ndarray):
        return np
    import cupy

    return cupy


class Stepper:
    """Advances `state` in place. Its outermost cells are ghosts, walls or halo, as `sides` says."""

    def __init__(self, physics: Physics, state: Array, sides: Array, core: tuple[slice, slice]) -> None:
        xp, self._method = array_module(state), physics.method
        device = "cpu" if xp is np else "gpu"  # whose modules import CuPy
        self._device = importlib.import_module(f"{__package__}.{device}")
        self._loops = importlib.import_module(f"{self._method.__name__}_{device}")
        self._rate = central.node_rate if physics.scheme == "central" else finite_volume.cell_rate
        self._launcher = self._device.Launcher()
        w, conserved = xp.split(state, [self._method.PRIMITIVES])
        spare, change, dt = xp.empty_like(w), xp.empty_like(conserved), xp.zeros(1, state.dtype)
        self._buffers = Buffers(w, spare, conserved, change, xp.asarray(sides), dt, physics.constants)
        self._core = [np.int32(edge) for axis in core for edge in (axis.start, axis.stop)]
        self._peaks = xp.zeros((self._device.PEAK_ROWS, core[1].stop - core[1].start), state.dtype)

    def take(self, block: Block, steps: range) -> float:
        """Take these `steps` of a block. Returns the highest step rate that the core had."""
        self._buffers.dt.fill(block.dt)
        self._peaks.fill(0)
        self._loops.fill(self._buffers)
        # Rates are noted at the same steps of a block however it is cut into tasks.
        every = self._method.WATCH_STEPS
        marks = sorted({steps.start, steps.stop, *(step for step in steps if step % every == 0)})
        for start, stop in itertools.pairwise(marks):
            stretch = stop - start, stop % every == 0 or stop == block.steps
            self._launcher.repeat(stretch, functools.partial(self._run, *stretch))
        return self._peak_rate()

    def rate(self) -> float:
        """The highest step rate that the core has now."""
        self._peaks.fill(0)
        self._watch()
        return self._peak_rate()

    def _run(self, steps: int, watch: bool) -> None:
        self._loops.run(self._buffers, steps)
        if watch:
            self._watch()

    def _watch(self) -> None:
        self._device.watch(self._rate, self._buffers, self._peaks, self._core)

    def _peak_rate(self) -> float:
        peak = float(self._peaks.max())
        return peak if peak < IMPOSSIBLE / 2 else math.inf
