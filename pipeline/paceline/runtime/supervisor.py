"""Watching a cluster's workers for the length of a run, so that the run never waits for ever."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

import dask
from dask.typing import Key
from dask.utils import format_time, parse_timedelta
from distributed import Client, Scheduler
from tornado.ioloop import PeriodicCallback

from paceline.runtime.connection import has_lost_scheduler
from paceline.scheduling import internals
from paceline.scheduling.plugin import ClientPlugin

GAVE_UP = "paceline-gave-up"  # the reason on a future that must not be tried again


def patience() -> tuple[float, float]:
    """Seconds: for a silent worker, and for any worker at all."""
    return (
        parse_timedelta(dask.config.get("paceline.silent-worker-timeout", "40s")),
        parse_timedelta(dask.config.get("paceline.no-workers-timeout", "10 minutes")),
    )


def no_workers_message(needs_gpu: bool) -> str:
    return f"the cluster has no worker{' with a GPU' * needs_gpu} left"


class _Supervisor(ClientPlugin):
    """It counts its own looks, not the time, which also passes while the scheduler is busy or suspended."""

    def __init__(self, client: str, needs_gpu: bool) -> None:
        super().__init__("supervisor", client)
        self._needs_gpu = needs_gpu
        self._silent_seconds, self._absent_seconds = patience()
        self._own: set[Key] = set()
        self._heard: dict[str, float] = {}
        self._silent: Counter[str] = Counter()
        self._absent = 0

    async def start(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._timer = PeriodicCallback(self._look, 1000)
        self._timer.start()

    async def close(self) -> None:
        self._timer.stop()

    def update_graph(self, scheduler: Scheduler, *, client: str, tasks: list[Key], **_: Any) -> None:
        if client == self._client:
            self._own.update(tasks)

    def transition(self, key: Key, start: str, finish: str, *_: Any, **__: Any) -> None:
        if finish == "forgotten":
            self._own.discard(key)

    async def _look(self) -> None:
        scheduler = self._scheduler
        if self.name not in scheduler.plugins:
            return await self.close()
        heard = internals.last_heard(scheduler)
        self._silent = Counter(
            {each: self._silent[each] + 1 for each in heard if heard[each] == self._heard.get(each)}
        )
        self._heard = heard
        for worker, seconds in self._silent.items():
            # Someone else's task may be holding the GIL, and is for Dask's own `worker-ttl` to judge.
            if seconds >= self._silent_seconds and internals.keys_on(scheduler, worker) <= self._own:
                scheduler.log_event(
                    "warn", f"worker {worker} has been silent for {seconds} s, and is given up"
                )
                await scheduler.remove_worker(worker, stimulus_id=GAVE_UP)

        usable = [
            each for each in internals.processors_of(scheduler) if each.device == "gpu" or not self._needs_gpu
        ]
        self._absent = 0 if usable else self._absent + 1
        message, limit = no_workers_message(self._needs_gpu), format_time(self._absent_seconds)
        if self._absent == 2:
            scheduler.log_event("warn", f"{message}: the run waits up to {limit} for one")
        if self._absent >= self._absent_seconds:
            internals.cancel(
                scheduler, self._own, self._client, GAVE_UP, f"{message}, and none came in {limit}"
            )
        return None


@contextlib.contextmanager
def supervised(client: Client, needs_gpu: bool) -> Iterator[None]:
    supervisor = _Supervisor(client.id, needs_gpu)
    client.register_plugin(supervisor)
    try:
        yield
    finally:
        if not has_lost_scheduler(client):
            with contextlib.suppress(OSError):
                client.unregister_scheduler_plugin(supervisor.name)
