"""A clock of this process's processor time, which jumps ahead whenever its one event loop is idle.

Install it before Dask is imported, which takes its clocks from `time` by name.
"""

import asyncio
import selectors
import time


class SkippingLoop(asyncio.SelectorEventLoop):
    skipped = 0.0

    def __init__(self):
        class Selector(selectors.DefaultSelector):
            def select(self, timeout=None):
                events = super().select(0)
                if not events and timeout:
                    SkippingLoop.skipped += timeout
                return events

        super().__init__(Selector())

    def run_in_executor(self, executor, function, *arguments):
        """At once, as the clock would run away from another thread."""
        future = self.create_future()
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future


def install():
    epoch = time.time()
    time.monotonic = lambda: time.process_time() + SkippingLoop.skipped
    time.time = lambda: epoch + time.monotonic()
    return SkippingLoop
