"""The policy of Li, Shen, Zheng and Xu: split the tasks, sorted by cost, in proportion to measured rates."""

import itertools
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Hashable, Mapping, Sequence
from math import inf

from paceline.scheduling.policy import Processor

PROBES = 3  # tasks that measure a rate. The best counts: the first also pays for imports and compiling
Task = tuple[Hashable, float]


class Block:
    """One processor's tasks, run outward from a start, so that the last ones border a neighbour's."""

    def __init__(self, falling: list[Task], start: int) -> None:
        self.larger, self.smaller = deque(reversed(falling[:start])), deque(falling[start:])
        self.cost = sum(cost for _, cost in falling)

    def __len__(self) -> int:
        return len(self.larger) + len(self.smaller)

    def take_next(self) -> Task:
        task = (self.larger if len(self.larger) > len(self.smaller) else self.smaller).popleft()
        self.cost -= task[1]
        return task

    def end(self, large: bool) -> Task:
        outer, inner = (self.larger, self.smaller) if large else (self.smaller, self.larger)
        return outer[-1] if outer else inner[0]

    def take_end(self, large: bool) -> Task:
        outer, inner = (self.larger, self.smaller) if large else (self.smaller, self.larger)
        task = outer.pop() if outer else inner.popleft()
        self.cost -= task[1]
        return task


class Proportional:
    """`rates` gives cost per second by device ("gpu" or "cpu"); others are measured on the first tasks."""

    def __init__(self, rates: Mapping[str, float] | None = None) -> None:
        self._given = rates or {}
        self._samples: dict[Processor, list[float]] = defaultdict(list)
        self._processors: list[Processor] = []
        self._waiting: dict[Hashable, float] = {}
        self._handed: dict[Processor, deque[float]] = defaultdict(deque)  # costs of unfinished tasks
        # Both are made on demand, and dropped when tasks or processors come or go.
        self._rising: list[Task] | None = None
        self._blocks: dict[Processor, Block] | None = None

    def set_processors(self, processors: Sequence[Processor]) -> None:
        self._processors = list(processors)
        self._rising = self._blocks = None

    def add(self, task: Hashable, cost: float) -> None:
        self._waiting[task] = cost
        self._rising = self._blocks = None

    def discard(self, task: Hashable) -> None:
        del self._waiting[task]
        self._rising = self._blocks = None

    def observe(self, processor: Processor, cost: float, seconds: float) -> None:
        if self._handed[processor]:
            self._handed[processor].popleft()
        if cost > 0 and len(self._samples[processor]) < PROBES:
            self._samples[processor].append(cost / max(seconds, 1e-6))

    def predict(self, processor: Processor, cost: float) -> float:
        rate = self._rate(processor)
        return cost / rate if rate else inf

    def take(self, processor: Processor) -> Hashable | None:
        if not self._waiting:
            return None
        if self._blocks is None and all(map(self._rate, self._processors)):
            self._blocks = self._split()
        if self._blocks is None:
            task: Task | None = self._while_measuring(processor)
        elif self._blocks[processor]:
            task = self._blocks[processor].take_next()
        else:
            task = self._from_neighbour(processor, self._blocks)
        if task is None:
            return None
        del self._waiting[task[0]]
        self._handed[processor].append(task[1])
        return task[0]

    def _rate(self, processor: Processor) -> float:
        """Zero until it is known."""
        samples = self._samples[processor]
        return self._given.get(processor.device) or (max(samples) if len(samples) == PROBES else 0.0)

    def _sorted(self) -> list[Task]:
        if self._rising is None:
            self._rising = sorted(self._waiting.items(), key=lambda task: task[1])
        return self._rising

    def _while_measuring(self, processor: Processor) -> Task:
        rising = self._sorted()
        if processor.device == "gpu":
            return rising.pop()
        if self._rate(processor):
            return rising.pop(0)
        # Small, in case this CPU is slow, but not so small that overhead is all that it measures.
        free = bisect_right(rising, 0.0, key=lambda task: task[1])
        return rising.pop(min(free + (len(rising) - free) // 4, len(rising) - 1))

    def _split(self) -> dict[Processor, Block]:
        """Steps 1 and 2: contiguous blocks, the largest tasks to the fastest GPU."""
        order = sorted(self._processors, key=lambda each: (each.device != "gpu", -self._rate(each)))
        falling = self._sorted()[::-1]
        sums = list(itertools.accumulate((cost for _, cost in falling), initial=0.0))
        middles = [(before + after) / 2 for before, after in itertools.pairwise(sums)]
        shares = list(itertools.accumulate(map(self._rate, order)))
        cuts = [
            0,
            *(bisect_left(middles, sums[-1] * share / shares[-1]) for share in shares[:-1]),
            len(falling),
        ]
        blocks = {}
        for i, processor in enumerate(order):
            own = falling[cuts[i] : cuts[i + 1]]
            start = 0 if i == 0 else len(own) if i == len(order) - 1 else len(own) // 2
            blocks[processor] = Block(own, start)
        return blocks

    def _from_neighbour(self, processor: Processor, blocks: dict[Processor, Block]) -> Task | None:
        """Step 4. Blocks that are used up no longer stand between two neighbours."""
        order = list(blocks)
        here = order.index(processor)
        offers = []
        for side, large in [(order[:here][::-1], False), (order[here + 1 :], True)]:
            several = (
                other for other in side if blocks[other] and len(blocks[other]) + len(self._handed[other]) > 1
            )
            if neighbour := next(several, None):
                backlog = self.predict(neighbour, blocks[neighbour].cost + sum(self._handed[neighbour]))
                # A slow processor must not take a task that its owner would finish sooner.
                if self.predict(processor, blocks[neighbour].end(large)[1]) <= max(backlog, 0):
                    offers.append((backlog, large, neighbour))
        if not offers:
            return None
        _, large, neighbour = max(offers)
        return blocks[neighbour].take_end(large)
