"""The first frame of a case."""

import numpy as np

from paceline.flow.case import Case, Field
from paceline.flow.formulas import evaluate
from paceline.flow.grid import axes_of, place_of
from paceline.runtime.arrays import Array
from paceline.runtime.errors import InputError

FIELDS = ("density", "u", "v", "pressure")
CENTRAL_STEEPEST = 1.5  # ratio of neighbouring values


def initial_frame(case: Case) -> Array:
    """FIELDS by y and x, at the distinct points of the grid."""
    rows, columns = axes = axes_of(case)
    frame = np.empty((len(FIELDS), rows.count, columns.count), case.precision)
    for values, name in zip(frame, FIELDS, strict=True):
        try:
            with np.errstate(all="ignore"):
                values[:] = _on_grid(getattr(case.initial, name), columns.points, rows.points)[
                    : rows.count, : columns.count
                ]
        except (ValueError, TypeError) as error:  # the second, from a function that does not take x and y
            raise InputError(f"initial.{name} cannot be used: {error}") from error
        positive = name in ("density", "pressure")
        bad = ~np.isfinite(values) | (positive & (values <= 0))
        if bad.any():
            row, column = np.argwhere(bad)[0]
            raise InputError(
                f"initial.{name} is {values[row, column]:g} at {place_of(axes, row, column)}: "
                f"it must be {'positive and ' if positive else ''}finite everywhere"
            )
        if positive and case.scheme == "central":
            for axis in (0, 1):
                jumps = abs(np.diff(np.log(values), axis=axis))
                if jumps.max() > np.log(CENTRAL_STEEPEST):
                    place = place_of(axes, *np.argwhere(jumps == jumps.max())[0])
                    raise InputError(
                        f"initial.{name} jumps at {place}, and "
                        'the central scheme fails on jumps: use scheme = "finite-volume", or more cells'
                    )
    return frame


def _on_grid(field: Field, x: Array, y: Array) -> Array:
    if isinstance(field, str):
        field = evaluate(field, x[None, :], y[:, None])
    elif callable(field):
        field = field(*np.meshgrid(x, y))
    elif np.shape(field) not in ((), (len(y), len(x))):
        raise ValueError(f"an array must have the shape (y, x) = {(len(y), len(x))}, not {np.shape(field)}")
    values = np.asarray(field)
    if values.dtype.kind not in "fiu":
        raise ValueError("give a real number, a formula in x and y, a function or an array")
    return np.broadcast_to(values, (len(y), len(x)))
