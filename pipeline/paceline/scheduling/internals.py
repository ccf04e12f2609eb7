"""Every use of Dask's internals, which has no public way to place a task.

A held task is restricted to a worker that does not exist, so that it parks in the state `no-worker`.
Binding lifts that for a moment. As the restriction is back at once, a task that is retried, or whose
worker or result is lost, parks again by itself.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dask.task_spec import Task
from dask.typing import Key
from distributed import Scheduler, Worker, get_worker

from paceline.scheduling.policy import Processor

NOWHERE = "held-by-paceline"
GPU = "GPU"


@dataclass(frozen=True)
class Limits:
    """A task's own `workers` and `resources`."""

    workers: frozenset[str]
    hosts: frozenset[str]
    resources: frozenset[tuple[str, float]]
    loose: bool  # `allow_other_workers`: the named ones are used for as long as any of them is there


class Steering:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._order = itertools.count()

    def processors(self) -> list[Processor]:
        """Of the workers that take tasks now. A GPU is driven by one of its worker's threads."""
        found = []
        for worker in sorted(self._scheduler.running, key=lambda worker: worker.address):
            gpus = min(int(worker.resources.get(GPU, 0)), worker.nthreads)
            found += [
                Processor(worker.address, "gpu" if i < gpus else "cpu", i) for i in range(worker.nthreads)
            ]
        return found

    def allowed(self, limits: Limits, processors: list[Processor]) -> list[Processor]:
        workers = self._scheduler.workers
        hosts = {self._scheduler.coerce_hostname(host) for host in limits.hosts}
        named = {
            address
            for address, worker in workers.items()
            if address in limits.workers or worker.host in hosts
        }
        anywhere = not named and (limits.loose or not (limits.workers or hosts))
        return [
            processor
            for processor in processors
            if (anywhere or processor.worker in named)
            and (processor.device == "gpu" or not dict(limits.resources).get(GPU))
            and all(
                workers[processor.worker].resources.get(name, 0) >= amount
                for name, amount in limits.resources
            )
        ]

    def is_new(self, key: Key) -> bool:
        task = self._scheduler.tasks[key]
        return task.state == "released" and task.run_spec is not None and not task.actor

    def hold(self, key: Key) -> Limits:
        task = self._scheduler.tasks[key]
        limits = Limits(
            frozenset(task.worker_restrictions or ()),
            frozenset(task.host_restrictions or ()),
            frozenset((task.resource_restrictions or {}).items()),
            bool(task.loose_restrictions),
        )
        task.worker_restrictions, task.host_restrictions, task.loose_restrictions = {NOWHERE}, None, False
        return limits

    def bind(self, key: Key, processor: Processor, claim_gpu: bool) -> None:
        task = self._scheduler.tasks[key]
        assert task.priority is not None
        # A worker runs tasks in the order of binding, but never lets CPU tasks take a GPU's thread.
        task.priority = (*task.priority[:2], processor.device != "gpu", next(self._order))
        task.worker_restrictions = {processor.worker}
        if claim_gpu:
            task.resource_restrictions = {GPU: 1, **(task.resource_restrictions or {})}
        self._scheduler.transitions({key: "processing"}, "paceline-bind")
        task.worker_restrictions = {NOWHERE}

    def drop_claim(self, key: Key, limits: Limits) -> None:
        """Only once the task has left its worker, or the scheduler's count of GPUs in use would be wrong."""
        self._scheduler.tasks[key].resource_restrictions = dict(limits.resources) or None

    def fail(self, key: Key, message: str) -> None:
        self._scheduler.tasks[key].run_spec = Task(key, _raise, ValueError(message))

    def soon(self, function: Callable[[], None]) -> None:
        self._scheduler.loop.add_callback(function)


def _raise(error: Exception) -> None:
    raise error


def compute_seconds(details: dict[str, Any]) -> float:
    """From the arguments of a task's transition to `memory`."""
    spans = details.get("startstops") or ()
    return float(sum(span["stop"] - span["start"] for span in spans if span["action"] == "compute"))


def gpus_of(worker: Worker) -> int:
    return int(worker.state.total_resources.get(GPU, 0))


def task_claims_gpu() -> bool:
    try:
        worker = get_worker()
        task = worker.state.tasks[worker.get_current_task()]
    except (ValueError, KeyError):  # not inside a task
        return False
    return bool((task.resource_restrictions or {}).get(GPU))
