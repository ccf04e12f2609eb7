"""Pictures of an ECG result."""

import math
from collections.abc import Callable

import numpy as np
import xarray as xr
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy import ndimage

from paceline.ecg.leads import LEADS
from paceline.ecg.plot_anatomy import plot_anatomy
from paceline.runtime.arrays import Array

MM_PER_S, MM_PER_MV = 25, 10
PAPER_S = 10  # the width of a clinical sheet
ROW_MM, MARGIN_MM = 30, 15


def plot_leads(result: xr.Dataset) -> Figure:
    """The 12 leads on ECG paper. Every column starts at time 0."""
    ecg = result.ecg.sel(time=slice(0, PAPER_S))
    time_s = ecg.time.values
    columns = next(count for count in (4, 2, 1) if time_s[-1] <= PAPER_S / count)
    rows, column_mm = len(LEADS) // columns, PAPER_S * MM_PER_S / columns
    width, height = PAPER_S * MM_PER_S + MARGIN_MM + 5, rows * ROW_MM + 20

    figure = Figure(figsize=(width / 25.4, height / 25.4), dpi=160)
    paper = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(0, height))
    paper.set_axis_off()
    for step, colour, thickness in [(1, "#f8dcdc", 0.45), (5, "#eda4a4", 0.6)]:
        lines = [[(x, 0), (x, height)] for x in range(0, width + 1, step)]
        lines += [[(0, y), (width, y)] for y in range(0, height + 1, step)]
        paper.add_collection(LineCollection(lines, colors=colour, linewidths=thickness, zorder=0))
    for i, lead in enumerate(LEADS):
        left, level = MARGIN_MM + i // rows * column_mm, height - 25 - i % rows * ROW_MM
        paper.plot(
            left + MM_PER_S * time_s, level + MM_PER_MV * ecg.sel(lead=lead).values, "k", linewidth=0.8
        )
        paper.text(left + 4, level + 8, lead, fontsize=9, horizontalalignment="right", fontweight="bold")
        if i < rows:  # the calibration pulse: 1 mV for 0.2 s
            paper.plot(
                [3, 5, 5, 10, 10, 12], level + MM_PER_MV * np.array([0, 0, 1, 1, 0, 0]), "k", linewidth=0.8
            )
    paper.text(3, height - 5, result.attrs["case"]["name"], fontsize=11, fontweight="bold", parse_math=False)
    note = f"{MM_PER_S} mm/s   {MM_PER_MV} mm/mV   Simulated: not for diagnosis"
    paper.text(width - 3, 2, note, fontsize=8, horizontalalignment="right")
    return figure


def plot_activation(result: xr.Dataset) -> Figure:
    """When each cell first fires, seen from the front, the back and the left, and in a cut."""
    positions, time_ms = result.cell_position.values, 1000 * result.activation_time[0].values
    ventricular = result.cell_wall.values < 2
    cut = positions[:, 2] < np.quantile(positions[ventricular, 2], 0.6)
    figure = Figure(figsize=(13, 4.2), dpi=120, layout="constrained")
    views = [
        ("front", "x z -y", True),
        ("back", "-x z y", True),
        ("left", "y z x", True),
        ("cut, from above", "-x -y z", cut),
    ]
    chambers = [("atria", ~ventricular, "viridis"), ("ventricles", ventricular, "plasma")]
    panels = figure.subplots(1, len(views))
    images = {}
    for panel, (title, axes, shown) in zip(panels, views, strict=True):
        seen = np.column_stack(
            [positions[:, "xyz".index(axis[-1])] * (-1 if "-" in axis else 1) for axis in axes.split()]
        )
        cell = _nearest_cells(
            seen, np.flatnonzero(np.broadcast_to(shown, len(seen))), result.attrs["case"]["spacing_mm"]
        )
        panel.imshow(
            np.ma.masked_array(np.zeros(cell.shape), cell < 0), cmap="gray", vmin=-3, vmax=1, origin="lower"
        )
        for name, cells, colours in chambers:
            fired = time_ms[cells & np.isfinite(time_ms)]
            if len(fired):
                picture = np.where((cell >= 0) & cells[cell], time_ms[cell], np.nan)
                images[name] = panel.imshow(
                    picture, cmap=colours, vmin=fired.min(), vmax=fired.max(), origin="lower"
                )
        panel.set_title(title)
        panel.set_axis_off()
    for name, image in images.items():
        figure.colorbar(image, ax=panels, label=f"first activation of the {name} (ms)", shrink=0.8, pad=0.01)
    return figure


def _nearest_cells(seen: Array, cells: Array, spacing_mm: float) -> Array:
    """For each pixel, the cell nearest the viewer, or -1. `seen` is right, up, and toward the viewer."""
    cells = cells[np.argsort(seen[cells, 2])]
    pixels = (
        np.rint((seen[cells, :2] - seen[:, :2].min(axis=0)) / (spacing_mm / math.sqrt(2))).astype(int) + 1
    )
    rank = np.full(pixels.max(axis=0)[::-1] + 2, -1)
    np.maximum.at(rank, (pixels[:, 1], pixels[:, 0]), np.arange(len(cells)))
    rank = ndimage.grey_closing(rank, size=2)  # a layer of the lattice covers every other pixel
    return np.where(rank >= 0, cells[rank], -1)


VIEWS: dict[str, Callable[[xr.Dataset], Figure]] = {
    "leads": plot_leads,
    "activation": plot_activation,
    "anatomy": plot_anatomy,
}
