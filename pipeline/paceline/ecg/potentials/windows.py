"""The potentials of one window, on the CPU or on a GPU."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from paceline.ecg.excitation.action_potential import PLATEAU_SHARE, UPSTROKE_MS, voltage
from paceline.ecg.excitation.muscle import Activations
from paceline.ecg.potentials.injury import with_injury
from paceline.ecg.potentials.transfer import Transfer
from paceline.runtime.arrays import Array
from paceline.runtime.kernels import cpu_kernel, formula

SPLIT_WINDOWS = 4096  # at a time, which bounds the memory


class Timing(NamedTuple):
    """What the kernels read of `Activations`. An injury reaches them through the operator's weights."""

    time_ms: Array
    duration_ms: Array


@dataclass(frozen=True, eq=False)
class Windows:
    """All that a worker needs to compute any window from its number."""

    transfer: Transfer
    activations: Timing
    times_ms: Array
    # By window and cluster, the range of activations under way. It is empty where Vm is the same in all
    # of the cluster's inputs, for then it has no dipoles.
    beats: Array

    @property
    def dipoles(self) -> Array:
        return np.asarray(
            np.einsum("wc,c->w", self.beats[..., 0] < self.beats[..., 1], self.transfer.dipoles)
        )


def split_into_windows(transfer: Transfer, activations: Activations, times_ms: Array) -> Windows:
    """`times_ms` must rise."""
    times_ms = times_ms.astype(np.float32)
    uneven = np.zeros(len(transfer.dipoles), bool)
    if activations.injury:
        transfer, uneven = with_injury(transfer, activations.injury)
    began, risen, falling, ended = _cluster_moments(transfer, activations)
    beats = np.empty((len(times_ms), len(transfer.dipoles), 2), np.uint16)
    for start in range(0, len(times_ms), SPLIT_WINDOWS):
        times, own = times_ms[start : start + SPLIT_WINDOWS], beats[start : start + SPLIT_WINDOWS]
        first = _count_before(np.searchsorted(times, np.maximum.accumulate(ended)), len(times))
        stop = _count_before(np.searchsorted(times, began, side="right"), len(times))
        beat = np.minimum(first, len(began) - 1)
        all_risen = np.take_along_axis(risen, beat, axis=0) <= times[:, None]
        none_falling = times[:, None] <= np.take_along_axis(falling, beat, axis=0)
        own[..., 0], own[..., 1] = first, np.where(all_risen & none_falling & ~uneven, first, stop)
    return Windows(transfer, Timing(activations.time_ms, activations.duration_ms), times_ms, beats)


def _cluster_moments(transfer: Transfer, activations: Activations) -> Array:
    """By beat and cluster: when an input first fires, all have risen, one first falls, and all have ended."""
    inputs, starts = transfer.inputs.astype(np.intp), transfer.input_starts[:-1]
    moments = np.empty((4, len(activations.time_ms), len(starts)), activations.time_ms.dtype)
    for beat, (time_ms, duration_ms) in enumerate(zip(*activations[:2], strict=True)):
        start, duration = time_ms.take(inputs), duration_ms.take(inputs)
        moments[:, beat] = (
            np.minimum.reduceat(start, starts),
            np.maximum.reduceat(start, starts) + UPSTROKE_MS,
            np.minimum.reduceat(start + PLATEAU_SHARE * duration, starts),
            np.maximum.reduceat(np.where(np.isfinite(start), start + duration, 0), starts),
        )
    return moments


def _count_before(windows: Array, count: int) -> Array:
    """From the window of an event by beat and cluster, the events so far by window and cluster."""
    events = np.zeros((count + 1, windows.shape[1]), np.uint16)
    np.add.at(events, (windows, np.arange(windows.shape[1])), 1)
    return np.cumsum(events[:-1], axis=0, dtype=np.uint16)


def sample_windows() -> Windows:
    """The smallest problem with the array types of a real one, on which to compile the kernels."""
    starts, ones = np.array([0, 2], np.int64), np.ones((2, 2), np.float32)
    inputs, terms = np.arange(2, dtype=np.uint32), np.arange(2, dtype=np.int32)
    transfer = Transfer(starts[1:], starts, inputs, starts, terms, 2 * starts, ones.ravel(), ones)
    return split_into_windows(transfer, Activations(ones, ones), np.arange(2))


class Solver(Protocol):
    def potentials(self, window: int) -> Array:
        """mV at each node, up to a constant."""


@formula
def cell_voltage(start_ms: Array, duration_ms: Array, beat: int, cell: int, time_ms: float) -> float:
    return voltage(time_ms - start_ms[beat, cell], duration_ms[beat, cell])


@dataclass(frozen=True)
class CpuSolver:
    windows: Windows

    def potentials(self, window: int) -> Array:
        windows, transfer = self.windows, self.windows.transfer
        return cpu_kernel(_potentials, single=True, reorder=True)(
            windows.times_ms[window],
            windows.beats[window],
            *windows.activations,
            transfer.input_starts,
            transfer.inputs,
            transfer.row_starts,
            transfer.terms,
            transfer.weight_starts,
            transfer.weights,
            transfer.spread,
        )


def _potentials(
    time_ms: float,
    beats: Array,
    start_ms: Array,
    duration_ms: Array,
    input_starts: Array,
    inputs: Array,
    row_starts: Array,
    row_terms: Array,
    weight_starts: Array,
    weights: Array,
    spread: Array,
) -> Array:
    terms = np.zeros(spread.shape[0] + spread.shape[1], np.float32)
    for cluster in range(len(beats)):
        if beats[cluster, 0] >= beats[cluster, 1]:
            continue
        cells = inputs[input_starts[cluster] : input_starts[cluster + 1]]
        vm = np.zeros(len(cells), np.float32)
        for beat in range(beats[cluster, 0], beats[cluster, 1]):
            for i in range(len(cells)):
                vm[i] += cell_voltage(start_ms, duration_ms, beat, cells[i], time_ms)
        for row in range(row_starts[cluster + 1] - row_starts[cluster]):
            own, total = weights[weight_starts[cluster] + row * len(vm) :], 0.0
            for i in range(len(vm)):
                total += own[i] * vm[i]
            terms[row_terms[row_starts[cluster] + row]] += total
    potentials = terms[len(spread) :].copy()
    for term in range(len(spread)):
        strength = terms[term]
        if strength != 0:
            for node in range(len(potentials)):
                potentials[node] += strength * spread[term, node]
    return potentials
