"""What an ECG run or a sweep needs of memory and disk, known from its case. docs/limits.md has measurements.

Sizes of memory count only the arrays that must exist at one moment, so they err on the low side.
"""

import functools
from collections import Counter
from collections.abc import Callable
from typing import Any

import msgspec

from paceline.ecg.anatomy.volume import ATRIA, VENTRICLES
from paceline.ecg.body import Body
from paceline.ecg.case import Case
from paceline.ecg.leads import LEADS
from paceline.ecg.sweeps.plan import Plan
from paceline.runtime import limits
from paceline.runtime.cluster import Cluster
from paceline.runtime.store import StorePath

BUILTIN_MUSCLE_MM3 = 340_000
LARGEST_MUSCLE_MM3 = 10 * BUILTIN_MUSCLE_MM3
CLUSTERS_PER_MM3 = 1e-3
LIBRARY_BYTES = 1e9  # what a run takes besides its arrays
MARGIN = 2.5  # a whole run's peak, or its store, may be so many times the least

Need = Callable[[Case, float], float]  # bytes, from a case and its heart's muscle in mm^3


def check_run(case: Case, store: StorePath | None) -> None:
    need = functools.partial(least_memory, keeps_result=store is None)
    _check_memory(case, need, ", or give a store" if store is None and case.outputs == "surfaces" else "")
    if store is not None:
        room = limits.room_for(store)
        muscle = _muscle_mm3(case, lambda muscle: MARGIN * least_stored(case, muscle) <= room)
        least = least_stored(case, muscle)
        remedy = functools.partial(_smaller, case, muscle, least_stored)
        limits.check_disk(store, room, least, MARGIN * least, lambda room: f"use {remedy(room)}")


def check_run_workers(case: Case, cluster: Cluster) -> None:
    """Each worker holds the whole heart. The run can go on while one of them is able to."""
    room = max(report.memory_bytes for report in cluster.reports.values())
    _check_memory(case, _held_by_a_worker, "", room, "on the largest worker's machine")


def check_sweep(plan: Plan, windows: int, store: StorePath | None) -> None:
    """`windows` is the length of its time axis."""
    run_bytes = 4 * windows * len(LEADS)

    def fewer(bytes_a_run: float) -> limits.Remedy:
        return lambda room: f"ask for up to {int(room / bytes_a_run):,} runs, or for shorter ones"

    _check_memory(plan.examples[0], _deriving)
    if store is None:  # twice while the jobs are joined
        needed, remedy = 2 * run_bytes * len(plan), fewer(2 * MARGIN * run_bytes)
        limits.check_memory("this sweep", needed, lambda room: f"give a store, or {remedy(room)}")
        return
    least = min(_least_signal_bytes(case) for case in plan.examples) * len(LEADS) * len(plan)
    limits.check_disk(store, limits.room_for(store), least, run_bytes * len(plan), fewer(run_bytes))


def check_sweep_workers(plan: Plan, cluster: Cluster) -> None:
    """Each thread holds a whole run. The sweep can go on while one machine can hold those of its threads."""
    memory, threads = {}, Counter[str]()
    for report in cluster.reports.values():
        memory[report.host] = report.memory_bytes
        threads[report.host] += report.threads
    host = max(memory, key=lambda host: memory[host] / threads[host])
    by_size = sorted(plan.examples, key=lambda case: _exciting(case, BUILTIN_MUSCLE_MM3))
    _check_memory(by_size[-1], _exciting, "", max(memory.values()), "on the largest worker's machine")
    at_once = min(threads[host], len(plan))
    _check_memory(
        by_size[0],
        lambda case, muscle: at_once * _exciting(case, muscle) / 2,  # their peaks need not coincide
        ", or use fewer threads",
        memory[host],
        f"for {at_once} runs at once on {host}",
    )


def least_memory(case: Case, muscle_mm3: float, keeps_result: bool) -> float:
    cells = muscle_mm3 / case.spacing_mm**3
    operator = cells * _weight_bytes(case) * (case.outputs == "surfaces")
    ranges = 4 * case.windows * muscle_mm3 * CLUSTERS_PER_MM3
    result = 2 * 4 * case.windows * _signals(case) * keeps_result  # twice while the jobs are joined
    # Activation times and durations, in ms for the workers and in s for the result.
    return max(_deriving(case, muscle_mm3), operator + 16 * cells * _beats(case) + ranges + result)


def least_stored(case: Case, muscle_mm3: float) -> float:
    """Half of what was measured. Cells that never fire take no room."""
    fired = 1.0 if _reaches_ventricles(case) else 0.1
    cell_bytes = 14 + 1.2 * fired * _beats(case) * (2 if case.heart_rate_bpm >= 60 else 1)
    return muscle_mm3 / case.spacing_mm**3 * cell_bytes + _least_signal_bytes(case) * _signals(case)


