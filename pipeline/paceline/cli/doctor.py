"""Diagnosing an installation or a cluster."""

import platform
from importlib import metadata

import click

from paceline import __version__
from paceline.cli.results import echo_lines

_CORE = ("dask", "distributed", "numpy", "numba", "scipy", "xarray", "zarr")
_IO = ("nibabel", "trimesh")


@click.command()
@click.option("--scheduler", metavar="ADDRESS", help="Also examine this cluster.")
def doctor(scheduler: str | None) -> None:
    """Versions, devices, workers, and what is wrong with them. Exits with 1 if a cluster has a problem."""
    lines = _this_machine() + (_cluster(scheduler) if scheduler else [])
    echo_lines(lines)
    if any(label == "Problem" for label, _ in lines):
        raise SystemExit(1)


def _version(package: str) -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"no {package} (pip install {package})"


def _this_machine() -> list[tuple[str, str]]:
    from dask.system import CPU_COUNT

    from paceline.runtime.cache import cache_folder
    from paceline.runtime.devices import find_gpus

    gpus = find_gpus()
    return [
        ("paceline", f"{__version__} on Python {platform.python_version()}, {platform.system()}"),
        ("Libraries", ", ".join(map(_version, _CORE))),
        ("Own anatomy", ", ".join(map(_version, _IO))),
        ("Cache", str(cache_folder())),
        ("CPU", f"{CPU_COUNT} cores"),
        *[(f"GPU {number}", name) for number, name in gpus.names.items()],
        *([("No GPU", gpus.problem)] if gpus.problem else []),
    ]


def _cluster(address: str) -> list[tuple[str, str]]:
    from paceline.runtime.connection import connect
    from paceline.runtime.survey import fault_of, survey

    with connect(address) as client:
        reports = survey(client)
        plugin = client.run_on_scheduler(lambda dask_scheduler: "paceline" in dask_scheduler.plugins)
    lines = [
        (
            "Scheduler",
            f"{address}, " + ("plugin installed" if plugin else "no plugin yet (a run installs it)"),
        )
    ]
    if not reports:
        lines.append(("Problem", f"no workers: start one with `dask-worker {address}`"))
    for worker, report in reports.items():
        if isinstance(report, Exception) or fault_of(report):
            lines.append(("Problem", f"worker {worker} {fault_of(report)}"))
            continue
        lines.append(
            ("Worker", ", ".join([worker, f"{report.threads} threads", *report.gpus.names.values()]))
        )
        if len(report.gpus.names) < report.declared_gpus:
            cause = report.gpus.problem or f"it has {len(report.gpus.names)}"
            lines.append(("Problem", f"worker {worker} declares GPU={report.declared_gpus}, but {cause}"))
    return lines
