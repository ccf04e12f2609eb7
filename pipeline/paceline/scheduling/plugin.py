"""The scheduler plugin: it holds tasks that have a cost, and binds each where its job's policy says."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple, cast

from dask.typing import Key
from dask.utils import key_split
from distributed import Scheduler, SchedulerPlugin

from paceline.scheduling.internals import Limits, Steering, compute_seconds
from paceline.scheduling.policies import DEFAULT_POLICY, POLICIES
from paceline.scheduling.policy import Policy, Processor

# A processor is handed this much work in advance, so that it never waits for the scheduler.
QUEUE_SECONDS = 0.03
QUEUE_TASKS = 16


class _Terms(NamedTuple):
    """Tasks with the same terms form one job for as long as any of them waits or runs."""

    client: str
    function: str
    policy: str
    use_gpu: bool
    limits: Limits


@dataclass
class _Job:
    policy: Policy
    processors: list[Processor] = field(default_factory=list)
    waiting: set[Key] = field(default_factory=set)
    running: int = 0


@dataclass
class _Task:
    terms: _Terms
    cost: float
    processor: Processor | None = None


class CostScheduler(SchedulerPlugin):
    """Places tasks annotated with `cost` so that their job ends early. Other tasks are left to Dask.

    `rates` gives the cost per second of "gpu" and "cpu" processors, which is otherwise measured.
    """

    name = "paceline"
    idempotent = True

    def __init__(self, policy: str = DEFAULT_POLICY, rates: Mapping[str, float] | None = None) -> None:
        if policy not in POLICIES:
            raise ValueError(f"unknown policy {policy!r}: choose from {', '.join(POLICIES)}")
        if any(
            device not in ("gpu", "cpu") or not 0 < rate < math.inf for device, rate in (rates or {}).items()
        ):
            raise ValueError(f'rates must map "gpu" or "cpu" to a positive cost per second, not {rates!r}')
        self.policy, self.rates = policy, rates

    async def start(self, scheduler: Scheduler) -> None:
        self._dask = Steering(scheduler)
        self._tasks: dict[Key, _Task] = {}
        self._jobs: dict[_Terms, _Job] = {}  # oldest first
        self._queues: dict[Processor, dict[Key, float]] = defaultdict(dict)  # bound tasks' predicted seconds
        self._dispatch_due = self._workers_changed = False

    def update_graph(
        self, scheduler: Scheduler, *, client: str, annotations: dict[str, dict[Key, Any]], **_: Any
    ) -> None:
        for key, cost in annotations.get("cost", {}).items():
            if key in self._tasks or not self._dask.is_new(key):
                continue
            policy = annotations.get("policy", {}).get(key, self.policy)
            if not isinstance(cost, Real) or not 0 <= float(cost) < math.inf:
                self._dask.fail(
                    key, f"the cost of {key!r} must be a finite number, zero or more, not {cost!r}"
                )
            elif not isinstance(policy, str) or policy not in POLICIES:
                self._dask.fail(key, f"unknown policy {policy!r}: choose from {', '.join(POLICIES)}")
            else:
                use_gpu = bool(annotations.get("use_gpu", {}).get(key, True))
                terms = _Terms(client, key_split(key), policy, use_gpu, self._dask.hold(key))
                self._tasks[key] = _Task(terms, float(cost))

    def transition(self, key: Key, start: str, finish: str, *_: Any, **details: Any) -> None:
        if (task := self._tasks.get(key)) is None:
            return
        job = self._jobs.get(task.terms)
        if job and task.processor and finish != "processing":
            if finish == "memory":
                job.policy.observe(task.processor, task.cost, compute_seconds(details))
            self._unbind(key, task, job)
        elif job and key in job.waiting and finish != "no-worker":
            job.waiting.remove(key)
            job.policy.discard(key)
            self._dispatch_soon()
        if finish == "no-worker":
            self._pool(key, task)
        elif finish == "forgotten":
            del self._tasks[key]

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        self._note_workers_changed()

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self._note_workers_changed()

    def log_event(self, topic: str, msg: Any) -> None:
        if isinstance(msg, dict) and msg.get("action") == "worker-status-change":
            self._note_workers_changed()

    def _note_workers_changed(self) -> None:
        self._workers_changed = True
        self._dispatch_soon()

    def _pool(self, key: Key, task: _Task) -> None:
        if task.terms not in self._jobs:
            self._jobs[task.terms] = _Job(POLICIES[task.terms.policy](self.rates))
            self._workers_changed = True
        job = self._jobs[task.terms]
        job.waiting.add(key)
        job.policy.add(key, task.cost)
        self._dispatch_soon()

    def _unbind(self, key: Key, task: _Task, job: _Job) -> None:
        assert task.processor
        del self._queues[task.processor][key]
        if not self._queues[task.processor]:
            del self._queues[task.processor]
        task.processor = None
        job.running -= 1
        self._dask.drop_claim(key, task.terms.limits)
        self._dispatch_soon()

    def _dispatch_soon(self) -> None:
        # Hooks run in the middle of Dask's own transitions, where no other may start.
        if not self._dispatch_due:
            self._dispatch_due = True
            self._dask.soon(self._dispatch)

    def _dispatch(self) -> None:
        self._dispatch_due = False
        self._jobs = {terms: job for terms, job in self._jobs.items() if job.waiting or job.running}
        if self._workers_changed:
            self._workers_changed = False
            processors = self._dask.processors()
            for terms, job in self._jobs.items():
                allowed = self._dask.allowed(terms.limits, processors)
                allowed.sort(key=lambda each: each.device != "gpu")
                if allowed != job.processors:
                    job.processors = allowed
                    job.policy.set_processors(allowed)
        for job in self._jobs.values():
            hungry = job.processors
            while job.waiting and hungry:
                hungry = [processor for processor in hungry if self._feed(processor, job)]

    def _feed(self, processor: Processor, job: _Job) -> bool:
        """Bind one task, if `processor` has room and the policy has one for it."""
        queue = self._queues.get(processor, {})
        if len(queue) >= QUEUE_TASKS or sum(queue.values()) >= QUEUE_SECONDS:
            return False
        taken: Hashable | None = job.policy.take(processor)
        if taken is None:
            return False
        key = cast(Key, taken)
        task = self._tasks[key]
        task.processor = processor
        job.waiting.remove(key)
        job.running += 1
        self._queues[processor][key] = job.policy.predict(processor, task.cost)
        self._dask.bind(key, processor, claim_gpu=processor.device == "gpu" and task.terms.use_gpu)
        return True
