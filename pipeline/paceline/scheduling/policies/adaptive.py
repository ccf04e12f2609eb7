"""The default policy. It learns how long tasks take, aims at the earliest finish, and binds late."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import inf
from typing import NamedTuple

import numpy as np

from paceline.scheduling.policies.base import Board, Policy
from paceline.scheduling.policies.plan import NEAR_BEST, Plan, make_plan
from paceline.scheduling.queues import QUEUE_SECONDS
from paceline.scheduling.timing import GROWTH
from paceline.scheduling.work import Device, Pool, Processor, Task


class Offer(NamedTuple):
    """A task that a processor may take. The greatest offer is taken."""

    urgency: float  # its seconds, if they are much of what the job has left
    backlog: float  # the seconds of its function that are meant for this kind of device
    seconds: float
    seniority: int
    task: Task


class Adaptive(Policy):
    def __init__(self, board: Board) -> None:
        super().__init__(board)
        self._pools: dict[str | None, dict[str, Pool]] = {}  # by the tasks' home, then their function
        self._counts: Counter[str] = Counter()
        self._costs: dict[str, float] = defaultdict(float)
        self._by_worker: dict[str, list[Processor]] = {}
        self._leaders: list[Processor] = []  # the GPUs, or the CPUs if there are none
        self._plan: Plan | None = None
        self._changes = 0  # tasks that came or went since the plan was made
        self._surprises = 0  # their count at that time
        self._refused: set[Processor] = set()
        self._tiny_due: dict[Device, float] = defaultdict(float)
        self._stragglers: tuple[float, list[tuple[float, Task]]] = (-inf, [])

    def add(self, task: Task) -> None:
        pools = self._pools.setdefault(task.home, {})
        if task.function not in pools:
            pools[task.function] = Pool()
        pools[task.function].add(task)
        self._counts[task.function] += 1
        self._costs[task.function] += task.cost
        self._changes += 1

    def discard(self, task: Task) -> None:
        pools = self._pools[task.home]
        pools[task.function].remove(task)
        if not pools[task.function]:
            del pools[task.function]
            if not pools:
                del self._pools[task.home]
        self._counts[task.function] -= 1
        self._costs[task.function] -= task.cost
        if not self._counts[task.function]:
            del self._counts[task.function], self._costs[task.function]
        self._changes += 1

    def processors_changed(self) -> None:
        processors = self.board.processors
        self._by_worker = {}
        for processor in processors:
            self._by_worker.setdefault(processor.worker, []).append(processor)
        self._leaders = [each for each in processors if each.device == processors[0].device]
        self._plan = None
        self._refused.clear()

    def take(self, processor: Processor) -> Task | None:
        if len(self._by_worker) == 1 and len(self._leaders) == len(self.board.processors):
            task: Task | None = self._largest()  # all are alike, so there is nothing to learn
        else:
            self._update_plan(eager=False)
            task = self._choose(processor)
            if task is None and self._update_plan(eager=True):
                task = self._choose(processor)
            task = task or self._last_resort(processor)
        if task:
            self.discard(task)
            self._refused.clear()
            if self._plan and (band := self._plan.bands.get((task.function, processor.device))):
                timings = self.board.timings
                band.seconds -= timings.predict(processor, task) / timings.slowness(processor)
        return task

    def needs_until(self, processor: Processor) -> float:
        plan = self._plan
        if plan is None or not self._pools or processor in self._refused:
            return 0.0
        pools = (pool for pools in self._pools.values() for pool in pools.values())
        return (
            plan.end
            if plan.speeds[processor] >= NEAR_BEST or any(self._offers(processor, False, pools))
            else 0.0
        )

    def straggler_for(self, processor: Processor) -> Task | None:
        board, timings = self.board, self.board.timings
        if self._stragglers[0] != board.now:
            left = [
                (queue.running_seconds_left(board.now), task)
                for task in board.running
                if task.restartable
                and task.processor
                and (queue := board.queues[task.processor]).tasks[0] is task
            ]
            self._stragglers = board.now, sorted(left, key=lambda each: -each[0])
        least_gain = max(0.01 * (board.now - board.began), QUEUE_SECONDS)
        for seconds_left, task in self._stragglers[1]:
            if seconds_left < least_gain:
                break
            # On the same worker, Dask would go on with the thread that is running.
            if task.restartable and task.processor and task.processor.worker != processor.worker:
                seconds = timings.predict(processor, task)
                if 1.3 * seconds + least_gain + board.fetch_seconds(task, processor.worker) < seconds_left:
                    idle = (each for each in board.processors if each not in board.queues)
                    if seconds <= 2 * min(timings.predict(each, task) for each in idle):
                        return task
        return None

    def _largest(self) -> Task:
        tops = (pool[-1] for pools in self._pools.values() for pool in pools.values())
        return max(tops, key=lambda task: task.cost)

    def _update_plan(self, eager: bool) -> bool:
        """Plan again if enough has changed: the more tasks, the longer it takes and the rarer it is."""
        board, plan, count = self.board, self._plan, self._counts.total()
        if plan:
            age, part = board.now - plan.made, 1 / 40 if eager else 1 / 8
            overtaken = board.timings.surprises != self._surprises or age > part * (plan.end - plan.made)
            if self._changes <= part * count and not (overtaken and age > 2e-5 * count):
                return False
        if not all(self._is_known(pool) for pools in self._pools.values() for pool in pools.values()):
            self._plan = None
            return False
        costs = {
            function: np.concatenate(
                [pools[function].costs() for pools in self._pools.values() if function in pools]
            )
            for function in self._counts
        }
        self._plan = make_plan(board, costs, max(plan.end - board.now, 0) if plan else 0)
        self._changes, self._surprises = 0, board.timings.surprises
        return True

    def _is_known(self, pool: Pool) -> bool:
        line = self.board.timings.line(pool[-1].function, self._leaders[0].device)
        return line is not None and pool[-1].cost <= GROWTH * line.largest

    def _choose(self, processor: Processor) -> Task | None:
        """A task that is meant for this kind of device, else any that it has time for."""
        plan = self._plan
        for banded in (True, False) if plan else (False,):
            best = max(self._offers(processor, banded, self._near(processor)), default=None)
            task = best.task if best else None
            if task is None and len(self._pools) > (None in self._pools):
                far = (
                    pool
                    for home, pools in self._pools.items()
                    if home not in (None, processor.worker)
                    for pool in pools.values()
                )
                offers = sorted(self._offers(processor, banded, far), reverse=True)
                task = next(
                    (each.task for each in offers if self._is_worth_moving(each.task, processor)), None
                )
            if task:
                return self._or_tiny(processor, task, plan) if plan and banded else task
        return None

    def _near(self, processor: Processor) -> Iterator[Pool]:
        for home in (processor.worker, None):
            if home in self._pools:
                yield from self._pools[home].values()

    def _offers(self, processor: Processor, banded: bool, pools: Iterator[Pool]) -> Iterator[Offer]:
        """From each pool, the largest task that `processor` may take."""
        board, plan = self.board, self._plan
        slowness, allowed = board.timings.slowness(processor), self._seconds_allowed(processor, banded)
        for pool in pools:
            top = pool[-1]
            least, backlog, most = 0.0, 0.0, self._cost_trusted(processor, pool)
            line = board.timings.line(top.function, processor.device)
            if line is None or pool[0].cost > line.reach:  # a trial, which comes before all else
                yield Offer(inf, inf, inf, -top.serial, pool.largest(most) or pool[0])
                continue
            at_home = 2 * top.fetch_seconds if top.home == processor.worker else 0.0
            most = min(most, line.cost_within((allowed + at_home) / slowness))
            if plan and banded:
                band = plan.bands.get((top.function, processor.device))
                if band is None or (band.seconds <= 0 and len(self._counts) > 1):
                    continue
                backlog = band.seconds
                if processor.device == self._leaders[0].device:
                    least = band.least
                else:
                    most = min(most, band.most)
            task = top if top.cost <= most else pool.largest(most)
            if task and task.cost >= least:
                seconds = line.seconds(task.cost)
                is_urgent = seconds * slowness > 0.3 * (plan.end - board.now if plan else 0)
                yield Offer(seconds * is_urgent, backlog, seconds, -task.serial, task)

    def _seconds_allowed(self, processor: Processor, banded: bool) -> float:
        board, plan = self.board, self._plan
        if plan:
            if banded and plan.speeds[processor] >= NEAR_BEST:
                return inf
            return (plan.end - board.now - board.queued_seconds(processor)) / plan.margin(processor)
        # Nothing is known of the job's length, but that it has lasted this long.
        return (
            inf
            if processor.device == self._leaders[0].device
            else max(board.now - board.began, QUEUE_SECONDS)
        )

    def _cost_trusted(self, processor: Processor, pool: Pool) -> float:
        """Keeps a task that could decide the job's length off a processor that may turn out slow."""
        timings, top = self.board.timings, pool[-1]
        largest_run = timings.largest_run(processor, top.function)
        if processor.device != self._leaders[0].device:
            return max(GROWTH * (largest_run or 0.0), pool[0].cost)
        if self._leaders[0].worker == self._leaders[-1].worker or (self._plan and largest_run is not None):
            return inf
        share = self._costs[top.function] / len(self._leaders)
        if largest_run is None:
            return share / 100 if top.cost > share / 8 and pool[0].cost <= share / 100 else inf
        tried = (each for each in self._leaders if timings.largest_run(each, top.function) is not None)
        speed = min(map(timings.slowness, tried)) / timings.slowness(processor)
        return inf if speed > 0.6 else max(speed * min(top.cost, share), pool[0].cost)

    def _or_tiny(self, processor: Processor, task: Task, plan: Plan) -> Task:
        """Tiny tasks are spread through the job, as they would jam the scheduler if all came at its end."""
        board, device = self.board, processor.device
        seconds = board.timings.predict(processor, task)
        if not plan.tiny_seconds <= seconds < inf or (task.function, device) not in plan.bands:
            return task
        if self._tiny_due[device] >= 1 and seconds < 0.6 * (plan.end - board.now):
            least = plan.bands[task.function, device].least
            tiny = self._pools[task.home][task.function].smallest(least)
            if tiny and board.timings.predict(processor, tiny) < plan.tiny_seconds:
                self._tiny_due[device] -= 1
                return tiny
            self._tiny_due[device] = 0
        self._tiny_due[device] += 1.5 * plan.tiny_per_second[device] * seconds
        return task

    def _is_worth_moving(self, task: Task, processor: Processor) -> bool:
        """Whether it would end sooner here than at its home, by more than the move takes."""
        board = self.board
        assert task.home is not None
        hosts, pool = self._by_worker.get(task.home), self._pools[task.home][task.function]
        if not hosts or not (fetch := board.fetch_seconds(task, processor.worker)):
            return True
        typical = pool[len(pool) // 2]
        rate = sum(1 / board.timings.predict(host, typical) for host in hosts)
        at_home = min(self._finish(host, task) for host in hosts) + ((len(pool) - 1) / rate if rate else 0.0)
        return self._finish(processor, task) + 2 * fetch < at_home

    def _finish(self, processor: Processor, task: Task) -> float:
        seconds = self.board.timings.predict(processor, task)
        return self.board.busy_seconds(processor) + (seconds if seconds < inf else 0.0)

    def _last_resort(self, processor: Processor) -> Task | None:
        """However wrong the plan is, a job never stands still."""
        board = self.board
        self._refused.add(processor)
        if board.running or len(self._refused) < len(board.processors):
            return None
        task = self._largest()
        best = min(
            board.processors,
            key=lambda each: self._finish(each, task) + board.fetch_seconds(task, each.worker),
        )
        return task if best == processor else None
