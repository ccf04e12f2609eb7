"""`paceline ecg svt` as a whole process on two cores, against the time that it simulates; and its steps.

The first paper has three steps: excitation with the count of each window's dipoles, the potentials of those
dipoles, and saving. Here a dipole is never formed, as the gradient of Vm is part of the operator.
"""

import tempfile
from pathlib import Path

import paceline
from comparison import Agreement, Result, Timing, on_cores
from contenders.our_ecg import run_command

STEPS = {
    "anatomy, from the cache": ["anatomy"],
    "step 1, excitation and counting dipoles": ["excitation"],
    "step 2, potentials of the dipoles": ["sharing", "potentials"],
    "step 3, saving": ["saving"],
}


def run(store, duration_ms, windows_per_task):
    settings = ["--set", f"duration_ms={duration_ms}", "--set", f"windows_per_task={windows_per_task}"]
    seconds, _ = run_command("ecg", "svt", *settings, "--device", "cpu", "-o", store, "--overwrite")
    return seconds, paceline.open(store).attrs["step_seconds"]


def measure(quick):
    duration_ms = 300 if quick else paceline.ecg.load_case("svt").duration_ms
    with on_cores(2), tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "svt.zarr"
        run(store, duration_ms, "auto")  # fills the caches
        first = paceline.open(store).potential.values
        for per_task, name, target in [
            ("auto", '`windows_per_task = "auto"`', 1),
            (1, "one task a window", 1 / 3),
        ]:
            runs = sorted(
                (run(store, duration_ms, per_task) for _ in range(1 if quick else 3)), key=lambda run: run[0]
            )
            whole, seconds = runs[len(runs) // 2]
            difference = float(abs(paceline.open(store).potential.values - first).max())
            yield Result(
                f"`svt`, the whole command, {name}",
                Timing("paceline", whole),
                [Timing("real time", duration_ms / 1000)],
                target,
                Agreement("mV from the first run", difference, 0),
            )
            parts = {label: sum(seconds[step] for step in steps) for label, steps in STEPS.items()}
            parts["imports, cluster and picture"] = whole - sum(parts.values())
            for label, part in parts.items():
                yield Result(f"{part / whole:.0%} of that: {label}", Timing("paceline", part))
