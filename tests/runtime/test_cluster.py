import asyncio
import time

from distributed import Scheduler
from distributed.utils_test import captured_logger

from paceline.runtime.cluster import open_cluster


def test_a_runs_own_cluster_closes_in_silence_while_its_scheduler_is_slow(monkeypatch):
    answer = Scheduler.heartbeat_worker

    def answer_late(self, **heartbeat):
        is_registration = "executing" not in heartbeat
        return answer(self, **heartbeat) if is_registration else asyncio.sleep(5)

    monkeypatch.setattr(Scheduler, "heartbeat_worker", answer_late)
    with captured_logger("distributed.worker", "ERROR") as log, open_cluster(None, "cpu"):
        time.sleep(1.5)  # a stock worker is by now waiting for the answer to its first heartbeat
    assert log.getvalue() == ""
