"""From a case to its frames: lazily on the cluster, or gathered into a result."""

import hashlib
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import xarray as xr
from distributed import Client

from paceline.flow import limits
from paceline.flow.case import Case, CaseSource, load_case
from paceline.flow.clock import BlowUpError
from paceline.flow.dataset import fixed_variables, frame_from, frame_variables
from paceline.flow.initial import initial_frame
from paceline.flow.tasks import TiledRun
from paceline.flow.tiling import check_tiles
from paceline.runtime.arrays import Array
from paceline.runtime.cache import fingerprint
from paceline.runtime.cases import as_json
from paceline.runtime.cluster import DeviceChoice, open_cluster
from paceline.runtime.progress import Steps
from paceline.runtime.schedules import KEPT_TASKS, schedule_variables
from paceline.runtime.store import StorePath, open_sink
from paceline.scheduling.policies import DEFAULT_POLICY
from paceline.scheduling.recording import record


def layers(
    case: CaseSource = "pulse",
    *,
    device: DeviceChoice = "auto",
    client: Client | None = None,
    policy: str = DEFAULT_POLICY,
) -> Iterator[xr.Dataset]:
    """Each frame as a Dataset of dask arrays, whose chunks lie on the workers: CuPy arrays on GPUs.

    With no `client` and no current one, it starts a cluster that stays as Dask's current one, so that the
    layers can be computed during the loop and after it.
    """
    case = load_case(case)
    frame = _checked_start(case, keeps_frames=False)
    with open_cluster(client, device, policy, lasting=True) as cluster:
        limits.check_cluster_memory(case, cluster)
        run = TiledRun(case, cluster, frame)
    fixed = fixed_variables(case)
    return (
        fixed.isel(time=number).assign(frame_variables(case, run.layer(), steps))
        for number, steps in enumerate(
            itertools.chain([0], _frames(run, fixed.time.values, 0, lambda _: None))
        )
    )


def simulate(
    case: CaseSource = "pulse",
    *,
    store: StorePath | None = None,
    device: DeviceChoice = "auto",
    client: Client | None = None,
    policy: str = DEFAULT_POLICY,
    overwrite: bool = False,
    progress: bool = True,
) -> xr.Dataset:
    """Simulate a built-in case, a TOML file or a `Case`. Without a `store`, the result stays in memory.

    It runs on `client`, else on the current Dask client, else on a cluster of its own.
    """
    case = load_case(case)
    frame = _checked_start(case, keeps_frames=store is None)
    fixed, timer = fixed_variables(case), Steps(progress)
    identity = fingerprint(as_json(case), hashlib.sha256(frame.data).digest())
    with open_sink(store, identity, overwrite) as sink, open_cluster(client, device, policy) as cluster:

        def save(fetch: Callable[[], Array], steps: int) -> None:
            sink.write(frame_variables(case, fetch(), steps).expand_dims("time"))

        limits.check_cluster_memory(case, cluster)
        with timer.step("starting"):
            if written := sink.begin(fixed):
                last = sink.written().isel(time=-1)
                frame, first_step = frame_from(case, last), int(last.step)
            else:
                first_step = 0
                save(frame.view, first_step)
            run, times = TiledRun(case, cluster, frame), fixed.time.values[max(written - 1, 0) :]
        del frame
        steps = first_step
        try:
            with (
                record(cluster.client, KEPT_TASKS) as schedule,
                ThreadPoolExecutor(1) as writer,
                timer.step("stepping", case.end_time, times[0]) as report,
            ):
                saving = writer.submit(lambda: None)
                for steps in _frames(run, times, first_step, report):
                    saving.result()  # one frame is written while the next is computed, and no more wait
                    saving = writer.submit(save, run.download(), steps)
            with timer.step("saving"):
                saving.result()
        except BlowUpError as error:
            error.frames = sink.written()
            error.args = (f"{error}. {sink.abandon()}",)
            raise
        tiling = run.tiling
        return sink.finish(
            {
                "policy": policy,
                "step_seconds": dict(timer.seconds),
                "steps_timed": steps - first_step,
                "device": run.device,
                "tile_heights": list(tiling.sizes[0]),
                "tile_widths": list(tiling.sizes[1]),
                "tile_workers": [seat.worker for seat in tiling.seats.values()],
            },
            schedule_variables(schedule),
        )


def _checked_start(case: Case, keeps_frames: bool) -> Array:
    limits.check_client_memory(case, keeps_frames)
    check_tiles(case)
    frame = initial_frame(case)
    limits.check_steps(case, frame)
    return frame


def _frames(run: TiledRun, times: Array, steps: int, report: Callable[[float], None]) -> Iterator[int]:
    """Move `run` from the first of `times` to each later one, and yield the steps taken so far."""
    for time, frame_time in itertools.pairwise(times.tolist()):
        steps = run.advance(time, frame_time, steps, report)
        yield steps
