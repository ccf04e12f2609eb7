"""What was run, how well it conserved mass and energy, and how fast it went."""

import math
from typing import Any

import xarray as xr

from paceline.flow.grid import Axis


def _totals(frame: xr.Dataset, case: dict[str, Any]) -> tuple[float, float]:
    across, up = (
        Axis(cells, size, case["scheme"] == "central", False).weights
        for cells, size in zip(case["cells"], case["size"], strict=True)
    )
    density, u, v, pressure = (frame[name].values.astype(float) for name in ("density", "u", "v", "pressure"))
    energy = pressure / (case["gas"]["gamma"] - 1) + density * (u * u + v * v) / 2
    return float(up @ density @ across), float(up @ energy @ across)


def summarise(result: xr.Dataset) -> dict[str, Any]:
    case = result.attrs["case"]
    (mass, energy), (last_mass, last_energy) = (_totals(result.isel(time=i), case) for i in (0, -1))
    cell_steps = result.attrs["steps_timed"] * math.prod(case["cells"])
    return {
        **result.attrs,
        "steps": int(result.step[-1]),
        "mass_change": last_mass / mass - 1,
        "energy_change": last_energy / energy - 1,
        "cell_steps_per_second": cell_steps / result.attrs["step_seconds"]["stepping"],
    }


def describe(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """A summary as labelled lines."""
    case = summary["case"]
    model = "{scheme} in {precision}, {cells[0]} x {cells[1]} cells, {steps:,} steps to time {end_time:g}"
    sides = [{"kind": side} if isinstance(side, str) else side for side in case["boundaries"].values()]
    if any(side["kind"] in ("inflow", "outflow") for side in sides):
        caveat = " (both may cross the open sides)"
    else:
        caveat = " (walls may add or take energy)" if any(len(side) > 1 for side in sides) else ""
    tiles = f"{len(summary['tile_widths'])} x {len(summary['tile_heights'])} tiles"
    return [
        ("Model", model.format(**case | summary)),
        (
            "Change",
            f"mass {summary['mass_change']:+.1e}, energy {summary['energy_change']:+.1e}, relative{caveat}",
        ),
        (
            summary["device"].upper(),
            f"{summary['cell_steps_per_second'] / 1e6:,.1f} million cell-steps a second on {tiles}",
        ),
    ]
