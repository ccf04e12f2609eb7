"""Stepping one array through time, with either scheme on either device."""

import math
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from paceline.flow.case import Case
from paceline.flow.grid import axes_of
from paceline.flow.schemes import central, cpu, finite_volume
from paceline.flow.schemes.fields import IMPOSSIBLE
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
        xp = array_module(state)
        if xp is np:
            self._loops: ModuleType = cpu
        else:
            from paceline.flow.schemes import gpu

            self._loops = gpu
        self._physics, self._state, self._sides = physics, state, xp.asarray(sides)
        self._central = physics.scheme == "central"
        self._core = [np.int32(edge) for axis in core for edge in (axis.start, axis.stop)]
        self._primitives, self._conserved = (
            state[: physics.method.PRIMITIVES],
            state[physics.method.PRIMITIVES :],
        )
        self._peaks = xp.zeros((self._loops.PEAK_ROWS, core[1].stop - core[1].start), state.dtype)

    def fill(self) -> None:
        """Call this before `run`."""
        self._loops.fill(self._central, self._primitives, self._sides)
        self._spare, self._change = (
            self._primitives.copy(),
            array_module(self._state).empty_like(self._conserved),
        )

    def run(self, steps: int, dt: float) -> None:
        arguments = (self._sides, steps, self._state.dtype.type(dt), self._physics.constants)
        if self._central:
            self._loops.run_central(self._primitives, self._spare, *arguments)
        else:
            self._loops.run_finite_volume(
                self._primitives, self._spare, self._conserved, self._change, *arguments
            )
        if steps % 2:  # every pass writes the other buffer, and a step has one or three
            self._primitives[...] = self._spare

    def watch(self) -> None:
        """Note the step rates of the core."""
        self._loops.watch(self._central, self._primitives, self._peaks, self._core, self._physics.constants)

    @property
    def peak_rate(self) -> float:
        """The highest step rate noted so far."""
        peak = float(self._peaks.max())
        return peak if peak < IMPOSSIBLE / 2 else math.inf
