"""The central scheme's loops on a CPU."""

from paceline.flow.schemes.central import fill_node, next_node
from paceline.flow.schemes.cpu import compiled
from paceline.flow.schemes.fields import Buffers, Constants, set_four
from paceline.flow.schemes.sides import KIND, PERIODIC
from paceline.runtime.arrays import Array
from paceline.runtime.kernels import formula

SWEEP_STEPS = 8


def fill(buffers: Buffers) -> None:
    compiled(_fill_nodes, buffers.w)(buffers.w, buffers.sides)


def run(buffers: Buffers, steps: int) -> None:
    w, spare = buffers.w, buffers.spare
    compiled(_run, w)(w, spare, buffers.sides, steps, buffers.dt[0], buffers.constants)
    if steps % 2:
        w[...] = spare


@formula
def _fill_side(w: Array, sides: Array, axis: int, end: int) -> None:
    for line in range(w.shape[1 + axis]):
        fill_node(w, line, w.shape[2 - axis], sides, axis, end)


def _fill_nodes(w: Array, sides: Array) -> None:
    for axis in range(2):
        for end in range(2):
            _fill_side(w, sides, axis, end)


@formula
def _node_row(w: Array, out: Array, j: int, dt: float, constants: Constants) -> None:
    gamma, viscosity, conduction, over_dx, over_dy = constants
    for i in range(w.shape[2] - 2):
        set_four(
            out,
            j,
            i + 1,
            next_node(w, j, i + 1, dt, (gamma, viscosity, conduction), over_dx, over_dy, 1.0 / gamma),
        )


@formula
def _advance_row(w: Array, out: Array, sides: Array, j: int, dt: float, constants: Constants) -> None:
    """Row j, its two ends, and the bottom or top row once the rows that it needs are there."""
    _node_row(w, out, j, dt, constants)
    for end in range(2):
        fill_node(out, j, w.shape[2], sides, 0, end)
    last = w.shape[1] - 2
    for end in range(2):
        if j == (last if end or sides[2, KIND] == PERIODIC else 2):
            _fill_side(out, sides, 1, end)


def _run(w: Array, spare: Array, sides: Array, steps: int, dt: float, constants: Constants) -> None:
    """Several steps in one sweep up the grid, each two rows behind the last, while those are in cache."""
    rows = w.shape[1] - 2
    most = 1 if sides[2, KIND] == PERIODIC else SWEEP_STEPS  # a periodic bottom row needs the top one first
    for first in range(0, steps, most):
        depth = min(most, steps - first)
        for front in range(rows + 2 * (depth - 1)):
            for lag in range(depth):
                j = 1 + front - 2 * lag
                if 1 <= j <= rows and (first + lag) % 2:
                    _advance_row(spare, w, sides, j, dt, constants)
                elif 1 <= j <= rows:
                    _advance_row(w, spare, sides, j, dt, constants)
