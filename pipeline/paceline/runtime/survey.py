"""What each worker has, and whether it can run paceline."""

import asyncio
import socket
from dataclasses import dataclass

from distributed import Client, Worker, get_worker
from distributed.system import MEMORY_LIMIT

import paceline
from paceline.runtime.devices import Gpus, find_gpus
from paceline.runtime.errors import RunError
from paceline.scheduling.internals import gpus_of


@dataclass(frozen=True)
class WorkerReport:
    version: str
    host: str
    threads: int
    memory_bytes: int  # of its machine
    declared_gpus: int
    gpus: Gpus


async def _report(dask_worker: Worker, probe: bool) -> WorkerReport:
    declared = gpus_of(dask_worker)
    gpus = await asyncio.to_thread(find_gpus, declared) if declared and probe else Gpus({})
    return WorkerReport(
        paceline.__version__, socket.gethostname(), dask_worker.state.nthreads, MEMORY_LIMIT, declared, gpus
    )


def survey(client: Client, probe_gpus: bool = True) -> dict[str, WorkerReport | Exception]:
    return dict(client.run(_report, probe=probe_gpus, on_error="return"))


def fault_of(report: WorkerReport | Exception) -> str:
    """Why a worker can run none of paceline's tasks, if so."""
    if isinstance(report, Exception):
        return f"cannot run paceline ({report}): install paceline {paceline.__version__} there"
    if report.version != paceline.__version__:
        return f"has paceline {report.version}: install {paceline.__version__} there"
    return ""


def check_version(version: str) -> None:
    """For a task, as its worker may have joined after the survey."""
    if version != paceline.__version__:
        raise RunError(
            f"worker {get_worker().address} has paceline {paceline.__version__}: install {version} there"
        )
