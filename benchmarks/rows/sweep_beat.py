"""One beat in a sweep, leads only, on one core.

It is the time of a whole call of `paceline.ecg.sweep`, over its runs: the cluster, the measurements and the
store are in it. The start-up is an earlier call of one run. The last run's leads are checked against
`simulate`.
"""

import tempfile
import time

import numpy as np

from comparison import Agreement, Result, Timing, on_cores
from contenders.our_sweep import VARY, sweep_beats
from paceline.ecg import load_case, simulate


def measure(quick):
    runs = 4 if quick else 256
    with on_cores(1), tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        sweep_beats(1, f"{folder}/first.zarr")
        ready = time.perf_counter()
        result = sweep_beats(runs, f"{folder}/sweep.zarr").load()
        ours = Timing("paceline", (time.perf_counter() - ready) / runs, ready - start)
    assert result.qrs_ms.notnull().all()  # a run that fails is quick
    last = result.isel(run=-1)
    case = load_case("sinus", duration_ms=750, **{key: last[key].item() for key in VARY})
    alone = simulate(case, device="cpu", progress=False).ecg.values
    error = np.linalg.norm(last.ecg.values - alone) / np.linalg.norm(alone)
    agreement = Agreement("RMS difference from all surfaces", float(error), 1e-4)
    yield Result(f"A beat of {runs}", ours, [Timing("budget", 0.1)], 1, agreement)
