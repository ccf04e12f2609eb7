"""What the plugin asks of a policy. One policy object plans one job."""

from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple, Protocol

Device = Literal["gpu", "cpu"]


class Processor(NamedTuple):
    """One GPU or one CPU thread of a worker."""

    worker: str
    device: Device
    slot: int


class Policy(Protocol):
    def set_processors(self, processors: Sequence[Processor]) -> None:
        """These are the processors that the job may use from now on."""

    def add(self, task: Hashable, cost: float) -> None:
        """A task is ready, for the first time or after its worker was lost."""

    def discard(self, task: Hashable) -> None:
        """A waiting task is no longer wanted."""

    def take(self, processor: Processor) -> Hashable | None:
        """Hand out the task that `processor` should run next, if any."""

    def observe(self, processor: Processor, cost: float, seconds: float) -> None:
        """A task has finished."""

    def predict(self, processor: Processor, cost: float) -> float:
        """The seconds that a task would take; infinity until that is known."""
