"""The `paceline` command. Its modules import the product inside their functions, so that --help is quick."""

import warnings
from typing import Any

import click

from paceline import __version__
from paceline.cli.doctor import doctor
from paceline.cli.results import plot, show
from paceline.cli.run import cases, ecg
from paceline.runtime.errors import InputError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
        try:
            return super().invoke(ctx)
        except (InputError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)


@click.group("paceline", cls=_Commands, commands=[ecg, cases, show, plot, doctor])
@click.version_option(__version__)
def main() -> None:
    """Whole-heart ECG simulation on unequal CPUs and GPUs. For research and teaching, not diagnosis."""
