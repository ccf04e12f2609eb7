"""A run's schedule, as variables of its result."""

import xarray as xr

from paceline.runtime.errors import InputError
from paceline.runtime.store import variable
from paceline.scheduling.report import Run, Schedule
from paceline.scheduling.work import Processor

KEPT_TASKS = 10_000  # the first of a run; a long flow has millions

_UNITS_AND_NAMES = {
    "function": ("1", "function of the task"),
    "cost": ("1", "cost of the task"),
    "worker": ("1", "worker of the task"),
    "device": ("1", "device that the task was bound to"),
    "start": ("s", "start of the task, after that of the first"),
    "stop": ("s", "end of the task, after the start of the first"),
    "predicted": ("s", "time predicted for the task"),
}


def schedule_variables(schedule: Schedule) -> xr.Dataset:
    if not schedule.runs:  # a run that was resumed after its last task
        return xr.Dataset()
    origin = min(run.start for run in schedule.runs)
    runs = [run._replace(start=run.start - origin, stop=run.stop - origin) for run in schedule.runs]
    variables = {
        f"schedule_{name}": variable("scheduled", values, *_UNITS_AND_NAMES[name])
        for name, values in zip(Run._fields, zip(*runs, strict=True), strict=True)
    }
    workers, devices, _ = zip(*schedule.rows(), strict=True)
    variables["processor_worker"] = variable("processor", workers, "1", "worker of the processor")
    variables["processor_device"] = variable("processor", devices, "1", "device of the processor")
    return xr.Dataset(variables)


def schedule_of(result: xr.Dataset) -> Schedule:
    if "scheduled" not in result.sizes:
        raise InputError(
            "this store holds no schedule, as the command that finished it had no task left to run"
        )
    columns = (result[f"schedule_{name}"].values.tolist() for name in Run._fields)
    kinds = zip(result.processor_worker.values.tolist(), result.processor_device.values.tolist(), strict=True)
    return Schedule(
        [Run(*row) for row in zip(*columns, strict=True)],
        [Processor(worker, device, number) for number, (worker, device) in enumerate(kinds)],
    )
