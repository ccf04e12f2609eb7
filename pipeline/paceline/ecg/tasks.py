"""Windows as Dask tasks, each with the cost that its dipoles predict."""

import time
import uuid
import warnings
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import dask
from dask.sizeof import sizeof
from distributed import Future, as_completed, get_worker

import paceline
from paceline.ecg.potentials.windows import Solver, Windows, sample_windows
from paceline.ecg.potentials.windows_cpu import CpuSolver
from paceline.runtime.arrays import Array
from paceline.runtime.cluster import Cluster, DeviceChoice
from paceline.runtime.devices import Gpus, find_gpus, least_busy
from paceline.runtime.errors import GpuError
from paceline.runtime.survey import check_version
from paceline.scheduling import tasks
from paceline.scheduling.internals import GPU, gpus_of
from paceline.scheduling.tasks import Fusing

WINDOW_OVERHEAD_DIPOLES = 5000  # what a window without dipoles costs its worker
FUSED_WINDOWS = 16  # the least in a task of "auto": with fewer, much of its time goes on reading the operator

_on_gpus: weakref.WeakKeyDictionary[Windows, dict[int, Solver]] = weakref.WeakKeyDictionary()
_off_gpus: weakref.WeakSet[Windows] = weakref.WeakSet()  # those on which a GPU has failed
_in_this_process: weakref.WeakValueDictionary[str, Windows] = weakref.WeakValueDictionary()


@sizeof.register(Windows)  # type: ignore[untyped-decorator]
def _bytes_of(windows: Windows) -> int:
    """Dask does not look inside objects, and would count on moving this one in no time."""
    arrays = (*vars(windows.transfer).values(), *windows.activations, windows.times_ms, windows.beats)
    return sum(array.nbytes for array in arrays)


class Computed(NamedTuple):
    windows: range
    potentials: Array
    worker: str
    device: str
    seconds: float


def compute_windows(numbers: range, windows: Windows, needs_gpu: bool, version: str) -> Computed:
    """The task. It runs on a GPU when it is bound to one that works."""
    check_version(version)
    return _compute(numbers, windows, needs_gpu or tasks.current_device() == "gpu", needs_gpu)


def _compute(numbers: range, windows: Windows, try_gpu: bool, needs_gpu: bool) -> Computed:
    worker = get_worker()

    def timed(solver: Solver, device: str, clock: Callable[[], float]) -> Computed:
        start = clock()
        potentials = solver.potentials(numbers)
        return Computed(numbers, potentials, worker.address, device, clock() - start)

    gpus = find_gpus(gpus_of(worker)) if try_gpu and (needs_gpu or windows not in _off_gpus) else Gpus({})
    if needs_gpu and not gpus.names:
        raise GpuError(f"the GPU of {worker.address} does not work: {gpus.problem}")
    if gpus.names:
        try:
            with least_busy(gpus) as gpu:
                return timed(_solver_on(gpu, windows), "gpu", time.perf_counter)
        except GpuError as error:
            if needs_gpu:
                raise
            _off_gpus.add(windows)
            _on_gpus.pop(windows, None)
            worker.log_event("warn", f"going on without a GPU: {error}")  # which the client shows
    # A CPU task's time leaves out the moments when other threads had its core or the GIL.
    return timed(CpuSolver(windows), "cpu", time.thread_time)


def _solver_on(gpu: int, windows: Windows) -> Solver:
    from paceline.ecg.potentials.windows_gpu import GpuSolver

    solvers = _on_gpus.setdefault(windows, {})
    if gpu not in solvers:
        solvers[gpu] = GpuSolver(windows)
    return solvers[gpu]


def _warm_up(device: DeviceChoice) -> None:
    _compute(range(1), sample_windows(), try_gpu=False, needs_gpu=False)
    _upload(device, sample_windows())


def _upload(device: DeviceChoice, windows: Windows) -> None:
    """Before any window's task: its time would teach the scheduler that the GPU is slow."""
    if device != "cpu" and gpus_of(get_worker()):
        _compute(range(1), windows, try_gpu=True, needs_gpu=device == "gpu")


def _receive(windows: Windows | str) -> Windows:
    """A worker in the client's process needs only their name, which spares it a copy."""
    return _in_this_process[windows] if isinstance(windows, str) else windows


class WindowJobs:
    """Has the workers compile their kernels at once, while the client is still preparing the heart."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._client, workers = cluster, cluster.client, list(cluster.reports)
        self._needs_gpu = cluster.device == "gpu"
        self._annotations: dict[str, object] = {
            "policy": cluster.policy,
            "use_gpu": cluster.device != "cpu",
            "restartable": True,
        }
        if self._needs_gpu:  # on the workers whose GPU is known to work, for as long as any remains
            self._annotations |= {"resources": {GPU: 1}, "workers": workers, "allow_other_workers": True}
        self._warming = [self._submit_near(worker, _warm_up, cluster.device) for worker in workers]

    def _submit_near(self, worker: str, function: Callable[..., Any], *arguments: object) -> Future[Any]:
        # With a cost, as Dask alone leaves such a task parked for good if it once finds no worker at all.
        with dask.annotate(cost=0, use_gpu=False):
            future: Future[Any] = self._client.submit(
                function, *arguments, workers=[worker], allow_other_workers=True, pure=False
            )
        return future

    def share(self, windows: Windows) -> None:
        cluster, name = self._cluster, uuid.uuid4().hex
        self._windows = _in_this_process[name] = windows  # which lasts as long as this reference
        # As a task, not by scatter: the scheduler keeps it, so losing every worker loses nothing.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._shared = self._submit_near(
                next(iter(cluster.reports)), _receive, name if cluster.is_own else windows
            )
        self._costs = windows.dipoles + WINDOW_OVERHEAD_DIPOLES
        self._client.gather(self._warming)
        if error := self._shared.exception():  # waits, without fetching the result
            raise error
        with_gpus = [worker for worker, report in cluster.reports.items() if report.gpus.names]
        self._client.gather(
            [self._submit_near(each, _upload, cluster.device, self._shared) for each in with_gpus]
        )

    def compute(self, numbers: range, per_task: Fusing, advance: Callable[[int], None]) -> list[Computed]:
        """One job for these windows. The results come in their order."""
        with dask.annotate(**self._annotations):
            futures = tasks.map_batches(
                self._client,
                compute_windows,
                numbers,
                self._costs[numbers].tolist(),
                per_task,
                compute_windows.__name__,
                grain=FUSED_WINDOWS,
                windows=self._shared,
                needs_gpu=self._needs_gpu,
                version=paceline.__version__,
            )
        pending = as_completed(futures, loop=self._client.loop)
        results: list[Computed] = []
        for batch in pending.batches():
            gathered = self._client.gather(batch)
            results += gathered
            advance(sum(len(result.windows) for result in gathered))
            # Fewer, larger batches leave the scheduler more time, but the last must not be waited for.
            time.sleep(min(0.05, 2e-4 * pending.count()))
        return sorted(results, key=lambda result: result.windows.start)
