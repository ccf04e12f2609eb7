"""Looking at a store."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from paceline.runtime.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def echo_lines(lines: list[tuple[str, str]]) -> None:
    width = max(len(label) for label, _ in lines)
    for label, text in lines:
        click.echo(f"{click.style(label.ljust(width), bold=True)}  {text}")


def save_picture(figure: "Figure", store: Path, suffix: str = "") -> Path:
    """As a PNG beside the store."""
    picture = store.parent / f"{store.name.removesuffix('.zarr')}{suffix}.png"
    figure.savefig(picture)
    return picture


@click.command()
@click.argument("store", type=Path)
@click.option("--json", "as_json", is_flag=True, help="Print everything, the whole case included, as JSON.")
def show(store: Path, as_json: bool) -> None:
    """What was run, its measurements, and who computed what."""
    from paceline.ecg.summary import describe, summarise
    from paceline.runtime.store import open_store

    summary = summarise(open_store(store))
    if as_json:
        click.echo(json.dumps(summary, indent=2))
    else:
        echo_lines(describe(summary))


@click.command()
@click.argument("store", type=Path)
@click.option("--view", default="leads", show_default=True, help="leads or activation.")
@click.option(
    "-o", "--output", type=Path, metavar="FILE", help="A PNG, PDF or SVG.  [default: beside the store]"
)
def plot(store: Path, view: str, output: Path | None) -> None:
    """Draw a picture of a store."""
    from paceline.ecg.plots import VIEWS
    from paceline.runtime.cases import suggest
    from paceline.runtime.store import open_store

    if view not in VIEWS:
        raise InputError(f"there is no view {view!r}: {suggest(view, list(VIEWS))}")
    figure = VIEWS[view](open_store(store))
    if output is None:
        output = save_picture(figure, store, "" if view == "leads" else f"-{view}")
    elif output.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise InputError(f"{output} does not name a kind of picture: end it with .png, .pdf or .svg")
    else:
        output.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(output)
    click.echo(f"Wrote {output}")
