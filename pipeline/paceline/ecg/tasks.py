"""Windows as Dask tasks, each with the cost that its dipoles predict."""

import contextlib
import time
import warnings
import weakref
from collections.abc import Callable
from typing import NamedTuple

import dask
import numpy as np
from distributed import as_completed, get_worker

from paceline.ecg.potentials.windows import CpuSolver, Solver, Windows, sample_windows
from paceline.runtime.arrays import Array
from paceline.runtime.cluster import Cluster
from paceline.runtime.devices import Gpus, find_gpus, least_busy
from paceline.runtime.errors import RunError
from paceline.scheduling import tasks
from paceline.scheduling.internals import GPU, gpus_of
from paceline.scheduling.tasks import Fusing

WINDOW_OVERHEAD_DIPOLES = 5000  # what a window without dipoles costs its worker

_on_gpus: weakref.WeakKeyDictionary[Windows, dict[int, Solver]] = weakref.WeakKeyDictionary()


class Computed(NamedTuple):
    windows: range
    potentials: Array
    worker: str
    device: str
    seconds: float


def compute_windows(numbers: range, windows: Windows, needs_gpu: bool) -> Computed:
    """The task. It runs on a GPU when it is bound to one that works."""
    worker = get_worker()
    gpus = find_gpus(gpus_of(worker)) if needs_gpu or tasks.current_device() == "gpu" else Gpus({})
    if needs_gpu and not gpus.names:
        raise RunError(f"the GPU of {worker.address} does not work: {gpus.problem}")
    with least_busy(gpus) if gpus.names else contextlib.nullcontext() as gpu:
        solver = CpuSolver(windows) if gpu is None else _solver_on(gpu, windows)
        # A CPU task's time leaves out the moments when other threads had its core or the GIL.
        clock = time.thread_time if gpu is None else time.perf_counter
        start = clock()
        potentials = [solver.potentials(number) for number in numbers]
        seconds = clock() - start
    return Computed(numbers, np.array(potentials), worker.address, "cpu" if gpu is None else "gpu", seconds)


def _solver_on(gpu: int, windows: Windows) -> Solver:
    from paceline.ecg.potentials.windows_gpu import GpuSolver

    solvers = _on_gpus.setdefault(windows, {})
    if gpu not in solvers:
        solvers[gpu] = GpuSolver(windows)
    return solvers[gpu]


def _warm_up(use_gpu: bool) -> None:
    declared = gpus_of(get_worker())
    for on_gpu in {False, use_gpu and declared > 0 and bool(find_gpus(declared).names)}:
        compute_windows(range(1), sample_windows(), on_gpu)


def _identity(windows: Windows) -> Windows:
    return windows


class WindowJobs:
    """Has the workers compile their kernels at once, while the client is still preparing the heart."""

    def __init__(self, cluster: Cluster) -> None:
        self._client, workers, use_gpu = cluster.client, list(cluster.reports), cluster.device != "cpu"
        self._first_worker, self._needs_gpu = workers[:1], cluster.device == "gpu"
        self._annotations: dict[str, object] = {
            "policy": cluster.policy,
            "use_gpu": use_gpu,
            "restartable": True,
        }
        if self._needs_gpu:  # on the workers whose GPU is known to work, for as long as any remains
            self._annotations |= {"resources": {GPU: 1}, "workers": workers, "allow_other_workers": True}
        self._warming = [
            self._client.submit(_warm_up, use_gpu, workers=[worker], allow_other_workers=True, pure=False)
            for worker in workers
        ]

    def share(self, windows: Windows) -> None:
        # As a task, not by scatter: the scheduler keeps it, so losing every worker loses nothing.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._windows = self._client.submit(
                _identity, windows, workers=self._first_worker, allow_other_workers=True, pure=False
            )
        self._dipoles = windows.dipoles
        self._client.gather(self._warming)
        if error := self._windows.exception():  # waits, without fetching the result
            raise error

    def compute(self, numbers: range, per_task: Fusing, advance: Callable[[int], None]) -> list[Computed]:
        """One job for these windows. The results come in their order."""
        costs = self._dipoles[numbers.start : numbers.stop] + WINDOW_OVERHEAD_DIPOLES
        with dask.annotate(**self._annotations):
            futures = tasks.map_batches(
                self._client,
                compute_windows,
                numbers,
                costs.tolist(),
                per_task,
                compute_windows.__name__,
                windows=self._windows,
                needs_gpu=self._needs_gpu,
            )
        pending = as_completed(futures, loop=self._client.loop)
        results: list[Computed] = []
        for batch in pending.batches():
            gathered = self._client.gather(batch)
            results += gathered
            advance(sum(len(result.windows) for result in gathered))
            if not pending.is_empty():
                time.sleep(0.05)  # fewer, larger batches leave the scheduler more time
        return sorted(results, key=lambda result: result.windows.start)
