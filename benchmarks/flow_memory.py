"""Resident memory of client, scheduler and workers during a run of 100,000 steps and 1,000 frames.

python benchmarks/flow_memory.py [TILES]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import paceline

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from harness import real_cluster, script


def main(tiles="2"):
    settings = [
        "scheme=central",
        "cells=[128, 128]",
        "end_time=100",
        "max_time_step=1e-3",
        "frames=1001",
        f"tiles=[1, {tiles}]",
    ]
    with (
        tempfile.TemporaryDirectory() as folder,
        real_cluster(folder, [["--nthreads", "1"]] * 2) as (client, workers),
    ):
        command = [script("paceline"), "flow", "--scheduler", client.scheduler.address]
        run = psutil.Popen(
            [*command, *(f"--set={setting}" for setting in settings)], cwd=folder, stdout=subprocess.DEVNULL
        )
        scheduler = client.run_on_scheduler(lambda: psutil.Process().pid)
        watched = {"client": run.pid, "scheduler": scheduler} | {
            f"worker {i}": worker.pid for i, worker in enumerate(workers)
        }
        samples = []
        while run.poll() is None:
            samples.append([psutil.Process(pid).memory_info().rss / 1e6 for pid in watched.values()])
            time.sleep(0.5)
        result = paceline.open(Path(folder) / "pulse.zarr")
        print(f"{int(result.step[-1]):,} steps, {result.sizes['time']:,} frames, {len(samples) / 2:.0f} s")
    for name, series in zip(watched, np.array(samples).T, strict=True):
        print(
            name,
            "MB, median of each fifth of the run:",
            [round(np.median(part)) for part in np.array_split(series, 5)],
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
