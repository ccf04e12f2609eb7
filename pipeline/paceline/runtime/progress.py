"""A progress bar, and the time that each step of a run took."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from importlib.util import find_spec

from rich import progress
from rich.console import Console


class Steps:
    """Shows nothing where standard error is not a terminal or a notebook with widgets."""

    def __init__(self, show: bool) -> None:
        console = Console(stderr=True)
        able = find_spec("ipywidgets") is not None if console.is_jupyter else console.is_terminal
        self.seconds: dict[str, float] = defaultdict(float)
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=console,
            transient=True,
            refresh_per_second=5,
            disable=not (show and able),
        )

    @contextlib.contextmanager
    def step(
        self, name: str, total: float | None = None, done: float = 0
    ) -> Iterator[Callable[[float], None]]:
        """Time a step under `name`. It reports units of its `total` to the function that this yields."""
        task = self._bar.add_task(name, total=total)
        self._bar.advance(task, done)
        start = time.perf_counter()
        with contextlib.nullcontext() if self._bar.disable else self._bar:
            yield lambda units: self._bar.advance(task, units)
        self._bar.remove_task(task)
        self.seconds[name] += time.perf_counter() - start
