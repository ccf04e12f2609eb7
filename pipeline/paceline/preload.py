"""`dask-scheduler --preload paceline.preload` installs the plugin."""

from distributed import Scheduler

from paceline.scheduling.plugin import CostScheduler


async def dask_setup(scheduler: Scheduler) -> None:
    await scheduler.register_scheduler_plugin(CostScheduler(), idempotent=True)
