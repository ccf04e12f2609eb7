"""Submitting tasks with costs, and what a task may ask once it runs."""

import uuid
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import dask
from dask.utils import funcname
from distributed import Client, Future

from paceline.scheduling.internals import task_claims_gpu
from paceline.scheduling.plugin import CostScheduler
from paceline.scheduling.policy import Device

Item = TypeVar("Item")


def map(
    client: Client,
    function: Callable[..., Any],
    items: Iterable[Item],
    *,
    cost: Callable[[Item], float] | Iterable[float],
    **options: Any,
) -> list[Future[Any]]:
    """`client.map` as one job, with a cost for each item: a function of the item, or a sequence.

    It installs the plugin where the scheduler has none. `options` go to `client.map`.
    """
    items = list(items)
    costs = [cost(item) for item in items] if callable(cost) else list(cost)
    if len(costs) != len(items):
        raise ValueError(f"there are {len(items)} items but {len(costs)} costs: give one cost for each item")
    name = f"{funcname(function)}-{uuid.uuid4().hex}"
    keys = [f"{name}-{i}" for i in range(len(items))]
    client.register_plugin(CostScheduler())
    with dask.annotate(cost=dict(zip(keys, costs, strict=True)).get):
        return list(client.map(function, items, key=keys, **options))


def current_device() -> Device:
    """Inside a task: "gpu" if it holds the resource GPU, else "cpu"."""
    return "gpu" if task_claims_gpu() else "cpu"
