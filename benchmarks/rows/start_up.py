"""`paceline --help`, and a first `paceline ecg` on two cores, against their budgets.

The first run finds no derived anatomy, no compiled kernel, no list of fonts and no bytecode of any library.
"""

import statistics
import tempfile
from pathlib import Path

from comparison import Result, Timing, on_cores
from contenders.our_ecg import run_command

CACHES = ("PACELINE_CACHE_DIR", "NUMBA_CACHE_DIR", "MPLCONFIGDIR", "PYTHONPYCACHEPREFIX")


def measure(quick):
    with on_cores(2), tempfile.TemporaryDirectory() as folder:
        seconds = statistics.median(run_command("--help")[0] for _ in range(5))
        yield Result("`paceline --help`", Timing("paceline", seconds), [Timing("budget", 0.2)], 1)
        cold = {} if quick else {name: str(Path(folder) / name) for name in CACHES}
        seconds, _ = run_command("ecg", "--device", "cpu", "-o", Path(folder) / "sinus.zarr", **cold)
        yield Result(
            "`paceline ecg` with cold caches", Timing("paceline", seconds), [Timing("budget", 60)], 1
        )
