"""Refusing a run that cannot fit or cannot end, before any work."""

import math

import numpy as np
from distributed.system import MEMORY_LIMIT

from paceline.flow.case import Case
from paceline.flow.clock import COURANT
from paceline.flow.schemes.stepper import SCHEMES, Physics
from paceline.flow.tiles import from_frame
from paceline.runtime.arrays import Array
from paceline.runtime.cluster import Cluster
from paceline.runtime.errors import InputError

CLIENT_ARRAYS = 32  # two checkpoints, a frame on its way and one being written
MOST_STEPS = 10**8


def _check_fits(case: Case, arrays: int, room_bytes: float, place: str, remedy: str = "") -> None:
    cell_bytes = arrays * np.dtype(case.precision).itemsize
    cells = (case.cells[0] + 4) * (case.cells[1] + 4)
    if cells * cell_bytes > room_bytes:
        side = math.isqrt(int(room_bytes / cell_bytes))
        raise InputError(
            f"cells = {list(case.cells)} needs {cells * cell_bytes / 1e9:,.1f} GB of memory {place}, "
            f"which has {room_bytes / 1e9:,.1f} GB: about {side} x {side} cells would fit{remedy}"
        )


def check_client_memory(case: Case, keeps_frames: bool) -> None:
    _check_fits(case, CLIENT_ARRAYS, MEMORY_LIMIT, "on this machine")
    if keeps_frames:  # each frame's five fields, twice while they are joined
        _check_fits(
            case, CLIENT_ARRAYS + 10 * case.frames, MEMORY_LIMIT, "on this machine", ", or give a store"
        )


def check_cluster_memory(case: Case, cluster: Cluster) -> None:
    arrays, reports = SCHEMES[case.scheme].ARRAYS, cluster.reports.values()
    if on_gpus := sum(report.gpus.memory_bytes for report in reports):
        _check_fits(case, arrays, on_gpus, "on the cluster's GPUs")
    else:  # workers on one machine share its memory
        _check_fits(
            case,
            arrays,
            sum({report.host: report.memory_bytes for report in reports}.values()),
            "on the cluster",
        )


def check_steps(case: Case, frame: Array) -> None:
    with np.errstate(all="ignore"):
        tile = from_frame(frame, Physics.of(case))
    rate = tile.peak_rate
    if math.isinf(rate) or not np.isfinite(tile.state).all():
        raise InputError(
            f"the initial fields overflow {case.precision}: choose units that keep them nearer to 1"
        )
    steps = case.end_time * max(rate / COURANT, 1 / (case.max_time_step or math.inf))
    if steps > MOST_STEPS:
        remedy = "shorten end_time, use fewer cells, or raise max_time_step if it is set"
        if case.scheme == "central":
            remedy = (
                f'the less viscosity, the more `central` needs; use scheme = "finite-volume", or {remedy}'
            )
        raise InputError(
            f"this case needs about {steps:.1e} time steps, and the limit is {MOST_STEPS:.0e}: {remedy}"
        )
