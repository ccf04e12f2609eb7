"""The cluster that a run uses: the caller's, or its own on loopback."""

import atexit
import contextlib
import logging
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import Literal, NamedTuple, get_args

import dask
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, LocalCluster, get_client
from distributed.comm.core import CommClosedError

from paceline.runtime.connection import WAIT_SECONDS, has_lost_scheduler, naming_a_lost_scheduler
from paceline.runtime.devices import Gpus, find_gpus
from paceline.runtime.errors import InputError, RunError
from paceline.runtime.supervisor import GAVE_UP, no_workers_message, patience, supervised
from paceline.runtime.survey import WorkerReport, fault_of, survey
from paceline.runtime.tls import own_protocol
from paceline.scheduling.internals import GPU
from paceline.scheduling.plugin import install
from paceline.scheduling.policies import DEFAULT_POLICY, POLICIES

DeviceChoice = Literal["auto", "cpu", "gpu"]

_lasting = contextlib.ExitStack()
atexit.register(_lasting.close)  # Dask would close the cluster before its client, which may log a traceback


class Cluster(NamedTuple):
    client: Client
    device: DeviceChoice
    policy: str
    reports: dict[str, WorkerReport]  # by address, those with a working GPU first; for "gpu", only those
    passed_over: frozenset[str] = frozenset()  # the others that answered
    is_own: bool = False  # its only worker is this process

    def again(self) -> "Cluster":
        """As it is now. If all its workers are gone, it waits for one."""
        needs_gpu, deadline = self.device == "gpu", time.monotonic() + patience()[1]
        while not (self._workers() and (cluster := _surveyed(self)).reports):
            if time.monotonic() > deadline:
                raise RunError(f"{no_workers_message(needs_gpu)}; the same command resumes the run")
            time.sleep(0.2)
        return cluster

    def has_grown(self) -> bool:
        return not self._workers() <= self.reports.keys() | self.passed_over

    def _workers(self) -> set[str]:
        if has_lost_scheduler(self.client) or not (known := self.client.scheduler_info(n_workers=-1)):
            raise CommClosedError("the scheduler does not answer")
        workers = known["workers"]
        return {
            address for address, each in workers.items() if self.device != "gpu" or each["resources"].get(GPU)
        }


@contextlib.contextmanager
def open_cluster(
    client: Client | None, device: DeviceChoice, policy: str = DEFAULT_POLICY, *, lasting: bool = False
) -> Iterator[Cluster]:
    """`client`, else the current one, else a new cluster; checked, and with the plugin installed.

    A `lasting` new cluster is not closed, and becomes Dask's current one.
    """
    for name, value, choices in [("device", device, get_args(DeviceChoice)), ("policy", policy, POLICIES)]:
        if value not in choices:
            raise InputError(f"{name} cannot be {value!r}: choose from {', '.join(choices)}")
    with contextlib.ExitStack() as stack:
        if client is None:
            with contextlib.suppress(ValueError):
                client = get_client()
        is_own = client is None
        if client is None:
            gpus = Gpus({}) if device == "cpu" and not lasting else find_gpus()
            if device == "gpu" and not gpus.names:
                raise _no_gpu(gpus.problem)
            client = _own_cluster(gpus, lasting, _lasting if lasting else stack)
        with naming_a_lost_scheduler(client):
            _install(client)
        with watched(client, device):
            if not (cluster := _surveyed(Cluster(client, device, policy, {}, is_own=is_own))).reports:
                raise _no_workers()
            yield cluster


@contextlib.contextmanager
def watched(client: Client, device: DeviceChoice) -> Iterator[None]:
    """Within the block, workers that hang are given up, and a loss that ends the run is a `RunError`."""
    try:
        with naming_a_lost_scheduler(client), supervised(client, needs_gpu=device == "gpu"):
            yield
    except (CancelledError, KilledWorker, CommClosedError) as error:
        cause = getattr(error, "msg", None) or error
        raise RunError(f"the cluster lost part of the run ({cause}); the same command resumes it") from error


def is_final(error: Exception, client: Client) -> bool:
    """Whether it is no use to compute again what was lost."""
    return getattr(error, "reason", None) == GAVE_UP or has_lost_scheduler(client, error)


def _no_workers() -> InputError:
    return InputError("the cluster has no workers: start one with `dask-worker ADDRESS`")


def _no_gpu(cause: str) -> InputError:
    return InputError(f"a GPU was asked for, but none works: {cause}. Or choose the device auto")


def _own_cluster(gpus: Gpus, as_default: bool, owner: contextlib.ExitStack) -> Client:
    """Threads of this process, which start at once and need no `__main__` guard. Kernels release the GIL."""
    settings = {
        "distributed.worker.profile.enabled": False,
        "distributed.scheduler.work-stealing": False,
        "distributed.scheduler.worker-ttl": None,  # the worker is this process, which a laptop may suspend
    }
    with dask.config.set(settings):
        cluster = LocalCluster(
            n_workers=1,
            threads_per_worker=max(CPU_COUNT, len(gpus.names)),
            resources={GPU: len(gpus.names)} if gpus.names else None,
            processes=False,
            memory_limit=None,  # else the caller's own arrays could pause the worker for good
            heartbeat_interval="3650 days",  # never: Dask logs an error if one is under way when it closes
            protocol=own_protocol(),
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.ERROR,
        )
    owner.enter_context(cluster)
    client = Client(cluster, set_as_default=as_default)
    owner.callback(client.close)
    return client


def _install(client: Client) -> None:
    try:
        client.wait_for_workers(1, timeout=WAIT_SECONDS)
    except TimeoutError:
        raise _no_workers() from None
    try:
        install(client)
    except ImportError as error:
        raise InputError(f"the scheduler cannot run the plugin ({error}): install paceline there") from error


def _surveyed(cluster: Cluster) -> Cluster:
    """With the reports of its present workers, which must be able to run paceline."""
    device, reports = cluster.device, {}
    for address, report in survey(cluster.client, probe_gpus=device != "cpu").items():
        if isinstance(report, OSError):  # it has just gone
            continue
        if isinstance(report, Exception) or fault_of(report):
            raise InputError(f"worker {address} {fault_of(report)}")
        reports[address] = report
    working = {address: report for address, report in reports.items() if report.gpus.names}
    broken = [
        f"on {address}, {report.gpus.problem}"
        for address, report in reports.items()
        if report.gpus.problem and not report.gpus.names
    ]
    if device == "gpu" and reports and not working:
        raise _no_gpu(
            broken[0]
            if broken
            else "no worker has one; start one with `dask-worker ADDRESS --resources GPU=1`"
        )
    for problem in broken:
        warnings.warn(f"going on without a GPU: {problem}", stacklevel=1)
    usable = working if device == "gpu" else working | reports
    return cluster._replace(reports=usable, passed_over=frozenset(reports.keys() - usable.keys()))
