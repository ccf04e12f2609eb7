"""Boundaries as kernels see them: a table with a row for each of left, right, bottom and top."""

import numpy as np

from paceline.flow.case import Case
from paceline.flow.schemes.fields import U, V
from paceline.runtime.arrays import Array
from paceline.runtime.kernels import formula

# Its columns are a frame's fields, then these. SOUND is the squared speed of sound; 0 if a wall is insulated.
SOUND, KIND = 4, 5
# A halo borders on another tile, and is left alone.
HALO, WALL, SLIP, PERIODIC, INFLOW, OUTFLOW = range(6)

_KINDS = {"wall": WALL, "slip": SLIP, "periodic": PERIODIC, "inflow": INFLOW, "outflow": OUTFLOW}


@formula
def at(line: int, position: int, axis: int) -> tuple[int, int]:
    """Row and column of a place on a line, which is a row if `axis` is 0, and else a column."""
    return (line + axis * (position - line), position + axis * (line - position))


def side_table(case: Case) -> Array:
    table = np.zeros((4, 6), case.precision)
    for number, (row, side) in enumerate(zip(table, case.boundaries.sides, strict=True)):
        row[KIND] = _KINDS[side.kind]
        if side.density and side.pressure:
            row[:KIND] = (
                side.density,
                side.u or 0,
                side.v or 0,
                side.pressure,
                case.gas.gamma * side.pressure / side.density,
            )
        else:
            row[V if number < 2 else U] = side.velocity or 0
            row[SOUND] = case.gas.gamma * case.gas.gas_constant * (side.temperature or 0)
    return table
