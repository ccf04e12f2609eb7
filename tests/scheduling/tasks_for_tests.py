"""Task functions in a module that workers can import, so that they share its state with the tests."""

import itertools
import threading

from distributed import get_worker

import paceline

GATE = threading.Event()
_order = itertools.count()


def where(_):
    return get_worker().name, paceline.current_device()


def gated(item):
    GATE.wait()
    return where(item)


def gated_on_cpu_worker(item):
    return gated(item) if get_worker().name == "cpu" else where(item)


def stamp(_):
    """The task's place in the order of running."""
    GATE.wait()
    return next(_order)
