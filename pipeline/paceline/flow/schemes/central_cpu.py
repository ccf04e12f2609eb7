"""The central scheme's loops on a CPU."""

from typing import Any

import numpy as np

from paceline.flow.schemes.central import Weights, fill_node, next_node, weights_of
from paceline.flow.schemes.cpu import compiled
from paceline.flow.schemes.fields import Buffers, U, V, four_at, set_four
from paceline.flow.schemes.sides import KIND, PERIODIC
from paceline.runtime.arrays import Array
from paceline.runtime.kernels import formula

SWEEP_STEPS = 16
STRIP_BYTES = 2560  # of one field's row, so that a sweep's rows stay in the core's own cache


def fill(buffers: Buffers) -> None:
    compiled(_fill_nodes, buffers.w, fuse=True)(buffers.w, buffers.sides)


def run(buffers: Buffers, steps: int, taken: int) -> None:
    w, spare, _, _, sides, dt, constants = buffers
    # A periodic side needs the opposite one first.
    most = 1 if sides[2, KIND] == PERIODIC else SWEEP_STEPS
    strips = 1 if most == 1 or sides[0, KIND] == PERIODIC else max(w.shape[2] * w.itemsize // STRIP_BYTES, 1)
    compiled(_run, w, fuse=True)(w, spare, sides, steps, most, strips, dt[0], weights_of(constants))
    if steps % 2:
        w[...] = spare


@formula
def _fill_side(w: Array, sides: Array, axis: int, end: int, first: int, stop: int) -> None:
    for line in range(first, stop):
        fill_node(w, line, w.shape[2 - axis], sides, axis, end)


def _fill_nodes(w: Array, sides: Array) -> None:
    for axis in range(2):
        for end in range(2):
            _fill_side(w, sides, axis, end, 0, w.shape[1 + axis])


@formula
def _twist(w: Array, field: int, j: int, i: int) -> Any:
    return (w[field, j + 1, i + 1] - w[field, j - 1, i + 1]) - (
        w[field, j + 1, i - 1] - w[field, j - 1, i - 1]
    )


@formula
def _node_row(w: Array, out: Array, j: int, left: int, right: int, dt: float, weights: Weights) -> None:
    start = int(np.uint32(left - 1))  # an index that might be negative keeps a loop from vectorising
    for offset in range(right - left):
        i = start + offset + 1
        twists = _twist(w, U, j, i), _twist(w, V, j, i)
        west, east = four_at(w, j, i - 1), four_at(w, j, i + 1)
        south, north = four_at(w, j - 1, i), four_at(w, j + 1, i)
        set_four(out, j, i, next_node(four_at(w, j, i), west, east, south, north, twists, dt, weights))


@formula
def _fill_around(out: Array, sides: Array, j: int, left: int, right: int) -> None:
    """The ends of row j, and the bottom or top row once the rows that it needs are there."""
    _, rows, columns = out.shape
    if left == 1:
        fill_node(out, j, columns, sides, 0, 0)
        left = 0
    if right == columns - 1:
        fill_node(out, j, columns, sides, 0, 1)
        right = columns
    for end in range(2):
        if j == (rows - 2 if end or sides[2, KIND] == PERIODIC else 2):
            _fill_side(out, sides, 1, end, left, right)


def _run(
    w: Array, spare: Array, sides: Array, steps: int, most: int, strips: int, dt: float, weights: Weights
) -> None:
    """Several steps in one sweep up a strip, each two rows and a column behind the last."""
    rows, columns = w.shape[1] - 2, w.shape[2] - 2
    for first in range(0, steps, most):
        depth = min(most, steps - first)
        for strip in range(strips):
            for front in range(rows + 2 * (depth - 1)):
                for lag in range(max((front - rows + 2) // 2, 0), min(front // 2 + 1, depth)):
                    j = 1 + front - 2 * lag
                    left = 1 + (columns * strip // strips - lag if strip else 0)
                    right = 1 + (columns * (strip + 1) // strips - lag if strip < strips - 1 else columns)
                    source, out = (spare, w) if (first + lag) % 2 else (w, spare)
                    _node_row(source, out, j, left, right, dt, weights)
                    _fill_around(out, sides, j, left, right)
