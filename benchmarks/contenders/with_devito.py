"""The central scheme in Devito: one operator, with the walls and the time loop in it."""

import itertools

import devito
import numpy as np

from contenders.central_formulas import CONSTANTS, D, P, frame_of, next_values, on_wall, walled_first_state


def solve(box, device, steps, symbols=False, **options):
    """With `symbols`, the constants stay named, which changes how Devito factors the sums."""
    devito.configuration["log-level"] = "WARNING"
    first = walled_first_state(box)
    grid = devito.Grid(shape=first.shape[1:], dtype=first.dtype.type)
    (j, i), t, last = grid.dimensions, grid.stepping_dim, box.cells
    fields = [devito.TimeFunction(name=name, grid=grid, space_order=1) for name in "duvp"]
    for field, values in zip(fields, first, strict=True):
        field.data[0] = values

    constants = {
        name: devito.Constant(name=f"the_{name}", value=value, dtype=grid.dtype) if symbols else value
        for name, value in CONSTANTS.items()
    }
    values = next_values(lambda f, dj, di: fields[f][t, j + dj, i + di], **constants)
    equations = [
        devito.Eq(field.forward, value, subdomain=grid.interior)
        for field, value in zip(fields, values, strict=True)
    ]
    for node in (lambda f, place: fields[f][t + 1, j, place], lambda f, place: fields[f][t + 1, place, i]):
        equations += [
            devito.Eq(node(f, wall), on_wall(node(f, wall + inward), node(f, wall + 2 * inward)))
            for f in (D, P)
            for wall, inward in [(0, 1), (last, -1)]
        ]
    operator = devito.Operator(equations, opt=("advanced", options))

    def fetch():
        return frame_of([np.asarray(field.data[(taken + steps) % 2]) for field in fields])

    for taken in itertools.count(0, steps):
        operator.apply(time_m=taken, time_M=taken + steps - 1)
        yield fetch
