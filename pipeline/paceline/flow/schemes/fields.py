"""How kernels see the gas: arrays by field, row and column.

Formulas never slice, as in w[U][j, i]: on a GPU, each slice costs run-time checks.
"""

from paceline.runtime.arrays import Array
from paceline.runtime.kernels import formula

# The fields of a frame, and the first four of each scheme's state.
DENSITY, U, V, PRESSURE = range(4)
IMPOSSIBLE = 1e38  # the step rate of a cell that holds no gas; finite, as CuPy cannot write infinity

Four = tuple[float, float, float, float]
Gas = tuple[float, float, float]  # gamma, the viscosity, and gamma / Prandtl
Constants = tuple[float, float, float, float, float]  # those, then 1 / dx and 1 / dy


@formula
def four_at(fields: Array, j: int, i: int) -> Four:
    return fields[0, j, i], fields[1, j, i], fields[2, j, i], fields[3, j, i]


@formula
def set_four(fields: Array, j: int, i: int, values: Four) -> None:
    first, second, third, fourth = values
    fields[0, j, i], fields[1, j, i], fields[2, j, i], fields[3, j, i] = first, second, third, fourth
