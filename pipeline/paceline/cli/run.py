"""Choosing and running a case."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

import click

from paceline.cli.results import echo_lines, save_picture
from paceline.runtime.errors import InputError
from paceline.scheduling.policies import DEFAULT_POLICY, POLICIES

if TYPE_CHECKING:
    from paceline.runtime.cluster import DeviceChoice


@click.command()
@click.argument("case", default="sinus")
@click.option(
    "-o", "--output", type=Path, metavar="STORE", help="The Zarr store to write.  [default: <case>.zarr]"
)
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="Change a key of the case.")
@click.option("--device", type=click.Choice(["auto", "cpu", "gpu"]), default="auto", show_default=True)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, not on this machine.")
@click.option("--policy", type=click.Choice(list(POLICIES)), default=DEFAULT_POLICY, show_default=True)
@click.option("--overwrite", is_flag=True, help="Replace a finished store.")
def ecg(
    case: str,
    output: Path | None,
    settings: tuple[str, ...],
    device: "DeviceChoice",
    scheduler: str | None,
    policy: str,
    overwrite: bool,
) -> None:
    """Simulate an ECG. CASE is a built-in name (default: sinus) or a TOML file."""
    from paceline.ecg import load_case, simulate
    from paceline.ecg.plots import plot_leads
    from paceline.ecg.summary import describe, summarise
    from paceline.runtime.cases import parse_setting
    from paceline.runtime.cluster import connect

    loaded = load_case(case, **dict(map(parse_setting, settings)))
    store = output or Path(f"{Path(case).stem}.zarr")
    with connect(scheduler) if scheduler else contextlib.nullcontext() as client:
        result = simulate(
            loaded, store=store, device=device, client=client, policy=policy, overwrite=overwrite
        )
    picture = save_picture(plot_leads(result), store)
    echo_lines([*describe(summarise(result)), ("Wrote", f"{store} and {picture}")])


@click.command()
@click.argument("name", required=False)
def cases(name: str | None) -> None:
    """List the built-in cases, or print one as TOML to start from."""
    from paceline.runtime.cases import builtin_cases, read_toml, suggest

    known = builtin_cases()
    if name is None:
        echo_lines([(name, read_toml(path)["description"]) for name, path in known.items()])
    elif name in known:
        click.echo(known[name].read_text(encoding="utf-8"), nl=False)
    else:
        raise InputError(f"{name!r} is not a built-in case: {suggest(name, list(known))}")
