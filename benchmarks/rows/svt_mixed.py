"""The potentials of `svt` on a GPU worker and CPU workers together, against each kind alone and stock Dask.

The cluster is `dask-scheduler`, a `dask-worker --resources GPU=1` of one thread, and two CPU workers of four.
Sending the heart to the workers is not timed. With one task a window, the tasks' own times give each device's
rate by task size.
"""

import contextlib
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from distributed import SchedulerPlugin

from comparison import Agreement, Result, Timing, require_gpu
from contenders.our_ecg import rms_error, times_of
from paceline.ecg import load_case
from paceline.ecg.excitation.conduction import excite
from paceline.ecg.potentials.windows import split_into_windows
from paceline.ecg.subject import build_subject
from paceline.ecg.tasks import WindowJobs
from paceline.runtime.cluster import open_cluster

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from harness import real_cluster

WORKERS = [["--nthreads", "1", "--resources", "GPU=1"], ["--nthreads", "4"], ["--nthreads", "4"]]
WAYS = {"both": "auto", "GPU alone": "gpu", "CPUs alone": "cpu", "stock Dask": "auto"}
ROUNDS = 3  # after one that is not counted; the ways take turns, as the machine's speed drifts


def _clusters(stack):
    ours, stock = (
        stack.enter_context(
            real_cluster(stack.enter_context(tempfile.TemporaryDirectory()), WORKERS, preload)
        )[0]
        for preload in (True, False)
    )
    stock.register_plugin(SchedulerPlugin(), name="paceline")  # a run installs none where one has that name
    return {
        way: stack.enter_context(open_cluster(stock if way == "stock Dask" else ours, device))
        for way, device in WAYS.items()
    }


def _compare(work, jobs, windows, per_task, seconds_by_size):
    seconds, answers = defaultdict(list), {}
    for way in list(WAYS) * (1 + ROUNDS):
        start = time.perf_counter()
        results = jobs[way].compute(range(len(windows.dipoles)), per_task, lambda _: None)
        seconds[way].append(time.perf_counter() - start)
        answers[way] = np.vstack([result.potentials for result in results])
        if per_task == 1 and way.endswith("alone"):
            for result, dipoles in zip(results, windows.dipoles.tolist(), strict=True):
                seconds_by_size[dipoles.bit_length()][result.device].append((dipoles, result.seconds))
    ours, *others = (Timing(way, np.median(own[1:])) for way, own in seconds.items())
    error = max(rms_error(answer, answers["both"]) for answer in answers.values())
    work += f", GPU and CPU workers, `windows_per_task` {per_task}"
    return Result(work, ours, others, 1 / 1.05, Agreement("relative RMS", error, 1e-4))


def measure(quick):
    require_gpu()
    seconds_by_size = defaultdict(lambda: defaultdict(list))
    with contextlib.ExitStack() as stack:
        jobs = {way: WindowJobs(cluster) for way, cluster in _clusters(stack).items()}
        for spacing_mm, duration_ms in [(3, 150)] if quick else [(1.5, 2400), (0.75, 900)]:
            case = load_case("svt", spacing_mm=spacing_mm, duration_ms=duration_ms)
            subject = build_subject(case)
            windows = split_into_windows(subject.transfer, excite(subject.heart, case), times_of(case))
            for each in jobs.values():
                each.share(windows)
            for per_task in (1, "auto"):
                work = f"{case.windows} windows of `svt` at {spacing_mm} mm"
                yield _compare(work, jobs, windows, per_task, seconds_by_size)
    for bits, samples in sorted(seconds_by_size.items()):
        if bits >= 12:
            (dipoles, on_gpu), (_, on_cpu) = (np.median(samples[device], axis=0) for device in ("gpu", "cpu"))
            work = f"One window of {dipoles:,.0f} dipoles, GPU"
            yield Result(work, Timing("GPU", on_gpu), [Timing("a core", on_cpu)], amount=(dipoles, "dipoles"))
