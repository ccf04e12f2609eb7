import asyncio
import time

import pytest
from distributed import Client, LocalCluster, Scheduler
from distributed.utils_test import captured_logger

from harness import wait_until
from paceline.runtime.cluster import open_cluster
from paceline.runtime.devices import Gpus


def test_a_runs_own_cluster_closes_in_silence_while_its_scheduler_is_slow(monkeypatch):
    answer = Scheduler.heartbeat_worker

    def answer_late(self, **heartbeat):
        is_registration = "executing" not in heartbeat
        return answer(self, **heartbeat) if is_registration else asyncio.sleep(5)

    monkeypatch.setattr(Scheduler, "heartbeat_worker", answer_late)
    with captured_logger("distributed.worker", "ERROR") as log, open_cluster(None, "cpu"):
        time.sleep(1.5)  # a stock worker is by now waiting for the answer to its first heartbeat
    assert log.getvalue() == ""


@pytest.mark.filterwarnings("ignore:going on without a GPU")
def test_a_broken_gpu_is_no_newcomer_but_a_worker_that_joins_is(monkeypatch):
    """Or a flow would lay out its tiles anew at every checkpoint."""
    monkeypatch.setattr(
        "paceline.runtime.survey.find_gpus",
        lambda declared: Gpus({0: "stand-in"}) if declared == 1 else Gpus({}, "it is broken"),
    )
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **loopback) as local,
        Client(local, set_as_default=False) as client,
    ):

        def add_worker(gpus):
            local.new_spec = local.new_spec | {
                "options": local.new_spec["options"] | {"resources": {"GPU": gpus}}
            }
            local.scale(count := len(local.workers) + 1)
            wait_until(lambda: len(local.workers) == len(client.nthreads()) == count)

        add_worker(gpus=1)
        add_worker(gpus=2)
        with open_cluster(client, "gpu") as cluster:
            assert len(cluster.reports) == 1
            assert not cluster.has_grown()
            add_worker(gpus=1)
            assert cluster.has_grown()
