"""Stop real `paceline` commands at seeded random times, run each again, and compare the bits.

python benchmarks/kills.py [KILLS [SEED]]        25 and 0 by default; then a full disk for each kind

It needs Linux. The disk is "filled" by a limit on the size of the command's files.
"""

import contextlib
import itertools
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import uuid
from pathlib import Path

import psutil
import xarray as xr
from zarr.errors import GroupNotFoundError

import paceline

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from harness import real_cluster, script, wait_until

COARSE = "--set spacing_mm=3 --set nodes={torso=150,epicardium=200,lv_endocardium=100,rv_endocardium=100}"
COMMANDS = {  # each saves several times
    "ecg": f"ecg {COARSE} --set duration_ms=9000 --set window_ms=1 --set windows_per_task=32",
    "sweep": f"sweep sinus {COARSE} --set duration_ms=500 --vary av_node.delay_ms=50:120 --samples 140",
    "flow": "flow --set cells=[96,96] --set frames=41 --set end_time=1.2 --set tiles=[1,2]",
}
KILLS = ["kill client", "kill scheduler", "Ctrl-C", "kill client of a cluster", "Ctrl-C on a cluster"]
NOT_PHYSICAL = ["task", "worker", "device", "task_seconds"]
PATIENCE_SECONDS = 60


def start(kind, folder, *options, mark=""):
    command = [script("paceline"), *COMMANDS[kind].split(), "--device", "cpu", "-o", "a.zarr", *options]
    return psutil.Popen(
        command,
        cwd=folder,
        env=os.environ | {"PACELINE_KILLS": mark},
        text=True,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.default_int_handler
        ),  # even in a background job
    )


def finish(kind, folder, *options):
    run = start(kind, folder, *options)
    errors = run.communicate()[1]
    assert (run.returncode, errors) == (0, ""), errors


def physical_bits(store):
    result = paceline.open(store).drop_vars(NOT_PHYSICAL, errors="ignore")
    return {
        name: values.tolist() if values.dtype.kind in "OT" else values.tobytes()
        for name, values in ((name, each.values) for name, each in result.variables.items())
    }


def survivors(mark):
    """Of the processes that a command started, orphans too, as they inherit its environment."""
    environments = {each.pid: each.info["environ"] or {} for each in psutil.process_iter(["environ"])}
    return [pid for pid, names in environments.items() if names.get("PACELINE_KILLS") == mark]


def trial(kind, fault, seconds, folder, old_store, expected):
    """A line on what happened, or None if the run ended before its time had come."""
    mark, options = uuid.uuid4().hex, ["--overwrite"] if old_store else []
    if old_store:
        shutil.copytree(old_store, folder / "a.zarr")
    with contextlib.ExitStack() as stack:

        def new_cluster():
            stack.close()
            logs = stack.enter_context(tempfile.TemporaryDirectory())
            return stack.enter_context(real_cluster(logs, [["--nthreads", "1"]] * 2))[0]

        client = new_cluster() if "scheduler" in fault or "cluster" in fault else None
        address = ["--scheduler", client.scheduler.address] if client else []
        run = start(kind, folder, *options, *address, mark=mark)
        stack.callback(lambda: run.poll() is None and run.kill())
        with contextlib.suppress(psutil.TimeoutExpired):
            run.wait(seconds)
            return None
        if fault == "kill scheduler":
            scheduler = psutil.Process(client.run_on_scheduler(os.getpid))
            client.close()
            scheduler.kill()
        elif fault == "full disk":
            run.rlimit(psutil.RLIMIT_FSIZE, (100, 100))
        else:
            run.send_signal(signal.SIGINT if "Ctrl-C" in fault else signal.SIGKILL)
        struck = time.monotonic()
        errors = run.communicate(timeout=PATIENCE_SECONDS)[1].strip()
        waited = time.monotonic() - struck
        if run.returncode == 0:
            return None
        assert not survivors(mark)
        assert fault.startswith(("kill client", "Ctrl-C")) or re.fullmatch("Error: .*", errors), errors

        draft = folder / "a.incomplete.zarr"
        with contextlib.suppress(GroupNotFoundError, FileNotFoundError):
            xr.open_zarr(draft)
            assert physical_bits(draft) == expected
        left = sorted(path.name for path in folder.iterdir())
        if fault == "kill scheduler":
            address = ["--scheduler", new_cluster().scheduler.address]
        elif client:
            wait_until(lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
        if old_store or "a.zarr" not in left:
            finish(kind, folder, *options, *address)
            assert sorted(path.name for path in folder.iterdir()) == ["a.png", "a.zarr"]
    assert physical_bits(folder / "a.zarr") == expected
    said = f"{len(errors.splitlines())} lines, {errors.splitlines()[-1][:90]!r}" if errors else "nothing"
    return f"ended in {waited:.1f} s with status {run.returncode} and {said}; left {left}; same bits"


def main(kills=25, seed=0):
    draw, failures = random.Random(seed), 0
    with tempfile.TemporaryDirectory() as scratch:
        folders = (Path(tempfile.mkdtemp(dir=scratch)) for _ in itertools.count())
        finish("flow", old := next(folders), "--set", "frames=3")
        expected, seconds = {}, {}
        for kind in COMMANDS:
            for _ in range(2):  # the first fills the caches
                began = time.monotonic()
                finish(kind, folder := next(folders))
            seconds[kind], expected[kind] = time.monotonic() - began, physical_bits(folder / "a.zarr")
        plan = itertools.islice(zip(itertools.cycle(COMMANDS), itertools.cycle(KILLS)), kills)
        for number, (kind, fault) in enumerate([*plan, *[(kind, "full disk") for kind in COMMANDS]], 1):
            old_store, line = old / "a.zarr" if number % 2 else None, None
            while line is None:
                moment, folder = draw.uniform(0.2, 0.9) * seconds[kind], next(folders)  # Python starts first
                try:
                    line = trial(kind, fault, moment, folder, old_store, expected[kind])
                except (AssertionError, subprocess.TimeoutExpired):
                    line, failures = f"FAILED\n{traceback.format_exc()}", failures + 1
                shutil.rmtree(folder)
            overwriting = " --overwrite" if old_store else ""
            print(f"{number:2} {kind}{overwriting}, {fault} at {moment:.1f} s: {line}", flush=True)
    return failures


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
