import time

import dask
import pytest
from distributed import Client, LocalCluster, Worker, get_worker

import paceline
from harness import wait_until


def where(_):
    return get_worker().name, paceline.current_device()


@pytest.fixture
def client():
    """A worker "gpu" with one GPU and one CPU processor, and a worker "cpu" with one."""
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=0, processes=False, scheduler_kwargs={"validate": True}, **loopback
        ) as cluster,
        Client(cluster) as client,
    ):
        client.workers = {}

        async def start(name, **options):
            client.workers[name] = await Worker(cluster.scheduler_address, name=name, **loopback, **options)

        client.add_worker = lambda name, **options: cluster.sync(start, name, **options)
        client.add_worker("gpu", nthreads=2, resources={"GPU": 1})
        client.add_worker("cpu", nthreads=1)
        client.register_plugin(paceline.CostScheduler(rates={"gpu": 4000, "cpu": 1000}))
        wait_until(lambda: len(cluster.scheduler.running) == 2)
        yield client
        for worker in client.workers.values():
            cluster.sync(worker.close)


def test_the_largest_tasks_run_on_the_gpu_with_its_resource(client):
    def work(cost):
        time.sleep(cost / (4000 if paceline.current_device() == "gpu" else 1000))
        return where(cost)

    places = client.gather(paceline.map(client, work, range(60), cost=float))
    assert set(places[-10:]) == {("gpu", "gpu")}
    assert {device for _, device in places[:10]} == {"cpu"}
    assert set(places) == {("gpu", "gpu"), ("gpu", "cpu"), ("cpu", "cpu")}
    assert client.cluster.scheduler.workers[client.workers["gpu"].address].used_resources == {"GPU": 0}


@pytest.mark.parametrize(
    ("limits", "allowed"),
    [
        ({"resources": {"GPU": 1}}, {("gpu", "gpu")}),
        ({"workers": ["cpu"]}, {("cpu", "cpu")}),
        ({"use_gpu": False}, {("cpu", "cpu"), ("gpu", "cpu")}),
    ],
)
def test_a_tasks_own_limits_are_kept(client, limits, allowed):
    with dask.annotate(**limits):
        assert set(client.gather(paceline.map(client, where, range(30), cost=[5] * 30))) == allowed


def test_a_task_that_needs_an_absent_worker_waits_for_it(client):
    (future,) = paceline.map(client, where, [0], cost=[1], resources={"TAPE": 1})
    client.submit(where, 1).result()
    assert not future.done()
    client.add_worker("late", nthreads=1, resources={"TAPE": 1})
    assert future.result(timeout=30) == ("late", "cpu")


def test_a_lost_workers_tasks_run_again_without_its_gpu(client):
    def work(item):
        while get_worker().name == "gpu" and get_worker().status.name == "running":
            time.sleep(0.01)
        return where(item)

    futures = paceline.map(client, work, range(20), cost=[10] * 20)
    wait_until(lambda: client.workers["gpu"].state.executing_count == 2)
    client.cluster.sync(client.workers["gpu"].close)
    assert client.gather(futures) == [("cpu", "cpu")] * 20


def test_annotated_delayed_tasks_with_dependencies_run_beside_plain_ones(client):
    with dask.annotate(cost=3.5):
        squares = [dask.delayed(pow)(dask.delayed(abs)(-number), 2) for number in range(10)]
    assert dask.delayed(sum)(squares).compute() == 285


def test_a_failed_task_is_retried(client, tmp_path):
    def fail_once(path):
        if not path.exists():
            path.touch()
            raise OSError
        return "second try"

    assert client.gather(paceline.map(client, fail_once, [tmp_path / "tried"], cost=[1], retries=1)) == [
        "second try"
    ]


@pytest.mark.parametrize("cost", [-1, float("nan"), "big"])
def test_a_bad_cost_fails_its_task_alone(client, cost):
    bad, good = paceline.map(client, abs, [-1, -2], cost=[cost, 0])
    assert good.result() == 2
    with pytest.raises(ValueError, match="must be a finite number"):
        bad.result()


def test_nothing_is_kept_of_a_cancelled_job(client):
    futures = paceline.map(client, time.sleep, [0.05] * 200, cost=[50] * 200)
    futures[-1].result()
    client.cancel(futures)
    plugin = client.cluster.scheduler.plugins["paceline"]
    wait_until(lambda: not (plugin._tasks or plugin._jobs or plugin._queues))
    assert client.gather(paceline.map(client, abs, [-1], cost=[1])) == [1]


def test_outside_a_task_the_device_is_the_cpu():
    assert paceline.current_device() == "cpu"
