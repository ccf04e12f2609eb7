"""Pictures of a flow result."""

from collections.abc import Callable

import xarray as xr
from matplotlib.animation import FuncAnimation
from matplotlib.figure import Figure

from paceline.flow.plots import fields, series

VIEWS: dict[str, Callable[[xr.Dataset], Figure | FuncAnimation]] = {
    "fields": fields.plot_fields,
    "streamlines": fields.plot_streamlines,
    "schlieren": fields.plot_schlieren,
    "vorticity": fields.plot_vorticity,
    "mach": fields.plot_mach,
    "animation": fields.animate,
    "probes": series.plot_probes,
    "forces": series.plot_forces,
    "totals": series.plot_totals,
    "heat": series.plot_heat,
}