def _deriving(case: Case, muscle_mm3: float) -> float:
    """The dense matrices of the conductor; and then the operator, twice while its blocks are joined."""
    nodes = _nodes(case)
    matrices = 48 * nodes**2 if case.outputs == "surfaces" else 32 * (nodes - case.nodes.epicardium) ** 2
    return max(matrices, muscle_mm3 / case.spacing_mm**3 * (2 * _weight_bytes(case) + 200))


def _held_by_a_worker(case: Case, muscle_mm3: float) -> float:
    operator = _weight_bytes(case) * (case.outputs == "surfaces")
    return muscle_mm3 / case.spacing_mm**3 * (operator + 8 * _beats(case))


def _exciting(case: Case, muscle_mm3: float) -> float:
    return muscle_mm3 / case.spacing_mm**3 * (100 + 8 * _beats(case))


def _weight_bytes(case: Case) -> float:
    """Of a cell in the operator: for its cluster's modes, and for the nodes near it."""
    density = (_nodes(case) - case.nodes.torso) / 1587
    return float(130 + 430 * min(density, density**0.5))


def _nodes(case: Case) -> int:
    nodes = case.nodes
    return nodes.torso + nodes.epicardium + nodes.lv_endocardium + nodes.rv_endocardium


def _signals(case: Case) -> int:
    vest = case.vest.rows * case.vest.columns if case.vest else 0
    return len(LEADS) + vest + _nodes(case) * (case.outputs == "surfaces")


def _beats(case: Case) -> float:
    """Of the sinus node. One that finds the atria refractory is lost."""
    cycle_ms = 60_000 / case.heart_rate_bpm
    cycle_ms += case.atria.apd_ms * (cycle_ms <= case.atria.apd_ms)
    return max(case.duration_ms - case.sinus_node.first_beat_ms, 0) / cycle_ms


def _reaches_ventricles(case: Case) -> bool:
    forward = ("both", "antegrade")
    return case.av_node.conducts in forward and any(
        each.conducts in forward for each in case.bundles.values()
    )


def _least_signal_bytes(case: Case) -> float:
    """Half of what was measured. Between beats, a signal is zero and takes no room."""
    active_ms = _beats(case) * (case.atria.apd_ms + case.ventricles.apd_ms * _reaches_ventricles(case))
    return 4 * case.windows * min(active_ms / case.duration_ms, 0.7) * 0.4


def _muscle_mm3(case: Case, fits: Callable[[float], bool]) -> float:
    """A user's heart is read only if its size could matter."""
    if case.anatomy is None:
        return BUILTIN_MUSCLE_MM3
    if fits(LARGEST_MUSCLE_MM3):
        return LARGEST_MUSCLE_MM3
    return int(Body(case).anatomy.heart.mask(*VENTRICLES, *ATRIA).sum())


def _check_memory(
    case: Case, need: Need, other: str = "", room: float | None = None, place: str = limits.HERE
) -> None:
    room = room or limits.MEMORY_LIMIT
    muscle = _muscle_mm3(case, lambda muscle: MARGIN * need(case, muscle) <= room)

    def remedy(room: float) -> str:
        return f"it would fit with {_smaller(case, muscle, need, room - LIBRARY_BYTES)}{other}"

    least = need(case, muscle)
    limits.check_memory("this case", least, remedy, room, place, most_bytes=MARGIN * least)


def _smaller(case: Case, muscle_mm3: float, need: Need, room_bytes: float) -> str:
    """Settings that fit with a margin, found by taking the step that saves most until they do."""
    changes: dict[str, Any] = {}
    while MARGIN * (size := need(case, muscle_mm3)) > room_bytes:
        counts = msgspec.structs.asdict(case.nodes)
        most = max(max(counts.values()) * 3 // 4, 50)
        nodes = type(case.nodes)(**{name: min(count, most) for name, count in counts.items()})
        duration_ms, spacing_mm = max(case.duration_ms // 2, 1), min(round(1.25 * case.spacing_mm, 1), 3)
        steps: dict[str, dict[str, Any]] = {
            f"duration_ms = {duration_ms:g}": {"duration_ms": duration_ms},
            f"spacing_mm = {spacing_mm:g}": {"spacing_mm": spacing_mm},
            f"up to {most} nodes a surface": {"nodes": nodes},
        }
        tried = {text: msgspec.structs.replace(case, **step) for text, step in steps.items()}
        best = min(tried, key=lambda text: need(tried[text], muscle_mm3))
        if need(case := tried[best], muscle_mm3) >= size:
            return "a larger machine"
        changes |= dict.fromkeys(steps[best], best)
    return " and ".join(changes.values())
