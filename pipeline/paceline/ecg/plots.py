"""The pictures of an ECG result. Each begins at the result's first time, so a slice shows a later beat."""

from collections.abc import Callable

import xarray as xr
from matplotlib.animation import FuncAnimation
from matplotlib.figure import Figure

from paceline.ecg.plot_anatomy import plot_anatomy
from paceline.ecg.plot_heart import animate, plot_activation, plot_repolarisation
from paceline.ecg.plot_paper import plot_leads
from paceline.ecg.plot_torso import plot_body_surface
from paceline.ecg.plot_vectors import plot_vectorcardiogram

VIEWS: dict[str, Callable[[xr.Dataset], Figure | FuncAnimation]] = {
    "leads": plot_leads,
    "activation": plot_activation,
    "repolarisation": plot_repolarisation,
    "body-surface": plot_body_surface,
    "animation": animate,
    "vectorcardiogram": plot_vectorcardiogram,
    "anatomy": plot_anatomy,
}
