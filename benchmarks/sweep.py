"""Time and peak memory of `paceline sweep`, for single beats over conduction and tissue keys.

python benchmarks/sweep.py [RUNS ...]        1000 and 10000 by default
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import paceline

RANGES = {
    "av_node.delay_ms": "50:120",
    "bundles.left_anterior.delay_ms": "35:60",
    "atria.speed_m_s": "0.7:1.2",
    "ventricles.fibre_speed_m_s": "0.5:0.75",
    "ventricles.cross_speed_m_s": "0.17:0.3",
    "ventricles.purkinje_speed_m_s": "0.8:1.4",
    "ventricles.apd_ms": "330:420",
    "ventricles.endocardial_fibre_deg": "40:80",
}


def sweep(runs):
    """The whole command, from its start to its picture."""
    command = [
        sys.executable,
        "-m",
        "paceline",
        "sweep",
        "sinus",
        "--set=duration_ms=750",
        f"--samples={runs}",
    ]
    command += [f"--vary={key}={span}" for key, span in RANGES.items()]
    with tempfile.TemporaryDirectory() as folder:
        start, peak_bytes = time.perf_counter(), 0
        process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            peak_bytes = max(peak_bytes, process.memory_info().rss)
            time.sleep(0.05)
        seconds = time.perf_counter() - start
        if process.returncode:
            sys.exit(process.returncode)
        result = paceline.open(Path(folder) / "sinus.zarr")
        return (
            f"{runs:,} runs: {seconds:.1f} s, peak {peak_bytes / 1e6:,.0f} MB, "
            f"{float(result.task_seconds.mean()):.3f} s of a core a run, "
            f"{int(result.qrs_ms.isnull().sum())} without a QRS"
        )


if __name__ == "__main__":
    sweep(1)  # fills the caches of the subject and the kernels
    for runs in map(int, sys.argv[1:] or [1000, 10_000]):
        print(sweep(runs), flush=True)
