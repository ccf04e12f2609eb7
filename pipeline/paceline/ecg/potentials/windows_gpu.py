"""The loops of `windows` for a GPU. Sums run in a fixed order, so a window always gives the same bits."""

from typing import Any

import cupy
import numpy as np
from cupyx import jit

from paceline.ecg.potentials.windows import Windows, cell_voltage
from paceline.runtime.arrays import Array
from paceline.runtime.kernels import formula, gpu_kernel

THREADS = 128
_ZERO: Any = np.float32(0)  # a plain 0.0 would make a sum double


class GpuSolver:
    """Keeps the whole heart on the current GPU: a window sends a number there, and gets potentials back."""

    def __init__(self, windows: Windows) -> None:
        transfer = windows.transfer
        clusters, sizes = np.arange(len(transfer.dipoles), dtype=np.int32), np.diff(transfer.input_starts)
        self._shared, self._nodes = transfer.spread.shape
        # One block sums the rows of one term, so list the rows by term.
        cluster = np.repeat(clusters, np.diff(transfer.row_starts))
        starts = (
            transfer.weight_starts[cluster]
            + (np.arange(len(cluster)) - transfer.row_starts[cluster]) * sizes[cluster]
        )
        order = np.argsort(transfer.terms, kind="stable")
        term_starts = np.searchsorted(transfer.terms[order], np.arange(self._shared + self._nodes + 1))

        def upload(*arrays: Array) -> list[Array]:
            return [cupy.asarray(array, order="C") for array in arrays]

        self._beats, self._spread = upload(windows.beats, transfer.spread.T)
        self._cells = upload(
            windows.times_ms, *windows.activations, transfer.inputs, np.repeat(clusters, sizes)
        )
        self._rows = upload(
            term_starts, cluster[order], starts[order], transfer.input_starts, transfer.weights
        )
        self._inputs = len(transfer.inputs)

    def potentials(self, window: int) -> Array:
        vm = cupy.empty(self._inputs, np.float32)
        terms = cupy.empty(self._shared + self._nodes, np.float32)
        potentials = cupy.empty(self._nodes, np.float32)
        beats = (np.int32(window), self._beats)
        gpu_kernel(_voltages)[-(-len(vm) // THREADS), THREADS](vm, *beats, *self._cells)
        gpu_kernel(_terms)[len(terms), THREADS](terms, vm, *beats, *self._rows)
        gpu_kernel(_spread)[self._nodes, THREADS](potentials, terms, self._spread, np.int32(self._shared))
        return np.asarray(potentials.get())


def _voltages(
    vm: Array,
    window: int,
    beats: Array,
    times_ms: Array,
    start_ms: Array,
    duration_ms: Array,
    inputs: Array,
    clusters: Array,
) -> None:
    i = jit.blockIdx.x * THREADS + jit.threadIdx.x
    if i < len(vm):
        total = _ZERO
        for beat in range(np.int32(beats[window, clusters[i], 0]), np.int32(beats[window, clusters[i], 1])):
            total += cell_voltage(start_ms, duration_ms, beat, inputs[i], times_ms[window])
        vm[i] = total


def _terms(
    terms: Array,
    vm: Array,
    window: int,
    beats: Array,
    term_starts: Array,
    row_clusters: Array,
    row_weights: Array,
    input_starts: Array,
    weights: Array,
) -> None:
    term, total = jit.blockIdx.x, _ZERO
    for row in range(term_starts[term], term_starts[term + 1]):
        cluster = row_clusters[row]
        if beats[window, cluster, 0] < beats[window, cluster, 1]:
            first, own = input_starts[cluster], row_weights[row]
            for i in range(np.int32(jit.threadIdx.x), np.int32(input_starts[cluster + 1] - first), THREADS):
                total += weights[own + i] * vm[first + i]
    total = _block_sum(total)
    if jit.threadIdx.x == 0:
        terms[term] = total


def _spread(potentials: Array, terms: Array, spread: Array, shared: int) -> None:
    node, total = np.int32(jit.blockIdx.x), _ZERO
    for term in range(np.int32(jit.threadIdx.x), shared, THREADS):
        total += terms[term] * spread[node, term]
    total = _block_sum(total)
    if jit.threadIdx.x == 0:
        potentials[node] = total + terms[shared + node]


@formula
def _block_sum(value: float) -> float:
    """In thread 0, the sum of all threads' values."""
    partial = jit.shared_memory(np.float32, THREADS)
    thread, half = np.int32(jit.threadIdx.x), THREADS // 2
    partial[thread] = value
    while half > 0:
        jit.syncthreads()
        if thread < half:
            value += partial[thread + half]
            partial[thread] = value
        half //= 2
    return value
